"""Telling from a few stats that a repository has not moved.

Git replaces a ref by renaming, so the directories stand for all the refs in them.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from sandbox.workspace.stamps import settled

Stamps = dict[str, list[int]]

_MAX_DIRECTORIES = 5000  # a sandbox can make any number
_READING = (
    100_000_000  # git reads after we stamp, so only a clock that ticks in seconds can fool us
)


def take(files: Iterable[Path | str], trees: Iterable[Path] = ()) -> Stamps:
    """Call this before reading what it covers. Each directory comes before those in it."""
    stamps = {str(file): _stamp(str(file)) for file in files}
    pending = [str(tree) for tree in trees]
    for directory in pending:
        if len(pending) > _MAX_DIRECTORIES:
            return {directory: [0]}  # fits nothing
        stamps[directory] = _stamp(directory)
        if os.path.isdir(directory) and not os.path.islink(directory):
            try:
                with os.scandir(directory) as entries:
                    pending += [e.path for e in entries if e.is_dir(follow_symlinks=False)]
            except OSError:
                stamps[directory] = [0]
    return stamps


def hold(stamps: Mapping[str, list[int]] | None) -> bool:
    return stamps is not None and all(_stamp(path) == old for path, old in stamps.items())


def _stamp(path: str) -> list[int]:
    try:
        return list(settled(os.lstat(path), time.time_ns() + _READING)) or [time.time_ns()]
    except OSError:
        return []
