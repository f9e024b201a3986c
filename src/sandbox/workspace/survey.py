"""Finding files by name anywhere in the workspace, ignored directories included.

A directory is listed again only when its own stamp has moved, so a survey of a tree that we
have seen costs one stat for each directory and none for its files.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cached_property
from pathlib import Path

from sandbox import nofollow
from sandbox.spec import Workspace
from sandbox.workspace import stamps
from sandbox.workspace.patterns import join

_MAX_DEPTH = 100
_MAX_PATH = 1000

Finds = tuple[list[str], list[str]]
_Listing = tuple[stamps.Stamp, list[str], list[str]]  # subdirectories, then the wanted names


def too_deep(path: str) -> bool:
    return len(path) > _MAX_PATH or path.count("/") >= _MAX_DEPTH


class Survey:
    """Looks for the last component of each pattern, in any letter case."""

    def __init__(self, workspace: Workspace, patterns: Iterable[str]) -> None:
        self._root = workspace.root
        self._file = workspace.store / "survey"
        self._names = sorted({pattern.rstrip("/").rpartition("/")[2] for pattern in patterns})
        self._listings: dict[str, _Listing] = stamps.load(self._file, self._names) or {}
        self._saved = self._listings
        self.last: Finds = ([], [])  # serves as the state before a command

    def look(self, skip: Callable[[str], bool]) -> Finds:
        """The paths found, and the directories that a sandbox could enter but we cannot list.

        `skip` is asked whether to stay out of each directory that is itself a find.
        """
        if not os.access(self._root, os.R_OK):
            return [], [""]
        began = time.time_ns()
        found: list[str] = []
        closed: list[str] = []
        listings = {}
        pending = [""]
        with nofollow.directory(self._root) as root:
            while pending:
                path = pending.pop()
                listing = self._listings.get(path)
                try:
                    if not listing or listing[0] != stamps.stamp(
                        os.lstat(path or ".", dir_fd=root)
                    ):
                        listing = self._list(path, began)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError:
                    if _can_be_opened(self._root / path):
                        closed.append(path)
                    continue
                listings[path] = listing
                _, directories, names = listing
                for name in names:
                    found.append(join(path, name))
                for name in directories:
                    child = join(path, name)
                    if name not in names or not skip(child):
                        pending.append(child)
        self._listings = listings
        self.last = sorted(found), sorted(closed)
        return self.last

    def save(self) -> None:
        if self._listings != self._saved:
            stamps.save(self._file, self._names, self._listings)
            self._saved = self._listings

    @cached_property
    def _wanted(self) -> re.Pattern[str]:
        return re.compile("|".join(map(translate, self._names)), re.IGNORECASE)

    def _list(self, path: str, began: int) -> _Listing:
        if too_deep(path):
            raise OSError(f"{path} is nested too deeply")
        with nofollow.directory(self._root, path) as directory:
            status = os.stat(".", dir_fd=directory)  # by name, to fail if it cannot be searched
            with os.scandir(directory) as found:
                entries = list(found)
            return (
                stamps.settled(status, began),
                [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)],
                list(filter(self._wanted.match, [entry.name for entry in entries])),
            )


def _can_be_opened(directory: Path) -> bool:
    """Its owner can always change its mode. A database's directory under another uid is shut."""
    try:
        return directory.lstat().st_uid == os.getuid() or os.access(directory, os.X_OK)
    except OSError:
        return False
