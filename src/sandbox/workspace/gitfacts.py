"""What the planner needs to know of the host's git."""

from __future__ import annotations

from typing import NamedTuple

from sandbox.config.schema import Config
from sandbox.spec import Host, Workspace


class GitFacts(NamedTuple):
    name: str = ""
    email: str = ""


def observe(host: Host, workspace: Workspace, config: Config) -> GitFacts:
    return GitFacts()
