"""The network policy. Pure: it resolves nothing and dials nothing.

A destination is judged twice: by name before any look-up, then for each address of that name.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sandbox.config import rules
from sandbox.config.rules import Address, Rule
from sandbox.config.schema import UNFILTERED, NetworkMode
from sandbox.gateway import addresses
from sandbox.gateway.addresses import Interface, Range

USUAL_PORTS = (22, 80, 443)
# Where a name that is allowed exactly may lead, as a company's mirror does.
NAMEABLE = (addresses.PRIVATE, addresses.CGNAT, addresses.UNROUTED, addresses.LAN, addresses.HOST)


class Policy(NamedTuple):
    mode: NetworkMode
    allow: tuple[Rule, ...] = ()
    block: tuple[Rule, ...] = ()
    model: tuple[Rule, ...] = ()  # for an agent that reaches its model without the broker
    host_ports: tuple[int, ...] = ()

    @property
    def permits(self) -> tuple[Rule, ...]:
        return self.model if self.mode == "off" else self.allow + self.model


class Verdict(NamedTuple):
    allowed: bool
    rule: str  # what decided: `allow example.com`, `mode strict`, `private address`
    fix: str = ""  # for a refusal, the command that would lift it


def judge(
    policy: Policy,
    host: str,
    port: int,
    address: Address | None = None,
    interfaces: Sequence[Interface] = (),
) -> Verdict:
    """The verdict on a normalised host: at that address, or without one by its name alone."""
    if policy.mode in UNFILTERED:
        return Verdict(True, f"mode {policy.mode}")
    literal = rules.address(host)
    address = address or literal
    forms = (address, addresses.embedded(address)) if address else ()
    if blocked := _blocked(policy, (host, *forms), port):
        return blocked
    named = _matching(policy.permits, forms if literal else (host,), port)
    if policy.mode == "off" and not named:
        return Verdict(False, "mode off", f"{_allowing(host, port)} && sandbox --network strict")
    special = addresses.classify(address, interfaces) if address else None
    if special and (named or literal or policy.mode == "practical"):
        for rule in _matching(policy.permits, (host, *forms), port):
            if _opens(rule, special):
                return Verdict(True, f"allow {rule}")
        needed = host if special.kind in NAMEABLE else str(address)
        return Verdict(False, special.kind, _command("allow", rules.join(needed, port)))
    if named:
        return Verdict(True, f"allow {named[0]}")
    if policy.mode == "practical":
        return Verdict(True, "mode practical")
    return Verdict(False, "mode strict", _allowing(host, port))


def judge_host_port(policy: Policy, port: int, address: Address) -> Verdict:
    """The verdict on `localhost:port` inside, which stands for that loopback address outside."""
    if blocked := _blocked(policy, ("localhost", address), port):
        return blocked
    if port in policy.host_ports:
        return Verdict(True, f"host port {port}")
    return Verdict(False, addresses.HOST, f"sandbox --host-port {port}")


def ports(policy: Policy, name: str) -> list[int]:
    """The ports at which the guest listens for a name. Blocked ones too, so refusals are seen."""
    named = (
        rule.port
        for rule in policy.allow + policy.block + policy.model
        if rule.port and (rule.network or rule.matches(name, rule.port))
    )
    return sorted({*USUAL_PORTS, *named})


def _blocked(policy: Policy, forms: Sequence[str | Address], port: int) -> Verdict | None:
    for rule in _matching(policy.block, forms, port):
        return Verdict(False, f"block {rule}", _command("remove", str(rule)))
    return None


def _matching(among: Iterable[Rule], forms: Sequence[str | Address], port: int) -> list[Rule]:
    return [rule for rule in among if any(rule.matches(form, port) for form in forms)]


def _opens(rule: Rule, special: Range) -> bool:
    """Whether a rule names such a range. `0.0.0.0/0` and `*.example.com` name none."""
    if rule.network is None:
        return not rule.host.startswith("*") and special.kind in NAMEABLE
    if rule.network.version != special.network.version:
        return rule.network.num_addresses == 1
    return rule.network.prefixlen >= special.network.prefixlen


def _allowing(host: str, port: int) -> str:
    return _command("allow", rules.join(host, None if port in (80, 443) else port))


def _command(verb: str, rule: str) -> str:
    return f"sandbox policy {verb} {shlex.quote(rule)}"
