"""One connection from the host to a published port."""

from __future__ import annotations

import socket

from .framed import Framed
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
        with server, Framed(stream) as host:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            Relay(host, server).finish()
        return
