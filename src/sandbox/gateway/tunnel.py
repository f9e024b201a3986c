"""Connections through the gateway: each one is decided, logged, and ended if the policy changes."""

from __future__ import annotations

import itertools
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address

from sandbox.config import rules
from sandbox.errors import SandboxError
from sandbox.gateway.audit import AuditLog
from sandbox.gateway.policy import Policy, Verdict
from sandbox.gateway.router import Kind, Route, Router
from sandbox.guest.relay import Relay


class Refused(OSError):
    """The policy said no, and the log has it."""


class Unreachable(OSError):
    """The policy said yes, but there is no connection, and the log has it."""


class Tunnel(Relay):
    def __init__(self, near: socket.socket, far: socket.socket, route: Route, number: int) -> None:
        self.route = route
        self.number = number
        self.began = time.monotonic()
        self.peer = next(iter(route.addresses), None)
        if not route.proxy:
            self.peer = ip_address(far.getpeername()[0])
        super().__init__(near, far)


class Tunnels:
    def __init__(self, router: Router, log: AuditLog) -> None:
        self.router = router
        self.log = log
        self._numbers = itertools.count(1)
        self._open: dict[int, Tunnel] = {}
        self._reviewed: Policy | None = None

    @contextmanager
    def open(
        self, client: socket.socket, host: str, port: int, kind: Kind, greeting: bytes = b""
    ) -> Iterator[Tunnel]:
        """A tunnel that already carries what the server says, after `greeting`."""
        try:
            route = self.router.route(host, port, kind)
        except SandboxError as error:
            route = Route(host, port, kind, Verdict(False, error.problem, "sandbox policy list"))
        if not route.verdict.allowed:
            raise self.refuse(route, route.verdict)
        try:
            server = route.dial()
        except OSError as error:
            reason = error.strerror or str(error)
            self._record("connect", route, route.verdict, error=reason)
            raise Unreachable(f"{rules.join(host, port)} cannot be reached: {reason}") from None
        with server:
            number = next(self._numbers)
            way = "proxy" if route.proxy else "address"
            peer = str(route.proxy or server.getpeername()[0])
            # Before any byte moves, so that nothing is carried that the log could not take.
            self._record("connect", route, route.verdict, id=number, **{way: peer})
            if greeting:
                client.sendall(greeting)
            tunnel = self._open[number] = Tunnel(client, server, route, number)
            self._reviewed = None  # the policy may have changed while we dialled
            try:
                yield tunnel
            except (OSError, ValueError) as error:
                # The server's bytes are flowing, so a reset is all that the client can be told.
                tunnel.abort()
                raise ConnectionAbortedError(error) from None
            finally:
                tunnel.leave()
                self._closed(tunnel)

    def refuse(self, route: Route, verdict: Verdict, **fields: object) -> Refused:
        """Log a refusal, and return the error that tells the client of it."""
        if route.addresses and route.kind != "host-port":
            fields["address"] = str(route.addresses[0])
        self._record("connect", route, verdict, fix=verdict.fix, **fields)
        text = f"{rules.join(route.host, route.port)} is refused ({verdict.rule})."
        if verdict.fix:
            text += f" The user can allow it, on the host: {verdict.fix}"
        return Refused(text)

    def review(self) -> None:
        """End the connections that the policy no longer allows."""
        with suppress(SandboxError, OSError):  # new connections are refused meanwhile
            if (policy := self.router.policy()) is self._reviewed:
                return
            self._reviewed = policy
            for tunnel in list(self._open.values()):
                verdict = self.router.review(tunnel.route, tunnel.peer)
                if not verdict.allowed:
                    with suppress(OSError):
                        self.refuse(tunnel.route, verdict, id=tunnel.number)
                    tunnel.abort()

    def close(self) -> None:
        for tunnel in list(self._open.values()):
            tunnel.abort()
            self._closed(tunnel)

    def _closed(self, tunnel: Tunnel) -> None:
        if self._open.pop(tunnel.number, None):
            with suppress(OSError):
                self._record(
                    "close",
                    tunnel.route,
                    tunnel.route.verdict,
                    id=tunnel.number,
                    sent=tunnel.sent,
                    received=tunnel.received,
                    seconds=round(time.monotonic() - tunnel.began, 3),
                )

    def _record(self, event: str, route: Route, verdict: Verdict, **fields: object) -> None:
        self.log.write(
            event,
            host=route.host,
            port=route.port,
            verdict="allowed" if verdict.allowed else "refused",
            rule=verdict.rule,
            **fields,
        )
