"""Observe, then plan. Nothing is started, and nothing in the workspace or our state changes."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import sandbox
from sandbox.agents import facts as agent_facts
from sandbox.config.schema import Config
from sandbox.engine import certs, image
from sandbox.engine.detect import detect
from sandbox.launch import extras
from sandbox.launch.settings import Scope
from sandbox.plan.build import make_plan
from sandbox.plan.facts import Facts
from sandbox.spec import Host, Plan, Run
from sandbox.workspace import guards
from sandbox.workspace.git import gitfacts
from sandbox.workspace.patterns import under

PACKAGE = Path(sandbox.__file__).parent
MANUAL = PACKAGE / "data" / "SANDBOX_CONTAINER_DOCUMENTATION_AND_INSTRUCTIONS.md"


class Launch(NamedTuple):
    config: Config
    facts: Facts
    plan: Plan


def prepare(scope: Scope, agent_args: Sequence[str] = ()) -> Launch:
    host, workspace, config, _ = scope
    config = certs.with_variable(host, config)
    engine = detect(host, config)
    git = gitfacts.observe(host, workspace, config)
    guarded = guards.observe(host, workspace, config)
    hidden = {place.path for place in guarded.hidden}  # such a submodule gets no git directory
    facts = Facts(
        host=host,
        engine=engine,
        workspace=workspace,
        run=new_run(host),
        image=image.name(config),
        git=git._replace(checkouts=tuple(c for c in git.checkouts if not under(c.path, hidden))),
        guards=guarded,
        agent=agent_facts.observe(host, workspace, config, agent_args),
        extras=extras.observe(host, engine, workspace, config),
        guest=PACKAGE / "guest",
        manual=MANUAL.read_text(encoding="utf-8"),
    )
    return Launch(config, facts, make_plan(facts, config))


def new_run(host: Host) -> Run:
    name = os.urandom(4).hex()
    with socket.socket() as probe:  # in mode `host` the port must be free on the host as well
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return Run(name, host.dirs.state / "run" / name, os.urandom(16).hex(), port)
