"""In `strict`, a connection to an allowed name may not ask the server there for another name.

Many sites share a CDN's addresses, so one allowed name would otherwise open them all.
"""

from __future__ import annotations

import re

from sandbox.config import rules
from sandbox.gateway import tls
from sandbox.gateway.client import Client, Request
from sandbox.gateway.policy import Verdict
from sandbox.gateway.tunnel import Tunnel, Tunnels

# Wider than the standard, since servers are: h11 then refuses what is not well-formed.
_MAY_BECOME_HTTP = re.compile(rb"\s*+[\w!#$%&'*+.^`|~-]*+([^\S\n][^\n]*)?")
_IS_HTTP = re.compile(rb"\s*+[\w!#$%&'*+.^`|~-]++[^\S\n][^\n]*HTTP/[^\n]*\n", re.IGNORECASE)


def carry(tunnels: Tunnels, tunnel: Tunnel, client: Client) -> None:
    """Pass on what the client says for as long as it shows names, checking each one."""
    if not _applies(tunnels, tunnel):
        return
    try:
        while _next_message(tunnels, tunnel, client):
            pass
    except ValueError as error:
        raise tunnels.refuse(tunnel.route, Verdict(False, str(error)), id=tunnel.number) from None


def check(tunnels: Tunnels, tunnel: Tunnel, request: Request) -> None:
    """Refuse a request whose Host header or URL names another host."""
    if not _applies(tunnels, tunnel):
        return
    if (name := request.header(b"host")) is not None:
        _compare(tunnels, tunnel, "Host header", name)
    if not request.target.startswith(b"/") and request.target != b"*":
        _compare(tunnels, tunnel, "request for", request.target)


def _applies(tunnels: Tunnels, tunnel: Tunnel) -> bool:
    # A rule for an address allows whatever is served there.
    return tunnels.router.checks_names and not rules.address(tunnel.route.host)


def _next_message(tunnels: Tunnels, tunnel: Tunnel, client: Client) -> bool:
    """Pass on one HTTP request. False once the rest is TLS or another protocol."""
    passed = 0
    # An unfinished first line is passed on at once, since another protocol may await an answer.
    # An HTTP server does nothing with it until the headers come.
    while _MAY_BECOME_HTTP.fullmatch(client.unread):
        tunnel.send(client.unread[passed:])
        passed = len(client.unread)
        if not client.more():
            client.take()
            return False
    if client.unread[0] == tls.HANDSHAKE:
        while (names := tls.server_names(client.unread)) is None:
            if not client.more():
                raise ValueError("a malformed ClientHello")
        for name in names:
            _compare(tunnels, tunnel, "TLS name", name)
        return False
    request = client.request() if _IS_HTTP.match(client.unread) else None
    if not request:
        client.unread = client.unread[passed:]
        return False
    check(tunnels, tunnel, request)
    tunnel.send(request.head()[passed:])
    for data in client.body():
        tunnel.send(data)
    return True


def _compare(tunnels: Tunnels, tunnel: Tunnel, what: str, given: bytes) -> None:
    try:
        name = rules.destination(given.decode())[0]
    except ValueError:
        name = "(invalid)"
    if name != tunnel.route.host:
        verdict = Verdict(False, f"{what} {name} differs")
        raise tunnels.refuse(tunnel.route, verdict, id=tunnel.number)
