"""Reaching into a directory that a sandbox can write, without ever following a link."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def directory(root: Path, below: PurePath | str = "", *, create: bool = False) -> Iterator[int]:
    """A descriptor of `root / below`. Raises OSError if a part of `below` is not a directory."""
    descriptor = os.open(root, DIRECTORY)
    try:
        for name in PurePath(below).parts:
            if name in ("..", "/"):
                raise NotADirectoryError(f"{below} leaves {root}")
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            parent, descriptor = descriptor, os.open(name, DIRECTORY, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def read(root: Path, below: PurePath | str, limit: int) -> bytes:
    """At most `limit` bytes of a regular file. Raises OSError for a link, a FIFO and the like."""
    path = PurePath(below)
    with directory(root, path.parent) as parent:
        descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(f"{root / path} is not a regular file")
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(limit)
    finally:
        os.close(descriptor)


def remove(root: Path, below: PurePath | str) -> None:
    """Delete a file, link or whole directory, read-only directories included, if it exists."""
    path = PurePath(below)
    with suppress(FileNotFoundError, NotADirectoryError), directory(root, path.parent) as parent:
        _remove(parent, path.name)


def _remove(parent: int, name: str) -> None:
    """Each directory found is moved up into the top one, so depth costs no stack or descriptors."""
    if not _open_up(parent, name):
        os.unlink(name, dir_fd=parent)
        return
    top = os.open(name, DIRECTORY, dir_fd=parent)
    try:
        while children := os.listdir(top):
            for child in children:
                with suppress(FileNotFoundError):  # another process is removing it too
                    _flatten(top, child)
    finally:
        os.close(top)
    os.rmdir(name, dir_fd=parent)


def _flatten(top: int, name: str) -> None:
    if not _open_up(top, name):
        os.unlink(name, dir_fd=top)
        return
    descriptor = os.open(name, DIRECTORY, dir_fd=top)
    try:
        for child in os.listdir(descriptor):
            if _open_up(descriptor, child):
                os.rename(child, os.urandom(8).hex(), src_dir_fd=descriptor, dst_dir_fd=top)
            else:
                os.unlink(child, dir_fd=descriptor)
    finally:
        os.close(descriptor)
    os.rmdir(name, dir_fd=top)


def _open_up(parent: int, name: str) -> bool:
    """Whether it is a directory. If so we may now change it, which Go's module cache forbids."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
    return stat.S_ISDIR(mode)
