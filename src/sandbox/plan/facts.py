"""All that planning may know."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sandbox.spec import Engine, Host, Mount, Run, Workspace

if TYPE_CHECKING:
    from sandbox.agents.facts import AgentFacts
    from sandbox.workspace.git.gitfacts import GitFacts
    from sandbox.workspace.guards import GuardFacts


class Extras(NamedTuple):
    """What the user asked to share, found on the host."""

    mounts: tuple[Mount, ...] = ()  # with targets of the user's choice
    tools: tuple[Mount, ...] = ()  # executables and sockets, with targets of ours
    env: Mapping[str, str] = {}
    groups: tuple[int, ...] = ()


class Facts(NamedTuple):
    host: Host
    engine: Engine
    workspace: Workspace
    run: Run
    image: str
    git: GitFacts
    guards: GuardFacts
    agent: AgentFacts
    extras: Extras
    guest: Path  # the guest's code
    manual: str  # the part of the agent's instructions that never changes
