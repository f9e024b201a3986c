"""Deciding where a sandbox's commits go. Nothing here changes the host's repository.

A branch moves only forwards, and whatever cannot move is parked under refs/sandbox/, where nothing
is ever overwritten. Working files are not touched, so a branch that is checked out moves only if
the files are the ones that the sandbox worked on.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from sandbox import store
from sandbox.spec import Workspace
from sandbox.workspace.git import gitstate, hostgit
from sandbox.workspace.git.gitwork import Work, is_branch
from sandbox.workspace.pull.objects import Incoming

HEADS = "refs/heads/"
DIVERGED = "diverged"
REWRITTEN = "rewritten"
CHECKED_OUT = "checked out"
STAGED = "staged"
BUSY = "busy"
NO_BRANCH = "no branch"


class Parked(NamedTuple):
    ref: str
    commit: str
    branch: str  # the one that it was meant for, if any
    why: str


class Pull(NamedTuple):
    before: tuple[str, str]  # the host's HEAD
    after: tuple[str, str]
    refs: dict[str, str]  # the host's, before
    branches: dict[str, str]  # those that move or are new
    parked: list[Parked]
    stashes: list[tuple[str, str]]
    staging: (
        tuple[bytes | None, bytes, int] | None
    )  # the index as it is, as it will be, and its mtime
    stuck: str  # why HEAD cannot follow


def decide(workspace: Workspace, incoming: Incoming, work: Work) -> Pull:
    repo = incoming.repo
    refs, before = gitstate.refs(repo)[0], gitstate.head(repo)
    in_use = _checked_out(incoming) - (set() if workspace.isolated else {before[0]})
    branches: dict[str, str] = {}
    left: list[tuple[str, str, str]] = []  # the sandbox's name, the commit, and why
    for name, tip in sorted(work.tips.items(), key=lambda item: not is_branch(item[0])):
        branch = branch_of(name)
        old = branches.get(branch) or refs.get(branch)
        if old and incoming.contains(old, tip):
            continue
        if not branch or (not old and (name != branch or _clashes(branch, [*refs, *branches]))):
            left.append((name, tip, NO_BRANCH))
        elif branch in in_use:
            left.append((name, tip, CHECKED_OUT))
        elif name != branch:
            left.append((name, tip, DIVERGED))
        elif old and not incoming.contains(tip, old):
            left.append((name, tip, DIVERGED if workspace.isolated else REWRITTEN))
        else:
            branches[branch] = tip

    after, index, stuck = before, None, ""
    if work.switched and not workspace.isolated and work.head != before:
        stuck = _obstacle(incoming, work, before, {**refs, **branches}, in_use)
        if not stuck:
            try:
                after, index = work.head, _index(incoming, before[1], work.head[1])
            except hostgit.GitError:
                stuck = STAGED
    if after == before and before[0] in branches:
        left.append((before[0], branches.pop(before[0]), stuck or CHECKED_OUT))

    parked = []
    taken = dict(refs)
    for name, tip, why in left:
        if tip in work.new or tip in refs.values() or why not in (NO_BRANCH, DIVERGED, CHECKED_OUT):
            ref = _parking_place(incoming, gitstate.parking(workspace), name, tip, taken)
            taken[ref] = tip
            parked.append(Parked(ref, tip, branch_of(name), why))
    had = incoming.git("rev-list", "-g", "refs/stash").split() if "refs/stash" in refs else []
    stashes = [stash for stash in work.stashes if stash[0] not in had]
    return Pull(before, after, refs, branches, parked, stashes, index, stuck)


def branch_of(name: str) -> str:
    if saved := re.fullmatch(r"refs/saved/(.+)-[0-9a-f]{8}", name):
        name = HEADS + saved[1]
    return name if is_branch(name) else ""


def _checked_out(incoming: Incoming) -> set[str]:
    """`update-ref` would move these under the feet of their worktrees."""
    rows = incoming.git("worktree", "list", "--porcelain").split("\n")
    found = {row.removeprefix("branch ") for row in rows if row.startswith("branch ")}
    common = incoming.repo.common_dir
    for pattern in ("rebase-*/head-name", "worktrees/*/rebase-*/head-name"):
        found.update(os.fsdecode(file.read_bytes()).strip() for file in common.glob(pattern))
    return found


def _clashes(ref: str, others: Iterable[str]) -> bool:
    """Git cannot hold both `a` and `a/b`, nor `a` and `A` on every file system."""
    mine = f"{ref.casefold()}/"
    theirs = (f"{other.casefold()}/" for other in others if other != ref)
    return any(mine.startswith(other) or other.startswith(mine) for other in theirs)


def _obstacle(
    incoming: Incoming, work: Work, before: tuple[str, str], refs: dict[str, str], in_use: set[str]
) -> str:
    branch, commit = work.head
    if work.busy or gitstate.operation(incoming.repo):
        return BUSY
    if not commit or (branch and not is_branch(branch)):
        return NO_BRANCH
    if branch in in_use:
        return CHECKED_OUT
    if branch and refs.get(branch) != commit:
        return REWRITTEN
    if before[1] and not before[0]:  # a detached HEAD may be all that holds its commits
        named = ("--branches", "--tags", "--remotes", "--glob=refs/sandbox")
        if incoming.git("rev-list", "-1", before[1], f"^{commit}", "--not", *named):
            return REWRITTEN
    return ""


def _index(incoming: Incoming, old: str, new: str) -> tuple[bytes | None, bytes, int]:
    """Move a copy of the index from one commit to another, keeping what the user has staged."""
    draft = incoming.directory / "index"
    content, mtime = gitstate.index(incoming.repo).get("index", (None, 0))
    if content is not None:
        store.write(draft, content)
    old = old or incoming.git("hash-object", "-t", "tree", "--stdin")
    incoming.git("-c", "core.splitIndex=false", "read-tree", "-i", "-m", old, new, index=draft)
    return content, draft.read_bytes(), mtime or draft.stat().st_mtime_ns


def _parking_place(
    incoming: Incoming, prefix: str, name: str, tip: str, taken: dict[str, str]
) -> str:
    if found := [ref for ref, oid in taken.items() if oid == tip and ref.startswith(prefix)]:
        return found[0]
    wanted = branch_of(name) or HEADS + name.removeprefix("refs/")
    short = wanted.removeprefix(HEADS) if is_branch(wanted) else "detached"
    ref = prefix + short
    if not _clashes(ref, taken) and (ref not in taken or incoming.contains(tip, taken[ref])):
        return ref
    return f"{prefix}{short.replace('/', '-')}-{tip[:12]}"
