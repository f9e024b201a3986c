"""Carrying out a pull.

Whatever would refuse it is looked for before anything is written, and signals wait until all is
done. The order is objects, index, refs, HEAD: after a SIGKILL between any two, pulling again
finishes the job.
"""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.guest.git_text import lines
from sandbox.spec import Repo, Workspace
from sandbox.text import printable
from sandbox.workspace.git import gitstate, hostgit
from sandbox.workspace.pull.objects import Incoming, take_lfs
from sandbox.workspace.pull.plan import Pull

REASON = "sandbox pull"


def apply(workspace: Workspace, incoming: Incoming, pull: Pull) -> None:
    repo = incoming.repo
    moves = {**pull.branches, **{each.ref: each.commit for each in pull.parked}}
    commands = [
        f"update {ref} {oid} {pull.refs.get(ref, '0' * len(oid))}"
        for ref, oid in moves.items()
        if pull.refs.get(ref) != oid
    ]
    with _undisturbed():
        _rehearse(incoming, pull, commands)
        take_lfs(workspace, incoming.checkout, incoming.directory)
        incoming.admit()
        if pull.staging:
            old, new, mtime = pull.staging
            _swap_index(repo, old, new, mtime)
        try:
            hostgit.git(
                repo, "update-ref", "-m", REASON, "--stdin", stdin=os.fsencode(lines(commands))
            )
        except hostgit.GitError:
            if pull.staging:
                _swap_index(repo, new, old, mtime)
            raise
        branch, commit = pull.after
        if branch and branch != pull.before[0]:
            hostgit.git(repo, "symbolic-ref", "-m", REASON, "HEAD", branch)
        elif not branch and pull.after != pull.before:
            hostgit.git(repo, "update-ref", "-m", REASON, "--no-deref", "HEAD", commit)
        for oid, message in pull.stashes:
            note = f"{printable(message)} (from the sandbox)"
            hostgit.git(repo, "update-ref", "--create-reflog", "-m", note, "refs/stash", oid)


def _rehearse(incoming: Incoming, pull: Pull, commands: list[str]) -> None:
    """Meet a lock or a moved ref now, while nothing has been written."""
    repo = incoming.repo
    names = ("index.lock", "HEAD.lock") if pull.staging else ()
    for lock in (repo.git_dir / name for name in names):
        if lock.exists():
            raise _in_use(lock)
    if gitstate.head(repo) != pull.before:
        raise _in_use(repo.git_dir / "HEAD")
    incoming.git("update-ref", "--stdin", stdin=lines(["start", *commands, "prepare", "abort"]))


def _swap_index(repo: Repo, old: bytes | None, new: bytes | None, mtime: int) -> None:
    """The old mtime stays: git judges by it which entries it must check against their files."""
    index, lock = repo.git_dir / "index", repo.git_dir / "index.lock"
    try:
        file = open(lock, "xb")  # noqa: SIM115 (a lock that is not ours must not be removed)
    except FileExistsError:
        raise _in_use(lock) from None
    try:
        with file:
            if (index.read_bytes() if index.exists() else None) != old:
                raise _in_use(index)
            file.write(new or b"")
        os.utime(lock, ns=(mtime, mtime))
    except BaseException:
        lock.unlink()
        raise
    lock.replace(index)
    if new is None:
        index.unlink()


def _in_use(path: Path) -> SandboxError:
    return SandboxError(
        f"Another git is at work here ({printable(path)}), so nothing was pulled.",
        "Pull again when it has finished.",
    )


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Children inherit the mask, so a Ctrl-C does not reach git either."""
    signals = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
