"""The network and the audit log around a run. Only the keeper pays for importing the gateway."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from sandbox.errors import SandboxError
from sandbox.gateway import audit
from sandbox.plan import network
from sandbox.text import count, printable

if TYPE_CHECKING:
    from sandbox.gateway.server import Service
    from sandbox.launch.box import Box
    from sandbox.launch.prepare import Launch

Dial = Callable[[dict[str, Any]], socket.socket]

SHOWN = 5


@contextmanager
def serving(
    launch: Launch, listener: socket.socket, services: Mapping[str, Service], dial: Dial
) -> Iterator[None]:
    """Serve the link and the published ports, in threads. `dial` opens a stream to the guest."""
    import resource

    from sandbox.gateway import publish, server, stored
    from sandbox.gateway import services as network_services
    from sandbox.gateway.router import Router
    from sandbox.gateway.tunnel import Tunnels

    host, workspace = launch.facts.host, launch.facts.workspace
    settings, model = network.settings(launch.facts, launch.config)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 4 * server.MAX_CONNECTIONS
    if 0 <= soft < needed:  # negative: no limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < needed else needed, hard))
    with ExitStack() as stack:
        log = stack.enter_context(audit.opened(workspace, launch.facts.run.id))
        router = Router(settings, stored.paths(host, workspace).values(), host.environ, model)
        router.policy()  # a damaged file stops the start, rather than each connection
        tunnels = Tunnels(router, log)
        stack.callback(tunnels.close)
        offered = network_services.services(tunnels, filtered=network.filtered(launch.config))
        gateway = server.Server({**offered, **services}, log)
        handlers: dict[socket.socket, server.Handler] = {listener: gateway.dispatch}
        for port in settings.publish:
            for door in publish.listen(port):
                handlers[stack.enter_context(door)] = partial(publish.serve, dial, log, port)
        stack.enter_context(gateway.accepting(handlers, tunnels.review))
        audit.prune(workspace)
        yield


@contextmanager
def session(box: Box, notes: list[str], argv: Sequence[str]) -> Iterator[None]:
    """Add a note on what the gateway refused or could not do while the command ran."""
    facts = box.launch.facts
    if not network.filtered(box.launch.config):
        _warn_of_blocks(box)
    reader = audit.Reader(audit.directory(facts.workspace, facts.run.id), from_now=True)
    try:
        yield
    finally:
        records = reader.read(
            b'"verdict": "refused"|"error": "(the proxy|HTTPS?_PROXY)|"status": 401'
        )
        refused = [record for record in records if record.get("verdict") == "refused"]
        notes += summary(refused, facts.agent.agents[0].profile.unprompted(argv))
        notes += _failures(records)


def _failures(records: Sequence[audit.Record]) -> Iterator[str]:
    """What the user must put right on the host, and a program inside cannot tell them."""
    if errors := [record["error"] for record in records if "error" in record]:
        yield f"{count(len(errors), 'connection')} failed: {errors[-1]}"
    if any(record["event"] == "model" and "route" in record for record in records):
        yield "the model's provider rejected the credential: `sandbox login status` names it"


def _warn_of_blocks(box: Box) -> None:
    from sandbox.gateway import stored

    facts, settings = box.launch.facts, box.launch.config.network
    files = stored.paths(facts.host, facts.workspace).values()
    if settings.block or any(stored.load(path)["block"] for path in files):
        box.say(f"Network mode {settings.mode} has no gateway, so your block rules do not apply.")


def summary(records: Sequence[audit.Record], unprompted: Sequence[str] = ()) -> list[str]:
    """One refusal is passed over for each of the `unprompted` hosts: the user did not cause it."""
    expected = list(unprompted)
    refused: dict[tuple[str, int], audit.Record] = {}
    for record in records:
        if record.get("host") in expected:
            expected.remove(record["host"])
        elif record["event"] == "connect":
            refused.setdefault((record["host"], record["port"]), record)
    if not refused:
        return []
    from sandbox.config.rules import join

    lines = [f"The network policy refused {count(len(refused), 'destination')}:"]
    for target, record in list(refused.items())[:SHOWN]:
        fix = f". To allow it: {record['fix']}" if record["fix"] else ""
        lines.append(printable(f"  {join(*target)} ({record['rule']}){fix}"))
    if len(refused) > SHOWN:
        lines.append(f"  and {len(refused) - SHOWN:,} more: sandbox log --refused")
    return ["\n".join(lines)]


@contextmanager
def log_command(launch: Launch, argv: Sequence[str]) -> Iterator[Callable[[int], None]]:
    """Record a command's start and exit. Its arguments are left out: they may hold secrets."""
    facts = launch.facts
    run = audit.directory(facts.workspace, facts.run.id)
    command = {"program": os.path.basename(argv[0]), "pid": os.getpid()}
    began = time.monotonic()
    statuses: list[int | None] = [None]  # none, if the command's end was not seen
    try:
        audit.append(
            run,
            "start",
            **command,
            workspace=str(facts.workspace.root),
            isolated=facts.workspace.isolated,
            agent=launch.config.agent,
            image=launch.plan.image,
            mode=launch.config.network.mode,
        )
    except OSError as error:
        raise SandboxError(
            f"Cannot write the audit log in {run}: {error.strerror or error}.",
            "Free some space there, or correct its permissions.",
        ) from None
    try:
        yield statuses.append
    finally:
        seconds = round(time.monotonic() - began, 3)
        with suppress(OSError):  # the command's own status matters more by now
            audit.append(run, "exit", **command, status=statuses[-1], seconds=seconds)
