"""Choosing host files to share, without letting a sandbox choose for us."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.text import printable

MAX_LINKS = 40  # Linux's own limit


def within(path: Path | str, root: Path | str) -> bool:
    """Whether `path` is `root` or lies below it. Many times faster than `is_relative_to`."""
    return f"{path}/".startswith(f"{str(root).rstrip('/')}/")


def resolve(path: Path, untrusted: Sequence[Path]) -> Path:
    """The real path of an absolute path. A link that lies in an `untrusted` tree is refused."""
    real, pending, links = "/", str(path).split("/")[::-1], 0
    while pending:
        step = os.path.normpath(os.path.join(real, pending.pop()))
        if not os.path.islink(step):
            real = step
            continue
        if any(within(real, root) for root in untrusted):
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
            real = "/"
    return Path(real)
