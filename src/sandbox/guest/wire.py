"""The link's format, shared by both ends.

A stream starts with a request: one frame holding a JSON object with an `op`. What follows
depends on the op: raw bytes for a tunnel, more frames for a command. A frame is a kind (one
byte), a length (four, big-endian) and that many bytes. Reading never takes a byte past the frame.
"""

from __future__ import annotations

import json
import socket
import struct

TYPE_CHECKING = False  # importing `typing` would slow the guest's start
if TYPE_CHECKING:
    from typing import Any

LINK_DIR = "/.sandbox/link"
GATEWAY = f"{LINK_DIR}/gateway.sock"  # the guest dials this to reach the host
CONTROL = f"{LINK_DIR}/control.sock"  # hands over the guest's listener; closes when the run ends

HEADER = struct.Struct(">BI")
MAX_FRAME = 1 << 20
MAX_REQUEST = 16 << 20  # from the host: more than the kernel takes as arguments and environment
GO_AHEAD, GENTLY = b"s", b"g"  # on the control stream: start; let commands finish, then exit

MESSAGE = 0
# From the host to a command. At most WINDOW chunks of input are on their way at a time.
STDIN, RESIZE, SIGNAL, CLOSED = 1, 2, 3, 4
# From a command to the host. WRITTEN says that one chunk of input was taken.
STDOUT, STDERR, WRITTEN, STOPPED, EXIT = 5, 6, 7, 8, 9
CHUNK, WINDOW = 1 << 16, 4
SIZE = struct.Struct(">HH")  # rows and columns


class WireError(ConnectionError):
    """The other end left, or sent something that is not in the format."""


def frame(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


def message(value: dict[str, Any]) -> bytes:
    return frame(MESSAGE, json.dumps(value).encode())


def read_exactly(stream: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = stream.recv(size - len(data))
        if not more:
            raise WireError("the link closed")
        data += more
    return data


def read_frame(
    stream: socket.socket, limit: int = MAX_FRAME, start: bytes = b""
) -> tuple[int, bytes]:
    """`start` is any part of the header that the caller has already read."""
    kind, size = HEADER.unpack(start + read_exactly(stream, HEADER.size - len(start)))
    if size > limit:
        raise WireError(f"a frame of {size} bytes is over the limit of {limit}")
    return kind, read_exactly(stream, size)


def read_message(
    stream: socket.socket, limit: int = MAX_FRAME, start: bytes = b""
) -> dict[str, Any]:
    kind, payload = read_frame(stream, limit, start)
    try:
        value = json.loads(payload)
    except (ValueError, RecursionError):
        value = None
    if kind != MESSAGE or not isinstance(value, dict):
        raise WireError("expected a JSON object")
    return value


def connect(address: str) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    try:
        stream.connect(address)
    except OSError:
        stream.close()
        raise
    return stream


def dial(address: str, request: dict[str, Any]) -> socket.socket:
    """Open a stream over the link and send its request."""
    stream = connect(address)
    try:
        stream.sendall(message(request))
    except OSError:
        stream.close()
        raise
    return stream
