"""Applying the policy to the world: rules as they are now, look-ups, and the way out.

The order is fixed: judge the name, resolve it, judge each address, dial only those addresses.
"""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from ipaddress import ip_interface
from pathlib import Path
from typing import Literal, NamedTuple

from sandbox.config import rules
from sandbox.config.rules import Address
from sandbox.config.schema import UNFILTERED, Network
from sandbox.gateway import addresses, stored, upstream
from sandbox.gateway.policy import Policy, Verdict, judge, judge_host_port

Kind = Literal["stream", "http", "host-port"]  # `http` is plain HTTP that we parse


class Route(NamedTuple):
    host: str
    port: int
    kind: Kind
    verdict: Verdict
    addresses: tuple[Address, ...] = ()  # those that the verdict is about
    proxy: upstream.Proxy | None = None
    forwarding: bool = False  # the proxy takes the HTTP requests themselves, not a tunnel
    error: str = ""  # why an allowed destination cannot be reached

    def dial(self) -> socket.socket:
        assert self.verdict.allowed
        if self.error:
            raise OSError(self.error)
        if not self.proxy:
            return upstream.connect(self.addresses, self.port)
        if self.forwarding:
            return upstream.reach(self.proxy)
        return upstream.tunnel(self.proxy, self.host, self.port)


class Router:
    def __init__(
        self,
        settings: Network,
        files: Iterable[Path],
        environ: Mapping[str, str],
        model: Iterable[str] = (),
    ) -> None:
        self._environ = {k: v for k, v in environ.items() if k.upper().endswith("_PROXY")}
        self.checks_names = settings.mode in ("strict", "off")
        self._files = tuple(files)
        self._configured = Policy(
            settings.mode,
            tuple(map(rules.parse, settings.allow)),
            tuple(map(rules.parse, settings.block)),
            tuple(map(rules.parse, model)),
            settings.host_ports,
        )
        self._cached: tuple[object, Policy] = (None, self._configured)

    def policy(self) -> Policy:
        """The policy of this moment. Raises SandboxError if a stored part cannot be read."""
        stamp = [_stamp(path) for path in self._files]
        known, policy = self._cached
        if stamp != known:
            policy = self._configured
            for lists in map(stored.load, self._files):
                policy = policy._replace(
                    allow=policy.allow + tuple(map(rules.parse, lists["allow"])),
                    block=policy.block + tuple(map(rules.parse, lists["block"])),
                )
            self._cached = stamp, policy
        return policy

    def route(self, host: str, port: int, kind: Kind = "stream") -> Route:
        """The verdict of this moment, and the way there. Dials nothing."""
        policy = self.policy()
        if kind != "host-port":
            route = self._outwards(policy, host, port, kind)
            if route.verdict.allowed or host not in rules.LOCALHOST:
                return route
        verdicts = [judge_host_port(policy, port, each) for each in upstream.LOOPBACK]
        worst = min(verdicts, key=lambda verdict: verdict.allowed)
        return Route(host, port, "host-port", worst, upstream.LOOPBACK)

    def _outwards(self, policy: Policy, host: str, port: int, kind: Kind) -> Route:
        route = Route(host, port, kind, judge(policy, host, port))
        if policy.mode in UNFILTERED or not route.verdict.allowed:
            return route
        try:
            route = self._with_proxy(route)
            found = upstream.resolve(host)
        except OSError as error:
            if not route.proxy:
                return route._replace(error=error.strerror or str(error))
            # Behind a proxy the host often resolves nothing public, so the proxy is asked by name.
            # It must not be asked for what is plainly a name of the local network.
            local = "." not in host or host.endswith((".internal", ".local", ".lan", ".home.arpa"))
            if local and not any(r.host == host and r.matches(host, port) for r in policy.permits):
                fix = f"sandbox policy allow {rules.join(host, port)}"
                return route._replace(verdict=Verdict(False, addresses.LAN, fix))
            return route
        judged = {each: judge(policy, host, port, each, _interfaces()) for each in found}
        good = tuple(each for each in found if judged[each].allowed)
        bad = tuple(each for each in found if not judged[each].allowed)
        # A proxy chooses among the addresses itself, so then all must pass.
        chosen = bad if bad and (route.proxy or not good) else good
        return route._replace(verdict=judged[chosen[0]], addresses=chosen)

    def review(self, route: Route, peer: Address | None) -> Verdict:
        """The verdict of this moment on a connection that is open to `peer`. No look-up."""
        if route.kind == "host-port":
            return self.route(route.host, route.port, "host-port").verdict
        return judge(self.policy(), route.host, route.port, peer, _interfaces())

    def needs_requests(self, host: str, port: int) -> bool:
        """Whether a stream must be read as HTTP, because proxies rarely tunnel to port 80."""
        try:
            return port == 80 and bool(upstream.proxy_for(host, port, self._environ, "HTTP_PROXY"))
        except OSError:
            return True  # `route` then says what is wrong with the variable

    def _with_proxy(self, route: Route) -> Route:
        target = route.host, route.port, self._environ
        if route.kind == "http" and (proxy := upstream.proxy_for(*target, "HTTP_PROXY")):
            return route._replace(proxy=proxy, forwarding=True)
        return route._replace(proxy=upstream.proxy_for(*target))


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _interfaces() -> tuple[addresses.Interface, ...]:
    """The host's addresses, at most a second old: a laptop changes networks in mid-run."""
    return _interfaces_at(int(time.time()))


@lru_cache(maxsize=1)
def _interfaces_at(second: int) -> tuple[addresses.Interface, ...]:
    import ifaddr

    return tuple(
        ip_interface((ip.ip if isinstance(ip.ip, str) else ip.ip[0], ip.network_prefix))
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
    )
