"""What the guest may ask of the network."""

from __future__ import annotations

import socket
from functools import partial
from typing import Any

from sandbox.config import rules
from sandbox.errors import SandboxError
from sandbox.gateway import fronting, policy, proxy
from sandbox.gateway.audit import AuditLog
from sandbox.gateway.client import Client
from sandbox.gateway.server import Service
from sandbox.gateway.tunnel import Tunnels
from sandbox.guest import wire

Request = dict[str, Any]


def services(tunnels: Tunnels, *, filtered: bool) -> dict[str, Service]:
    """Without `filtered` the container has a network of its own, and needs only host ports."""
    offered = {"host-port": _host_port}
    if filtered:
        offered |= {"connect": _connect, "ports": _ports, "proxy": _proxy}
    return {op: partial(service, tunnels) for op, service in offered.items()}


def _connect(tunnels: Tunnels, stream: socket.socket, request: Request, log: AuditLog) -> None:
    host, port, client = _host(request), _port(request), Client(stream)
    if tunnels.router.needs_requests(host, port):
        proxy.serve(tunnels, client, (host, port))
        return
    with tunnels.open(stream, host, port, "stream") as tunnel:
        fronting.carry(tunnels, tunnel, client)
        tunnel.finish(client.take())


def _proxy(tunnels: Tunnels, stream: socket.socket, request: Request, log: AuditLog) -> None:
    proxy.serve(tunnels, Client(stream))


def _host_port(tunnels: Tunnels, stream: socket.socket, request: Request, log: AuditLog) -> None:
    with tunnels.open(stream, "localhost", _port(request), "host-port") as tunnel:
        tunnel.finish()


def _ports(tunnels: Tunnels, stream: socket.socket, request: Request, log: AuditLog) -> None:
    try:
        ports = policy.ports(tunnels.router.policy(), _host(request))
    except SandboxError:
        ports = list(policy.USUAL_PORTS)  # so that the connection comes, and its refusal says why
    stream.sendall(wire.message({"ports": ports}))


def _host(request: Request) -> str:
    try:
        if isinstance(host := request.get("host"), str):
            return rules.host(host)
    except ValueError:
        pass
    raise wire.WireError("not a host")


def _port(request: Request) -> int:
    port = request.get("port")
    if type(port) is not int or not 0 < port < 65536:
        raise wire.WireError("not a port")
    return port
