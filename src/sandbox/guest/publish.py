"""One connection from the host to a published port."""

from __future__ import annotations

import socket

from .relay import LOOPBACK, Relay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def serve(stream: socket.socket, request: dict[str, Any], setup: dict[str, Any]) -> None:
    for address in LOOPBACK:  # a server on `localhost` may have bound either
        try:
            server = socket.create_connection((address, request["port"]))
        except OSError:
            continue
        with server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            Relay(stream, server).finish()
        return
