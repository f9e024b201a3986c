"""A TCP connection's stretch over the link, where a reset would otherwise look like an end.

Bytes go in pieces, each after its length, and only an empty piece is a clean end. So whatever
cuts the stream, the reader learns of it. The host uses this too.
"""

from __future__ import annotations

import socket
from contextlib import suppress

from .wire import WireError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WIDTH = 4


class Framed(socket.socket):
    """Takes a stream over. Only the methods here know of the pieces."""

    def __init__(self, stream: socket.socket) -> None:
        super().__init__(fileno=stream.detach())
        self.failed = False  # closing then tells the peer so
        self._left = 0  # of the piece that is being read
        self._ended = False

    def sendall(self, data: Any, flags: int = 0) -> None:
        if data:
            super().sendall(len(data).to_bytes(WIDTH) + data, flags)

    def recv(self, size: int, flags: int = 0) -> bytes:
        if not self._left and not self._ended:
            length = b""
            while len(length) < WIDTH:
                length += self._some(WIDTH - len(length))
            self._left = int.from_bytes(length)
            self._ended = not self._left
        if self._ended:
            return b""
        data = self._some(min(size, self._left), flags)
        if not flags & socket.MSG_PEEK:
            self._left -= len(data)
        return data

    def _some(self, size: int, flags: int = 0) -> bytes:
        if data := super().recv(size, flags):
            return data
        raise WireError("the connection was cut")

    def shutdown(self, how: int) -> None:
        if how == socket.SHUT_WR:
            super().sendall(bytes(WIDTH))
        super().shutdown(how)

    def close(self) -> None:
        if not self.failed:
            with suppress(OSError):
                self.shutdown(socket.SHUT_WR)
        super().close()
