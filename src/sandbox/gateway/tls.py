"""Reading the server name from the start of a TLS connection (RFC 8446 4.1.2, RFC 6066 3)."""

from __future__ import annotations

HANDSHAKE = 22
CLIENT_HELLO = 1
SERVER_NAME = 0


def server_names(data: bytes) -> list[bytes] | None:
    """The names in a ClientHello, or None if more must come. Raises ValueError for a bad one."""
    message = bytearray()
    at = 0
    while len(message) < 4 or len(message) < 4 + int.from_bytes(message[1:4]):
        end = at + 5 + int.from_bytes(data[at + 3 : at + 5])
        if end > len(data):
            return None
        if data[at] != HANDSHAKE:
            raise ValueError("not a TLS handshake")
        message += data[at + 5 : end]
        at = end
    if message[0] != CLIENT_HELLO:
        raise ValueError("not a ClientHello")
    rest = _field(bytes(message[1:]), 3)[0][34:]  # past the version and the random bytes
    for width in (1, 2, 1):  # the session, the ciphers, the compression methods
        rest = _field(rest, width)[1]
    extensions = _field(rest, 2)[0] if rest else b""
    names = []
    while extensions:
        kind = int.from_bytes(extensions[:2])
        body, extensions = _field(extensions[2:], 2)
        entries = _field(body, 2)[0] if kind == SERVER_NAME else b""
        while entries:
            name, entries = _field(entries[1:], 2)
            names.append(name)
    return names


def _field(data: bytes, width: int) -> tuple[bytes, bytes]:
    """A field that starts with its length, and what follows it."""
    end = width + int.from_bytes(data[:width])
    if end > len(data):
        raise ValueError("a malformed ClientHello")
    return data[width:end], data[end:]
