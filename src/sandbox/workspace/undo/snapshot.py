"""Taking a snapshot of a tree that a sandbox may be writing at this moment.

An index remembers each directory as it was last read. Only those in which a stamp has moved are
listed again, and in them only the files whose stamp has moved are read. Everything is reached
through its directory's descriptor, and no link is followed.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sandbox import nofollow
from sandbox.workspace import access, stamps
from sandbox.workspace.patterns import join, lineage, parent
from sandbox.workspace.survey import too_deep
from sandbox.workspace.undo import stale
from sandbox.workspace.undo.objects import Entry, Objects

MAX_FILE = 100 << 20
MAX_IGNORED_BYTES = 100 << 20
MAX_IGNORED_ENTRIES = 1000
MAX_INTAKE = 2 << 30  # in one snapshot, for small and for large files each
_SMALL = 1 << 20

LARGE_FILE = "over 100 MiB"
LARGE_IGNORED = "large and ignored"
OVER_INTAKE = "over 2 GiB of new files"
UNREADABLE = "unreadable"
TOO_DEEP = "nested too deeply"


class Snapshot(NamedTuple):
    top: Entry
    gaps: dict[str, str]  # what was left out, and why


class Scope(NamedTuple):
    """What a snapshot covers."""

    omit: Collection[str]  # paths that are treated as absent
    expendable: Callable[[str], bool]  # may this directory be left out if it is large?
    # Whether to decide anew about directories that we know. Never during a run: what was covered
    # when it began must be covered when it ends, whatever it has done to .gitignore.
    review: bool = False
    include: Collection[str] = ()  # directories that are covered in any case


class _Folder(NamedTuple):
    stamp: stamps.Stamp
    names: str  # of everything but `folders`
    stamps: bytes
    folders: list[str]
    mode: int
    key: str
    entries: int  # these two count all that is below, too
    size: int
    gaps: dict[str, str]


def take(tree: Path, objects: Objects, scope: Scope) -> Snapshot:
    """The caller keeps other processes away from `objects` meanwhile."""
    file = objects.file.with_name("index")
    saved = stamps.load(file, str(tree)) if objects.file.exists() else None
    rows, omitted, reviewed = saved or ({}, [], False)
    index = {path: _Folder._make(row) for path, row in rows.items()}
    began = time.time_ns()
    checks = [(path, f.stamp, f.names, f.stamps) for path, f in index.items()]
    moved = stale.stale(tree, checks, index[""].entries) if index else [""]
    moved += map(parent, set(omitted).symmetric_difference(scope.omit))
    moved += (path for path in scope.include if path not in index)
    reviewing = scope.review and (moved or not reviewed)
    if reviewing:
        for path, folder in index.items():
            if LARGE_IGNORED in folder.gaps.values() or (
                path and _is_heavy(folder.entries, folder.size) and scope.expendable(path)
            ):
                moved.append(path)
    if moved:
        last = index.get("")
        dirty = {"", *(step for path in moved for step in lineage(path))}
        _Reader(index, dirty, objects, scope, began).folder(None, str(tree), "")
        index = _reachable(index)
        objects.commit()
        reviewed = bool(last and last.key == index[""].key and (reviewed or reviewing))
    if moved or reviewing:
        rows = {path: tuple(folder) for path, folder in index.items()}
        stamps.save(file, str(tree), (rows, list(scope.omit), reviewed or not moved))
    gaps = {join(path, name): gap for path, f in index.items() for name, gap in f.gaps.items()}
    return Snapshot(Entry(index[""].mode, index[""].key), gaps)


class _Reader:
    """Brings the dirty directories of an index up to date."""

    def __init__(
        self, index: dict[str, _Folder], dirty: set[str], objects: Objects, scope: Scope, began: int
    ) -> None:
        self._index = index
        self._dirty = dirty
        self._objects = objects
        self._scope = scope
        self._began = began
        self._room = {True: MAX_INTAKE, False: MAX_INTAKE}  # by whether the file is small

    def folder(self, above: int | None, name: str, path: str) -> _Folder:
        old = self._index.get(path)
        old_entries = self._objects.listing(Entry(old.mode, old.key)) if old else {}
        old_stamps = stale.unpack(old.names, old.stamps) if old else {}
        entries: dict[str, Entry] = {}
        watched: dict[str, stamps.Stamp] = {}
        folders = []
        count = size = 0
        own = os.lstat(name, dir_fd=above)
        with access.entered(above, name, access.LIST) as here:
            for child in sorted(os.listdir(here)):
                below = join(path, child)
                if below in self._scope.omit:
                    continue
                try:
                    status = os.lstat(child, dir_fd=here)
                except FileNotFoundError:
                    continue
                was = old_entries.get(child)
                if stat.S_ISDIR(status.st_mode):
                    found = self._subfolder(here, child, below, status, was)
                    if isinstance(found, _Folder):
                        entries[child] = Entry(found.mode, found.key)
                        folders.append(child)
                        count += found.entries
                        size += found.size
                        continue
                    entry = Entry(status.st_mode, "", found)
                elif was and old_stamps.get(child) == stamps.stamp(status):
                    entry = was
                elif stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFIFO):
                    entry = self._file(here, child, status)
                else:
                    continue  # a socket or a device
                entries[child] = entry
                watched[child] = stamps.settled(status, self._began)
                size += status.st_size
        self._index[path] = _Folder(
            stamps.settled(own, self._began),
            *stale.pack(watched, list(watched.values())),
            folders,
            own.st_mode,
            self._objects.put_listing(entries),
            count + len(entries),
            size,
            {child: entry.gap for child, entry in entries.items() if entry.gap},
        )
        return self._index[path]

    def _subfolder(
        self, above: int, name: str, path: str, status: os.stat_result, was: Entry | None
    ) -> _Folder | str:
        """The directory's record, or the reason to leave it out."""
        known, scope = self._index.get(path), self._scope
        if known and path not in self._dirty and known.stamp == stamps.stamp(status):
            return known
        if too_deep(path):
            return TOO_DEEP
        if path not in scope.include:
            if was and was.gap == LARGE_IGNORED and not scope.review:
                return LARGE_IGNORED
            open_question = not known or (scope.review and _is_heavy(known.entries, known.size))
            if open_question and scope.expendable(path) and _is_large(above, name):
                return LARGE_IGNORED
        try:
            return self.folder(above, name, path)
        except OSError:
            return UNREADABLE

    def _file(self, here: int, name: str, status: os.stat_result) -> Entry:
        mode, size = status.st_mode, status.st_size
        if stat.S_ISFIFO(mode):
            return Entry(mode)
        if size > MAX_FILE:
            gap = LARGE_FILE
        elif size > self._room[size <= _SMALL]:
            gap = OVER_INTAKE
        else:
            self._room[size <= _SMALL] -= size
            try:
                if stat.S_ISLNK(mode):
                    data = os.fsencode(os.readlink(name, dir_fd=here))
                else:
                    data = access.content(here, name, status)
                return Entry(mode, self._objects.put(data))
            except OSError:
                gap = UNREADABLE
        return Entry(mode, f"{size} {status.st_mtime_ns}", gap)


def _reachable(index: dict[str, _Folder]) -> dict[str, _Folder]:
    """Without the directories that are gone, and in the order that `stale` needs."""
    kept = {}
    pending = [""]
    while pending:
        path = pending.pop()
        kept[path] = index[path]
        pending += (join(path, name) for name in reversed(index[path].folders))
    return kept


def _is_heavy(entries: int, size: int) -> bool:
    return entries > MAX_IGNORED_ENTRIES or size > MAX_IGNORED_BYTES


def _is_large(above: int, name: str) -> bool:
    """Stops counting as soon as it knows."""
    entries = size = 0

    def count(parent: int, name: str, depth: int) -> bool:
        nonlocal entries, size
        with suppress(OSError):
            here = os.open(name, nofollow.DIRECTORY, dir_fd=parent)
            try:
                with os.scandir(here) as children:
                    for child in children:
                        entries += 1
                        if not child.is_dir(follow_symlinks=False):
                            size += child.stat(follow_symlinks=False).st_size
                        elif depth and count(here, child.name, depth - 1):
                            return True
                        if _is_heavy(entries, size):
                            return True
            finally:
                os.close(here)
        return False

    return count(above, name, 50)
