"""Git's share of a plan."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sandbox.config.schema import Config
from sandbox.spec import Guard, Part

if TYPE_CHECKING:
    from sandbox.plan.facts import Facts


def part(facts: Facts, config: Config) -> Part:
    repo = facts.workspace.repo
    return Part(guards=(Guard(repo.common_dir, True, False, "git directory"),) if repo else ())
