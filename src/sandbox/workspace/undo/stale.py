"""The part of a snapshot that every run pays for: finding the directories in which a stamp moved.

It lists no directory and reads no file. In a large tree two processes share the work, since
threads would only take turns at the interpreter's lock.
"""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from sandbox import nofollow
from sandbox.workspace.stamps import Stamp, stamp

_WORTH_A_FORK = 10_000  # files

# A directory's path and stamp, then the names of its files and their stamps.
Check = tuple[str, Stamp, str, bytes]


def pack(names: Iterable[str], stamps: list[Stamp]) -> tuple[str, bytes]:
    """One string and one run of bytes for a whole directory: these load and compare at once."""
    return "/".join(names), marshal.dumps(stamps, 2)  # later formats vary with object identity


def unpack(names: str, stamps: bytes) -> dict[str, Stamp]:
    return dict(zip(names.split("/"), marshal.loads(stamps), strict=False))


def stale(tree: Path, checks: Sequence[Check], files: int) -> list[str]:
    """`checks` has each directory followed by all that lie below it."""
    if files < _WORTH_A_FORK:
        return _share(tree, checks, 0, 1)
    reading, writing = os.pipe()
    helper = os.fork()
    if not helper:
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pipe.write(marshal.dumps(_share(tree, checks, 1, 2)))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            ours, theirs = _share(tree, checks, 0, 2), pipe.read()
    finally:
        os.waitpid(helper, 0)
    return ours + (marshal.loads(theirs) if theirs else _share(tree, checks, 1, 2))


def _share(tree: Path, checks: Sequence[Check], share: int, shares: int) -> list[str]:
    """Each directory goes to the share that has had the fewest files so far."""
    moved = []
    loads = [0] * shares
    way: list[int] = []  # descriptors from the top down; -1 for a directory that is gone
    lstat = os.lstat
    try:
        for path, known, names, stamps in checks:
            _leave(way, path.count("/") + 1 if path else 0)
            try:
                name, above = (path.rpartition("/")[2], way[-1]) if path else (str(tree), None)
                here = os.open(name, nofollow.DIRECTORY, dir_fd=above)
            except OSError:
                here = -1
            way.append(here)
            turn = loads.index(min(loads))
            loads[turn] += len(stamps)
            if turn != share:
                continue
            try:
                if stamp(os.fstat(here)) == known:
                    now = [stamp(lstat(name, dir_fd=here)) for name in names and names.split("/")]
                    if marshal.dumps(now, 2) == stamps:
                        continue
            except OSError:
                pass
            moved.append(path)
    finally:
        _leave(way, 0)
    return moved


def _leave(way: list[int], depth: int) -> None:
    while len(way) > depth:
        if (descriptor := way.pop()) >= 0:
            os.close(descriptor)
