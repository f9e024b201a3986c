"""Credentials during a run."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from socket import socket

    from sandbox.agents.credential import Credential
    from sandbox.gateway.audit import AuditLog
    from sandbox.gateway.broker import Broker
    from sandbox.gateway.server import Service
    from sandbox.launch.prepare import Launch


def require(launch: Launch) -> None:
    """Raise if the agent could not call its model."""
    if problem := launch.facts.agent.agents[0].problem:
        raise problem


def services(launch: Launch) -> Mapping[str, Service]:
    facts = launch.facts

    def find(route: str) -> Credential | None:
        """Looked up for each request, since the user or another sandbox may renew a login."""
        from sandbox.agents.facts import usable

        for profile, user in (agent[:2] for agent in facts.agent.agents):
            if launch.config.auth == "broker" and route.startswith(f"{profile.name}/"):
                found = usable(profile, user, "broker")
                return next((one for one in found if one.route(profile.name) == route), None)
        return None

    @cache
    def broker() -> Broker:  # most of what it imports, a run without an agent never needs
        from sandbox.engine import certs
        from sandbox.gateway.broker import Broker
        from sandbox.gateway.broker_upstream import Outbound

        outbound = Outbound(facts.host.environ, certs.for_host(facts.host, launch.config))
        return Broker(facts.run.token, find, outbound)

    def serve(stream: socket, request: object, log: AuditLog) -> None:
        broker().serve(stream, log)

    return {"broker": serve}
