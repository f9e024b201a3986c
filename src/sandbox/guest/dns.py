"""As much of DNS (RFC 1035) as it takes to give a name one IPv4 address."""

from __future__ import annotations

import socket
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

HEADER = struct.Struct(">6H")
A_IN = struct.pack(">HH", 1, 1)
NO_SUCH_NAME = 3


def answer(query: bytes, address_of: Callable[[str], str | None]) -> bytes | None:
    """The reply to a query, or None if it is not one. Other record types get an empty reply."""
    if len(query) < HEADER.size:
        return None
    identifier, flags, questions = HEADER.unpack_from(query)[:3]
    labels = []
    at = HEADER.size
    while at < len(query) and 0 < query[at] < 64:
        labels.append(query[at + 1 : at + 1 + query[at]].lower().decode("latin-1"))
        at += 1 + query[at]
    end = at + 1 + len(A_IN)
    if flags & 0xF800 or questions != 1 or end > min(len(query), 271) or query[at]:
        return None
    code, record = 0, b""
    if query[at + 1 : end] == A_IN:
        if address := address_of(".".join(labels)):
            # No time to live: each look-up is the moment to learn of a newly allowed port.
            record = b"\xc0\x0c" + A_IN + struct.pack(">IH", 0, 4) + socket.inet_aton(address)
        else:
            code = NO_SUCH_NAME
    head = HEADER.pack(identifier, 0x8480 | flags & 0x0100 | code, 1, bool(record), 0, 0)
    return head + query[HEADER.size : end] + record
