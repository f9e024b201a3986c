"""Telling the user what a pull did, and what to run about the rest."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress

from sandbox.guest.git_text import lines
from sandbox.spec import Workspace
from sandbox.text import count, listed, printable
from sandbox.workspace.git import gitstate, hostgit
from sandbox.workspace.git.gitwork import Work
from sandbox.workspace.git.hostview import is_blob
from sandbox.workspace.patterns import join
from sandbox.workspace.pull import plan
from sandbox.workspace.pull.objects import Incoming

_MAX_FLAGGED = 10


def outcome(workspace: Workspace, incoming: Incoming, pull: plan.Pull, work: Work) -> list[str]:
    said = []
    for branch, tip in pull.branches.items():
        old = pull.refs.get(branch)
        if old:
            number = int(incoming.git("rev-list", "--count", tip, f"^{old}"))
            said.append(f"{_short(branch)}: {old[:7]}..{tip[:7]}, {count(number, 'commit')}")
        else:
            said.append(f"{_short(branch)}: new branch at {tip[:7]}")
    if pull.after[0] != pull.before[0] or (not pull.after[0] and pull.after != pull.before):
        said.append(f"switched to {_short(pull.after[0]) or pull.after[1][:7]}, as the sandbox did")
    for each in pull.parked:
        if each.commit != pull.after[1]:
            said.append(f"{each.ref}: {_advice(workspace, incoming, pull, each, work)}")
    if pull.stuck and work.head[1] not in (each.commit for each in pull.parked):
        where = _short(work.head[0]) or work.head[1][:7]
        said.append(
            f"your files are as the sandbox left them, on {where} at {work.head[1][:7]}, but your "
            f"HEAD stays: {_obstacle(incoming, pull.stuck, work.head[1][:12], work)}"
        )
    if pull.stashes:
        said.append(f"{count(len(pull.stashes), 'stash', 'stashes')}: see `git stash list`")
    return said


def _advice(
    workspace: Workspace, incoming: Incoming, pull: plan.Pull, parked: plan.Parked, work: Work
) -> str:
    git, ref, name = _git(incoming), shlex.quote(parked.ref), _short(parked.branch)
    theirs = pull.refs.get(parked.branch)
    current = parked.branch == pull.after[0]
    if parked.why == plan.NO_BRANCH:
        return f"kept here; `{git} branch NAME {ref}` makes it a branch"
    if theirs and parked.why == plan.DIVERGED:
        ours, other = incoming.git("rev-parse", f"{theirs}:", f"{parked.commit}:").split()
        if ours == other:
            return f"{name} has the same files already; `{git} update-ref -d {ref}` drops this"
        if fork := _dropped_base(incoming, parked):
            clear = "" if workspace.isolated else f"`{git} stash -u`, then "
            return (
                f"you rewrote {name}, and a merge would bring back its old commits; on {name}, run "
                f"{clear}`{git} cherry-pick {fork[:12]}..{ref}`"
            )
    if workspace.isolated and current:
        return f"your files are not touched, so {name} stays; run `{git} merge {ref}`"
    if parked.why == plan.DIVERGED and current:
        return f"you and the sandbox both moved {name}; run `sandbox pull --merge`"
    if current:
        return f"{name} stays: {_obstacle(incoming, parked.why, ref, work)}"
    if parked.why == plan.REWRITTEN:
        accept = f"{git} branch -f {shlex.quote(name)} {ref}"
        return f"{name} stays: the sandbox rewrote history; `{accept}` accepts that"
    cause = "is checked out" if parked.why == plan.CHECKED_OUT else "has diverged from it"
    return f"{name} {cause}; on that branch, run `{git} merge {ref}`"


def _dropped_base(incoming: Incoming, parked: plan.Parked) -> str:
    """The user's commit on which the sandbox built, if their branch no longer has it."""
    with suppress(hostgit.GitError):  # the reflog does not know
        fork = incoming.git("merge-base", "--fork-point", parked.branch, parked.commit)
        if fork != parked.commit and not incoming.contains(parked.branch, fork):
            return fork
    return ""


