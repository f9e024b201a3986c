"""Knowing from a stat alone that a file is as we last read it, and caches that rest on that.

Every write moves a file's ctime, and no program can set it back.
"""

from __future__ import annotations

import marshal
import os
from operator import attrgetter
from pathlib import Path
from typing import Any

from sandbox import store

Stamp = tuple[int, ...]
stamp = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")

_SECOND = 1_000_000_000
_TICK = 30_000_000


def settled(status: os.stat_result, began: int) -> Stamp:
    """The stamp of a file read after `began`, or one that fits nothing if the file is so fresh
    that a second write, within one tick of its file system's clock, could leave the same."""
    tick = _TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return stamp(status) if status.st_ctime_ns + tick < began else ()


def load(path: Path, key: object) -> Any:
    """What `save` wrote under an equal key, or None. JSON would load ten times slower."""
    try:
        version, saved_key, value = marshal.loads(path.read_bytes())
    except (FileNotFoundError, EOFError, ValueError, TypeError):
        return None
    return value if (version, saved_key) == (store.VERSION, key) else None


def save(path: Path, key: object, value: object) -> None:
    store.write(path, marshal.dumps((store.VERSION, key, value)))  # type: ignore[arg-type]
