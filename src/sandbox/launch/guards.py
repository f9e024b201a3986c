"""Noticing that the host has taken a guard away.

A mount belongs to a directory entry. When the host replaces the entry, as an editor does that
saves by renaming, the sandbox sees the new file bare. The keeper holds each guarded file open,
so that its inode number cannot be used again, and compares that number with what the path has.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox import store
from sandbox.launch import changes
from sandbox.spec import Guard
from sandbox.text import printable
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
    with ExitStack() as stack:
        held: dict[str, list[int] | None] = {}
        for path in [*(guard.path for guard in guards), *([] if workspace.isolated else covered)]:
            with suppress(OSError):  # without O_PATH, macOS cannot hold what it cannot read
                stack.callback(os.close, os.open(path, _HANDLE))
            held[str(path)] = _identity(str(path))
        store.save(_record(launch), {"held": held})
        vital = {str(guard.path): guard for guard in guards if _is_vital(launch, guard)}
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_INTERVAL):
                for path, guard in vital.items():
                    # While nothing has taken its place, nothing is exposed.
                    if _identity(path) not in (held[path], None):
                        lost = "hidden" if guard.hidden else "read-only"
                        end(f"{printable(path)} was replaced on the host and was no longer {lost}")
                        return

        if vital:
            threading.Thread(target=watch, daemon=True).start()
        stack.callback(over.set)
        yield
    changes.close_orphans(launch)


def intact(launch: Launch) -> bool:
    record = store.load(_record(launch))
    return record is not None and all(_identity(p) == held for p, held in record["held"].items())


def _is_vital(launch: Launch, guard: Guard) -> bool:
    """Other losses can wait for the summary, which names what changed."""
    repo = launch.facts.workspace.repo
    return guard.hidden or guard.path.name == ".git" or guard.path in (repo or ())


def _record(launch: Launch) -> Path:
    return launch.facts.run.dir / "guards.json"


def _identity(path: str) -> list[int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_dev, status.st_ino]