def _obstacle(incoming: Incoming, why: str, ref: str, work: Work) -> str:
    git = _git(incoming)
    if why == plan.BUSY and (operation := gitstate.operation(incoming.repo)):
        if operation in ("rebase", "am"):
            return f"finish your `git {operation}`, and pull again"
        return f"your {operation} is in progress; `{git} reset` ends it, then pull again"
    return {
        plan.BUSY: "the sandbox is in the middle of a merge or rebase; end that and pull again",
        plan.STAGED: f"you have staged other changes to those files; `{git} reset`, and pull again",
        plan.REWRITTEN: f"the sandbox rewrote history; `{git} reset {ref}` accepts that",
        plan.CHECKED_OUT: f"the sandbox is on {_short(work.head[0])}, which another worktree has",
    }.get(why, "the sandbox is on no branch that you could have")


def flagged(incoming: Incoming, tips: list[str], guarded: Callable[[str], bool]) -> Iterator[str]:
    """The new commits that change guarded paths: a read-only file can still change in a commit."""
    commits = incoming.git("rev-list", "--stdin", "--not", "--all", stdin=lines(tips))
    flags = (
        "--stdin",
        "-r",
        "-c",
        "--root",
        "--raw",
        "-z",
        "--no-renames",
        "--ignore-submodules=none",
    )
    fields = iter(incoming.git("diff-tree", *flags, stdin=f"{commits}\n").split("\0"))
    found: dict[str, list[str]] = {}
    commit = ""
    for field in fields:
        if not field.startswith(":"):
            commit = field
            continue
        path, modes = next(fields), field.lstrip(":").split(" ")
        new_module = "160000" in modes and modes[0] != "160000"
        if new_module or path == ".gitmodules" or guarded(join(incoming.checkout.path, path)):
            found.setdefault(commit, []).append(path)
    for commit, paths in list(found.items())[:_MAX_FLAGGED]:
        show = f"{_git(incoming)} show {commit[:7]}"
        yield f"commit {commit[:7]} changes protected {listed(paths)}: `{show}`"
    if len(found) > _MAX_FLAGGED:
        rest = sorted({path for paths in list(found.values())[_MAX_FLAGGED:] for path in paths})
        yield f"{len(found) - _MAX_FLAGGED:,} more commits change protected {listed(rest, 20)}"


def stale(incoming: Incoming, pull: plan.Pull, frozen: list[str]) -> list[str]:
    """The sandbox could not rewrite these with HEAD, so `git commit -a` would revert them."""
    old, new = pull.before[1], pull.after[1]
    if not (old and frozen) or old == new:
        return []
    listing = ("diff-tree", "-r", "-z", "--raw", "--no-renames", old, new, "--")
    fields = incoming.git(*listing, *(f":(literal){path}" for path in frozen)).split("\0")
    workspace, behind, edited = incoming.workspace, [], []
    for entry, path in zip(fields[0::2], fields[1::2], strict=False):
        was, now = entry.split(" ")[2:4]
        place = join(incoming.checkout.path, path)
        if is_blob(workspace, place, was) or not os.path.lexists(workspace.root / place):
            behind.append(path)
        elif not is_blob(workspace, place, now):  # restoring it would lose the user's edits
            edited.append(path)
    return [
        f"the sandbox could not update your {listed(paths)}; "
        f"`{_git(incoming)} {verb} {shlex.join(f':/{path}' for path in paths)}` {effect}"
        for paths, verb, effect in (
            (behind, "restore", "takes the committed version"),
            (edited, "diff", "compares it with the committed version"),
        )
        if paths
    ]


def _git(incoming: Incoming) -> str:
    """Git for this checkout, as it is run from the user's directory."""
    workspace, path = incoming.workspace, incoming.checkout.path
    place = os.path.relpath(workspace.root / path, workspace.cwd)
    return f"git -C {shlex.quote(place)}" if path else "git"


def _short(branch: str) -> str:
    return printable(branch.removeprefix(plan.HEADS))
