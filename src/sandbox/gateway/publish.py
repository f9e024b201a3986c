"""Published ports: a server on the container's loopback, at the same port on the host's."""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sandbox.errors import SandboxError
from sandbox.gateway.audit import AuditLog
from sandbox.guest.framed import Framed
from sandbox.guest.relay import Relay, listen_on_loopback


def listen(port: int) -> list[socket.socket]:
    try:
        return listen_on_loopback(port)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise SandboxError(
            f"Cannot publish port {port} on this host: {reason}.",
            "Stop what is listening there, or use another port above 1023.",
        ) from None


def serve(
    dial: Callable[[dict[str, Any]], socket.socket], log: AuditLog, port: int, client: socket.socket
) -> None:
    with suppress(SandboxError), Framed(dial({"op": "publish", "port": port})) as guest:
        relay = Relay(guest, client)
        relay.finish()
        log.write("publish", port=port, sent=relay.sent, received=relay.received)
