"""Putting a private git directory back as it was before a run that the user has undone.

The base goes back too. So the sync that follows sees whatever the host has done since as a move,
and deals with it by its usual rule. What the host has pulled since is the user's, who may have
rewritten or deleted it, and does not come back.
"""

from __future__ import annotations

import os

from .git_repo import SAVED, Private, clashing, saved_name
from .git_seed import take_head

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REASON = "undo"
REWOUND = ("refs/heads/", "refs/tags/", SAVED)


def rewind(repo: Private, goal: dict[str, Any], isolated: bool) -> None:
    """With an empty goal, only what is half done goes."""
    for each in (repo, *_worktrees(repo)):
        each.quit()
    if not goal:
        return
    work = goal["work"]
    commits = [*work["tips"].values(), *work["tags"].values(), *filter(None, work["head"][1:])]
    # The host may since have dropped what they rest on.
    if repo.run("rev-list", "--quiet", "--stdin", "--not", "--all", stdin="\n".join(commits))[0]:
        return
    _move(repo, goal, isolated)
    _move_worktrees(repo, work)
    stashed = repo.run("rev-list", "-g", "refs/stash", "--")[1].split()
    for oid, message in work["stashes"]:
        if oid not in stashed:  # the undo takes away the files that it was applied to
            repo.run("stash", "store", f"--message={message}", oid)


def unstage(repo: Private) -> None:
    for each in (repo, *_worktrees(repo)):
        each.git("reset", "--quiet")


def _move(repo: Private, goal: dict[str, Any], isolated: bool) -> None:
    work, base, mine = goal["work"], repo.base(), repo.refs()
    tips, (branch, commit) = dict(work["tips"]), work["head"]
    returns = True  # whether HEAD does
    if goal["pulled"]:
        unpulled = repo.beyond(filter(None, [*tips.values(), commit]), goal["pulled"])
        tips = {ref: oid for ref, oid in tips.items() if oid in unpulled}
        returns = isolated or commit in unpulled
    if work["busy"] and not branch:  # the rebase that detached it cannot be taken up again
        returns = False
        tips |= {saved_name("HEAD", commit): commit} if "HEAD" in tips else {}
    tips |= work["tags"]
    tips |= {branch: commit} if returns else {}
    wanted = dict.fromkeys(mine, "") | base["refs"] | tips
    wanted |= dict.fromkeys(clashing(base["refs"], tips.keys()), "")
    moves = {
        ref: oid
        for ref, oid in wanted.items()
        if ref.startswith(REWOUND) and oid != mine.get(ref, "")
    }
    base["refs"] = {ref: oid for ref, oid in base["refs"].items() if moves.get(ref, oid) == oid}
    if returns:
        base["head"] = goal["host"]
        if all(goal["host"]):
            base["refs"][goal["host"][0]] = goal["host"][1]
    repo.set_base(base)
    in_the_way = clashing(mine, moves.keys() - mine.keys())  # the rest change in one step
    repo.update([f"delete {ref}" for ref in in_the_way], REASON)
    rest = ((ref, oid) for ref, oid in moves.items() if ref not in in_the_way)
    repo.update([f"update {ref} {oid}" if oid else f"delete {ref}" for ref, oid in rest], REASON)
    if returns:
        take_head(repo, work["head"])
    elif not wanted.get(repo.head()[0]):
        take_head(repo, base["head"] or goal["host"])


def _move_worktrees(repo: Private, work: dict[str, Any]) -> None:
    """A detached one that the undo has removed must not keep its commits waiting."""
    there = {each.dir for each in _worktrees(repo)}
    for name in repo.detached_worktrees():
        gone = f"{repo.dir}/{name}" not in there
        if oid := work["tips"].get(f"{name}/HEAD") or (gone and repo.commit("HEAD")):
            repo.update([f"update {name}/HEAD {oid}"], REASON)


def _worktrees(repo: Private) -> list[Private]:
    """Those that the sandbox added, and whose files are there."""
    found = []
    for name in repo.worktrees():
        git_dir = f"{repo.dir}/{name}"
        pointer = os.path.join(git_dir, os.fsdecode(repo.read(f"{name}/gitdir")).rstrip("\n"))
        if os.path.isfile(pointer):
            found.append(Private(git_dir, os.path.dirname(pointer), repo.env))
    return found
