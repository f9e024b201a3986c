"""Waking as soon as a directory gains an entry."""

from __future__ import annotations

import os
import select
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

_IN_MOVED_TO = 0x80
_IN_CREATE = 0x100


def wakings(directories: Collection[Path], interval: float) -> Iterator[None]:
    """Yields on each such event, and after `interval` seconds without one.

    The interval is all there is on macOS, or once the user's share of inotify is used up.
    """
    sources = []
    if directories and sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None)
        if (events := libc.inotify_init1(os.O_CLOEXEC)) >= 0:
            sources.append(events)
            for directory in directories:
                libc.inotify_add_watch(events, os.fsencode(directory), _IN_MOVED_TO | _IN_CREATE)
    while True:
        yield
        for events in select.select(sources, [], [], interval)[0]:
            os.read(events, 1 << 16)
