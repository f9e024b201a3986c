"""Following the directories that no snapshot holds: private ones, and large ignored ones.

Under a new name such a directory would look like the run's own work, and undo would delete it.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from sandbox import nofollow
from sandbox.workspace.patterns import join
from sandbox.workspace.survey import too_deep

_MAX_HELD = 100  # macOS gives a process 256 descriptors


def hold(tree: Path, paths: Iterable[str], holding: ExitStack) -> dict[str, int]:
    """Each directory's inode number. While it is held open, no other can get that number."""
    inodes = {}
    for path in islice(paths, _MAX_HELD):
        with suppress(OSError):
            inodes[path] = os.fstat(holding.enter_context(nofollow.directory(tree, path))).st_ino
    return inodes


def displaced(tree: Path, inodes: Mapping[str, int]) -> dict[str, int]:
    """Those that are no longer in their place."""
    with ExitStack() as holding:
        now = hold(tree, inodes, holding)
    return {path: inode for path, inode in inodes.items() if now.get(path) != inode}


def trace(tree: Path, inodes: Mapping[str, int]) -> dict[str, str]:
    """The new path of each one that is still in the tree, with its old path."""
    wanted = {inode: path for path, inode in inodes.items()}
    found = {}
    pending = [""]
    while pending and wanted:
        path = pending.pop()
        with suppress(OSError), nofollow.directory(tree, path) as here:
            if old := wanted.pop(os.fstat(here).st_ino, None):
                found[path] = old
            elif not too_deep(path):
                with os.scandir(here) as entries:
                    pending += (
                        join(path, e.name) for e in entries if e.is_dir(follow_symlinks=False)
                    )
    return found
