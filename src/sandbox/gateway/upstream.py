"""Connections from the host outwards, through the host's own proxy if it has one. No policy."""

from __future__ import annotations

import re
import socket
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from sandbox.config import rules
from sandbox.config.rules import Address

TIMEOUT = 30.0
TIMEOUT_WITH_ALTERNATIVE = 3.0
MAX_REPLY = 16 << 10
LOOPBACK = (ip_address("127.0.0.1"), ip_address("::1"))


class Proxy(NamedTuple):
    host: str
    port: int
    authorization: bytes  # the header's value, or nothing

    def __repr__(self) -> str:
        return rules.join(self.host, self.port)


def dial(host: str, port: int, environ: Mapping[str, str]) -> socket.socket:
    """A blocking stream to the host and port. Raises OSError."""
    proxy = proxy_for(host, port, environ)
    return tunnel(proxy, host, port) if proxy else connect(resolve(host), port)


def resolve(host: str) -> tuple[Address, ...]:
    if literal := rules.address(host):
        return (literal,)
    if _is_localhost(host):
        return LOOPBACK
    found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    spelled = (rules.host(str(entry[4][0]).partition("%")[0]) for entry in found)
    return tuple(ip_address(text) for text in dict.fromkeys(spelled))


def connect(addresses: Sequence[Address], port: int) -> socket.socket:
    """A blocking stream to the first of these very addresses that answers."""
    for address in addresses[:-1]:
        with suppress(OSError):
            return _connect(address, port, TIMEOUT_WITH_ALTERNATIVE)
    return _connect(addresses[-1], port, TIMEOUT)


def proxy_for(
    host: str, port: int, environ: Mapping[str, str], variable: str = "HTTPS_PROXY"
) -> Proxy | None:
    """The proxy that the variable names, unless the destination is exempt. Raises OSError."""
    if not _setting(environ, variable) or _exempt(host, port, _setting(environ, "NO_PROXY")):
        return None
    return named(environ, variable)


def named(environ: Mapping[str, str], variable: str) -> Proxy | None:
    """Raises OSError."""
    if not (value := _setting(environ, variable)):
        return None
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        if url.scheme != "http":
            raise ValueError(url.scheme)
        name, number = rules.host(url.hostname or ""), url.port or 80
    except ValueError:
        # The value is left out because it may hold a password.
        raise OSError(f"{variable} is not of the form http://[USER:PASSWORD@]HOST:PORT") from None
    if url.username is None:
        return Proxy(name, number, b"")
    secret = b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
    return Proxy(name, number, b"Basic " + secret)


def reach(proxy: Proxy) -> socket.socket:
    try:
        return connect(resolve(proxy.host), proxy.port)
    except OSError as error:
        raise OSError(f"the proxy {proxy} cannot be reached: {error.strerror or error}") from None


def tunnel(proxy: Proxy, host: str, port: int) -> socket.socket:
    target = rules.join(host, port).encode()
    login = proxy.authorization and b"Proxy-Authorization: %s\r\n" % proxy.authorization
    request = b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n" % (target, target, login)
    stream = reach(proxy)
    try:
        stream.settimeout(TIMEOUT)
        stream.sendall(request)
        reply = b""
        # A byte at a time, because what follows the reply is the server's.
        while not reply.endswith((b"\n\r\n", b"\n\n")):
            byte = stream.recv(1)
            if not byte or len(reply) > MAX_REPLY:
                raise OSError(f"the proxy {proxy} gave no answer")
            reply += byte
        status = re.match(rb"HTTP/1\.[01] ([0-9]{3})", reply)
        if not status or not status[1].startswith(b"2"):
            raise OSError(f"the proxy {proxy} answered {int(status[1]) if status else 'nonsense'}")
        stream.settimeout(None)
    except OSError:
        stream.close()
        raise
    return stream


def _connect(address: Address, port: int, timeout: float) -> socket.socket:
    stream = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        stream.settimeout(timeout)
        stream.connect((str(address), port))
        stream.settimeout(None)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    except OSError:
        stream.close()
        raise
    return stream


def _setting(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name.lower()) or environ.get(name, "")).strip()


def _is_localhost(host: str) -> bool:
    return host.rpartition(".")[2] == "localhost"


def _exempt(host: str, port: int, no_proxy: str) -> bool:
    """NO_PROXY as curl reads it, with ports. A proxy's loopback is not ours, so that is exempt."""
    literal = rules.address(host)
    if _is_localhost(host) or (literal and literal.is_loopback):
        return True
    for entry in no_proxy.replace(",", " ").split():
        if entry == "*":
            return True
        with suppress(ValueError):
            rule = rules.parse(entry.lstrip("*."))
            below = rule._replace(host=f"*.{rule.host}")
            if rule.matches(literal or host, port) or below.matches(literal or host, port):
                return True
    return False
