"""The contents of snapshots: files and directory listings, each kept once under its digest.

They are our own copies, so nothing that happens to the repository can take them away.
"""

from __future__ import annotations

import json
import stat
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sandbox import store
from sandbox.errors import SandboxError
from sandbox.workspace.patterns import join

if TYPE_CHECKING:
    import sqlite3

_WORTH_PACKING = range(1024, 1 << 20)  # larger files are mostly compressed already


class Entry(NamedTuple):
    """A file, link, FIFO or directory. A snapshot is the entry of the top directory."""

    mode: int
    key: str = ""  # names the content; with a gap, it only tells one state from another
    gap: str = ""  # why the content was left out


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


def is_dir(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode)


def alike(one: Entry | None, other: Entry | None) -> bool:
    """Equal, apart from what is inside a directory."""
    if one and other and is_dir(one):
        return one.mode == other.mode
    return one == other


class Objects:
    """Opened on first use, which a run that changes nothing never comes to."""

    def __init__(self, file: Path) -> None:
        self.file = file

    @cached_property
    def _database(self) -> sqlite3.Connection:
        import sqlite3

        store.make_dir(self.file.parent)
        database = sqlite3.connect(self.file, timeout=600)
        database.executescript(
            f"""PRAGMA auto_vacuum = FULL; PRAGMA cache_size = -16000;
            CREATE TABLE IF NOT EXISTS v{store.VERSION} (key TEXT UNIQUE, packed INT, data BLOB)"""
        )
        return database

    def put(self, data: bytes) -> str:
        key = store.digest(data, 20)
        packed = len(data) in _WORTH_PACKING
        self._database.execute(
            f"INSERT OR IGNORE INTO v{store.VERSION} VALUES (?, ?, ?)",
            (key, packed, zlib.compress(data, 1) if packed else data),
        )
        return key

    def get(self, key: str) -> bytes:
        query = f"SELECT packed, data FROM v{store.VERSION} WHERE key = ?"
        for packed, stored in self._database.execute(query, (key,)).fetchall():
            try:
                data = zlib.decompress(stored) if packed else stored
            except zlib.error:
                break
            if store.digest(data, 20) == key:
                return data
        raise SandboxError(
            f"A snapshot in {self.file.parent} is damaged.", "Delete that directory to start anew."
        )

    def put_listing(self, entries: Mapping[str, Entry]) -> str:
        return self.put(json.dumps(entries, sort_keys=True, separators=(",", ":")).encode())

    def listing(self, entry: Entry | None) -> dict[str, Entry]:
        """Empty for anything but a directory that was saved."""
        if not entry or entry.gap or not is_dir(entry):
            return {}
        return {name: Entry(*fields) for name, fields in json.loads(self.get(entry.key)).items()}

    def changes(self, old: Entry | None, new: Entry | None, path: str = "") -> Iterator[Change]:
        """Every difference, each directory before what it holds."""
        if old == new:
            return
        if not alike(old, new):
            yield Change(path, old, new)
        if old and new and is_dir(old) and is_dir(new) and (old.gap or new.gap):
            return
        olds, news = self.listing(old), self.listing(new)
        for name in sorted(olds.keys() | news.keys()):
            yield from self.changes(olds.get(name), news.get(name), join(path, name))

    def sweep(self, needed: Iterable[Entry], wanted: list[list[Entry]], room: int) -> int:
        """Keep `needed`, and the groups of `wanted` from the first for as long as they fit in
        `room` bytes. Delete all else, and return the number of groups kept."""
        sizes = dict(self._database.execute(f"SELECT key, length(data) FROM v{store.VERSION}"))
        listed: set[str] = set()  # apart from `sizes`: a file can hold the bytes of a listing

        def reach(tops: Iterable[Entry]) -> set[str]:
            keys, pending = set(), list(tops)
            while pending:
                entry = pending.pop()
                if entry.key in sizes:
                    keys.add(entry.key)
                if is_dir(entry) and entry.key not in listed:
                    listed.add(entry.key)
                    pending += self.listing(entry).values()
            return keys

        for key in reach(needed):
            del sizes[key]
        kept = 0
        for group in wanted:
            keys = reach(group)
            room -= sum(sizes[key] for key in keys)
            if room < 0:
                break
            for key in keys:
                del sizes[key]
            kept += 1
        self._database.executemany(f"DELETE FROM v{store.VERSION} WHERE key = ?", zip(sizes))
        return kept

    def commit(self) -> None:
        self._database.commit()

    def close(self) -> None:
        """What was not committed is dropped."""
        if database := vars(self).pop("_database", None):
            database.close()
