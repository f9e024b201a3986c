"""Noticing that the host has taken a guard away.

A mount belongs to a directory entry. When the host replaces the entry, as an editor does that
saves by renaming, the sandbox sees the new file bare. The keeper holds each guarded file open,
so that its inode number cannot be used again, and compares that number with what the path has.
Mounts move along with their directory, so it looks in that too, wherever it now is.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox import store
from sandbox.errors import SandboxError
from sandbox.launch.inotify import wakings
from sandbox.spec import Guard
from sandbox.text import printable
from sandbox.workspace.git.hostview import HostView
from sandbox.workspace.patterns import below

if TYPE_CHECKING:
    from sandbox.launch.prepare import Launch

_INTERVAL = 0.02
_HANDLE = getattr(os, "O_PATH", os.O_RDONLY) | os.O_NOFOLLOW | os.O_NONBLOCK


@contextmanager
def watching(launch: Launch, end: Callable[[str], None]) -> Iterator[None]:
    """Enter once the mount points exist, and before the container starts."""
    workspace = launch.facts.workspace
    guards = [
        guard
        for guard in launch.plan.guards
        if any(below(mount.source, guard.path) for mount in launch.plan.mounts)
    ]
    covered = [workspace.root / path for path in launch.facts.guards.private]
    vital = {
        str(g.path): "hidden" if g.hidden else "read-only" for g in guards if _is_vital(launch, g)
    }
    with ExitStack() as stack:
        held: dict[str, list[int] | None] = {}
        for path in [*(guard.path for guard in guards), *([] if workspace.isolated else covered)]:
            with suppress(OSError):  # without O_PATH, macOS cannot hold what it cannot read
                stack.callback(os.close, os.open(path, _HANDLE))
            held[str(path)] = _identity(str(path))
        store.save(_record(launch), {"held": held, "vital": vital})
        folders = {path: os.open(path, _HANDLE) for path in set(map(os.path.dirname, vital))}
        for descriptor in folders.values():
            stack.callback(os.close, descriptor)
        tree = _identity(str(workspace.tree))
        over = threading.Event()

        def beside(path: str) -> list[int] | None:
            folder, name = os.path.split(path)
            return _identity(name, folders[folder])

        def lost() -> str:
            if _identity(str(workspace.tree)) != tree:  # no snapshot or check could follow it
                return f"{printable(workspace.tree)} was moved or deleted on the host"
            return _loss(held, vital) or _loss(held, vital, beside)

        def watch() -> None:
            for _ in wakings({guard.path.parent for guard in guards if guard.hidden}, _INTERVAL):
                if over.is_set():
                    return
                if loss := lost():
                    end(loss)
                    return

        threading.Thread(target=watch, daemon=True).start()
        stack.callback(over.set)
        yield
    from sandbox.workspace.undo.history import History

    # If the launcher was killed, later edits must not be taken for its run's.
    with suppress(SandboxError, OSError):  # the next command tries again, and can say why not
        History(workspace, HostView(launch.facts.host, workspace)).close_orphans()


def check(launch: Launch) -> None:
    """For the end of a command, which may come before the keeper's next look."""
    record = store.load(_record(launch))
    if record and (loss := _loss(record["held"], record["vital"])):
        raise SandboxError(f"While the command ran, {loss}.", "Run the command again.")


def intact(launch: Launch) -> bool:
    record = store.load(_record(launch))
    return record is not None and all(_identity(p) == held for p, held in record["held"].items())


def _identity(path: str, folder: int | None = None) -> list[int] | None:
    try:
        status = os.lstat(path, dir_fd=folder)
    except OSError:
        return None
    return [status.st_dev, status.st_ino]


def _loss(
    held: Mapping[str, list[int] | None],
    vital: Mapping[str, str],
    look: Callable[[str], list[int] | None] = _identity,
) -> str:
    for path, state in vital.items():
        # While nothing has taken its place, nothing is exposed.
        if look(path) not in (held[path], None):
            return f"{printable(path)} was replaced on the host and was no longer {state}"
    return ""


def _is_vital(launch: Launch, guard: Guard) -> bool:
    """Other losses can wait for the summary, which names what changed."""
    repo = launch.facts.workspace.repo
    return guard.hidden or guard.path.name == ".git" or guard.path in (repo or ())


def _record(launch: Launch) -> Path:
    return launch.facts.run.dir / "guards.json"
