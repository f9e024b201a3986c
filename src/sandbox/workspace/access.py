"""Opening our own files whatever mode a sandbox left on them, and never through a link."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sandbox import nofollow

LIST = 0o500
CHANGE = 0o700


@contextmanager
def entered(parent: int | None, name: str | Path, need: int) -> Iterator[int]:
    """A directory's descriptor. Its owner has the rights in `need` until the context ends."""
    status = os.lstat(name, dir_fd=parent)
    descriptor, lent = _open(parent, name, status, nofollow.DIRECTORY, need)
    try:
        yield descriptor
    finally:
        if lent:
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        os.close(descriptor)


@contextmanager
def reached(tree: Path, path: str) -> Iterator[int]:
    """The descriptor of a directory of the tree, in which entries can be made and removed."""
    *way, last = [str(tree), *filter(None, path.split("/"))]
    with ExitStack() as stack:
        parent = None
        for name in way:
            parent = stack.enter_context(entered(parent, name, LIST))
        yield stack.enter_context(entered(parent, last, CHANGE))


def content(parent: int, name: str, status: os.stat_result) -> bytes:
    """The bytes of the regular file that `status` describes, up to the size that it gives."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    descriptor, lent = _open(parent, name, status, flags, 0o400)
    try:
        if lent:
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(f"{name} is no longer a regular file")
        data = os.read(descriptor, status.st_size)
        while len(data) < status.st_size and (more := os.read(descriptor, status.st_size)):
            data += more
        return data
    finally:
        os.close(descriptor)


def set_mode(parent: int | None, name: str | Path, mode: int) -> None:
    try:
        os.chmod(name, stat.S_IMODE(mode), dir_fd=parent, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # Python's two ways to say that it met a link
        raise OSError(f"{name} has become a link") from None


def _open(
    parent: int | None, name: str | Path, status: os.stat_result, flags: int, need: int
) -> tuple[int, bool]:
    lent = status.st_mode & need != need and status.st_uid == os.geteuid() != 0
    if lent:
        set_mode(parent, name, status.st_mode | need)
    return os.open(name, flags, dir_fd=parent), lent


def set_aside(parent: int, name: str, suffix: str) -> str:
    """Rename an entry to a name that nothing has, and return that."""
    taken = {other.lower() for other in os.listdir(parent)}
    free = f"{name}.{suffix}"
    while free.lower() in taken:
        free = f"{name}.{suffix}-{os.urandom(3).hex()}"
    os.rename(name, free, src_dir_fd=parent, dst_dir_fd=parent)
    return free
