"""Putting a private git directory back as it was before a run that the user has undone.

The base goes back too. So the sync that follows sees whatever the host has done since as a move,
and deals with it by its usual rule.
"""

from __future__ import annotations

from .git_repo import SAVED, Private

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REASON = "undo"
BRANCHES = ("refs/heads/", SAVED)


def rewind(repo: Private, goal: dict[str, Any]) -> None:
    """With an empty goal, only what is staged or half done goes."""
    repo.quit()
    if goal and _is_whole(repo, [*goal["tips"].values(), *filter(None, goal["head"][1:])]):
        _move(repo, goal)
    repo.git("reset", "--quiet")


def _is_whole(repo: Private, commits: list[str]) -> bool:
    """The host may since have dropped what they rest on."""
    return repo.run("rev-list", "--quiet", *commits, "--not", "--all", "--")[0] == 0


def _move(repo: Private, goal: dict[str, Any]) -> None:
    base, mine, (branch, commit) = repo.base(), repo.refs(), goal["head"]
    wanted = {ref: base["refs"].get(ref, "") for ref in mine} | goal["tips"] | {branch: commit}
    moves = {
        ref: oid
        for ref, oid in wanted.items()
        if ref.startswith(BRANCHES) and oid != mine.get(ref, "")
    }
    base["refs"] = {ref: oid for ref, oid in base["refs"].items() if moves.get(ref, oid) == oid}
    base["head"] = goal["host"]
    if all(goal["host"]):
        base["refs"][goal["host"][0]] = goal["host"][1]
    repo.set_base(base)
    repo.update([f"delete {ref}" for ref, oid in moves.items() if not oid], REASON)
    repo.update([f"update {ref} {oid}" for ref, oid in moves.items() if oid], REASON)
    if branch:
        repo.git("symbolic-ref", "-m", REASON, "HEAD", branch)
    else:
        repo.update([f"update HEAD {commit}"], REASON)
