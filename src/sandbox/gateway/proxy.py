"""The HTTP proxy inside a sandbox, which is how programs reach any port and bare addresses."""

from __future__ import annotations

import re
import socket
from contextlib import suppress

from sandbox.config import rules
from sandbox.gateway import fronting
from sandbox.gateway.client import Client, Request
from sandbox.gateway.router import Kind
from sandbox.gateway.tunnel import Refused, Tunnel, Tunnels, Unreachable
from sandbox.guest.places import PROXY

ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
STATUSES: dict[type, bytes] = {Refused: b"403 Forbidden", Unreachable: b"502 Bad Gateway"}
LINGER = 1.0

_FOR_US = (b"proxy-connection", b"proxy-authorization")
_URL = re.compile(rb"(?:http|ws)://(?:[^/?#]*@)?([^/?#]*)/?([^#]*)", re.IGNORECASE)
_REQUEST = re.compile(rb"[A-Z]+ (/|http://)")

Target = tuple[str, int]


def serve(tunnels: Tunnels, client: Client, fixed: Target | None = None) -> None:
    """With `fixed`, the client believes that it is talking to that server."""
    stream = client.stream
    try:
        request = client.request()
        while request and request.method != b"CONNECT":
            request = _forward(tunnels, client, request, fixed)
        if not request:
            return
        host, port = rules.destination(request.target.decode())
        if any(client.body()):
            raise ValueError("CONNECT takes no body")
        if not fixed and tunnels.router.needs_requests(host, port):  # Node tunnels plain HTTP
            stream.sendall(ESTABLISHED)
            serve(tunnels, client, (host, port))
            return
        with tunnels.open(stream, host, port, "stream", ESTABLISHED) as tunnel:
            fronting.carry(tunnels, tunnel, client)
            tunnel.finish(client.take())
    except (Refused, Unreachable, ValueError) as error:
        _explain(stream, error)


def _forward(
    tunnels: Tunnels, client: Client, first: Request, fixed: Target | None
) -> Request | None:
    """Pass on requests for one server. Returns the first request that is for another."""
    way = _way(first, fixed)
    request: Request | None = first
    with tunnels.open(client.stream, *way) as tunnel:
        while request:
            if request.method == b"CONNECT" or _way(request, fixed) != way:
                return request
            fronting.check(tunnels, tunnel, request)
            tunnel.send(_rewritten(request, tunnel))
            for data in client.body():
                tunnel.send(data)
            # The server may have declined the upgrade. What the client says next tells.
            upgrading = way[2] != "http"
            if upgrading and (client.unread or client.more()) and not _REQUEST.match(client.unread):
                fronting.carry(tunnels, tunnel, client)
                break
            request = client.request()
        tunnel.finish(client.take())
    return None


def _way(request: Request, fixed: Target | None) -> tuple[str, int, Kind]:
    # Raw bytes follow an upgrade. An upstream proxy must not get to read those as requests.
    kind: Kind = "http" if request.header(b"upgrade") is None else "stream"
    return *(fixed or _target(request)), kind


def _target(request: Request) -> Target:
    url = _URL.match(request.target)
    if not url:
        raise ValueError("this is a proxy: it takes CONNECT, or a request for an http:// URL")
    target = rules.destination(url[1].decode(), 80)
    # axios 1.7 and Node 24 each apply the proxy, which leaves our own port in the URL.
    if target[1] == PROXY[1] and (host := request.header(b"host")):
        return target[0], rules.destination(host.decode(), 80)[1]
    return target


def _rewritten(request: Request, tunnel: Tunnel) -> bytes:
    url = _URL.match(request.target)
    target = b"/" + url[2] if url else request.target
    headers = [pair for pair in request.headers if pair[0].lower() not in _FOR_US]
    route = tunnel.route
    if route.proxy and route.forwarding:
        if not target.startswith(b"/"):
            raise ValueError("the request's target is not a path")
        server = rules.join(route.host, route.port).removesuffix(":80")
        target = b"http://%s%s" % (server.encode(), target)
        if route.proxy.authorization:
            headers.append((b"Proxy-Authorization", route.proxy.authorization))
    return request._replace(target=target, headers=tuple(headers)).head()


def _explain(stream: socket.socket, error: Exception) -> None:
    text = f"sandbox: {error}\n".encode()
    stream.sendall(
        b"HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n"
        b"Connection: close\r\n\r\n%s"
        % (STATUSES.get(type(error), b"400 Bad Request"), len(text), text)
    )
    # Closing with input unread is a reset, which could overtake the explanation.
    stream.shutdown(socket.SHUT_WR)
    stream.settimeout(LINGER)
    with suppress(TimeoutError):
        for _ in range(64):
            if not stream.recv(1 << 16):
                break
