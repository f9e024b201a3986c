"""Choosing host files to share, without letting a sandbox choose for us."""

from __future__ import annotations

import fcntl
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.text import printable

MAX_LINKS = 40  # Linux's own limit


def within(path: Path | str, root: Path | str) -> bool:
    """Whether `path` is `root` or lies below it. Many times faster than `is_relative_to`."""
    return f"{path}/".startswith(f"{str(root).rstrip('/')}/")


def real(path: Path | str) -> Path:
    """The one spelling of a path by which we compare it with others."""
    return as_stored(os.path.realpath(path))


def as_stored(path: str) -> Path:
    """macOS ignores case and has two ways to every user's file, neither of which is a link."""
    if sys.platform == "darwin" and (os.path.isdir(path) or os.path.isfile(path)):
        descriptor = os.open(path, os.O_EVTONLY)
        try:
            path = os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        finally:
            os.close(descriptor)
    return Path(path)


def resolve(path: Path, untrusted: Sequence[Path]) -> Path:
    """The real path of an absolute path. A link that lies in an `untrusted` tree is refused."""
    done, pending, links = "/", str(path).split("/")[::-1], 0
    while pending:
        step = os.path.normpath(os.path.join(done, pending.pop()))
        if not os.path.islink(step):
            done = step
            continue
        if any(within(done, root) for root in untrusted):
            raise SandboxError(
                f"Cannot share {printable(path)}: {printable(step)} is a link, "
                "in a directory that a sandbox can write.",
                "Name the real path instead.",
            )
        links += 1
        if links > MAX_LINKS:
            raise SandboxError(f"{printable(path)} is a loop of links.", "Repair or remove it.")
        target = os.readlink(step)
        pending += target.split("/")[::-1]
        if target.startswith("/"):
            done = "/"
    return as_stored(done)
