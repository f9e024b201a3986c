"""Forking a process that goes on without the terminal."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path


def detach(
    work: Callable[[], int | None],
    errors: Path,
    *,
    keep: Iterable[int] = (),
    stdin: int | None = None,
    output: Path | None = None,
) -> int:
    """Do the work in a child with a session of its own, and return its process id.

    The child keeps no other descriptor of ours: a pipe held open there would hang its reader.
    """
    if pid := os.fork():
        return pid
    status = 1
    try:
        os.setsid()
        writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        os.dup2(os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin, 0)
        os.dup2(os.open(output or os.devnull, writing, 0o600), 1)
        os.dup2(os.open(errors, writing, 0o600), 2)
        for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {0, 1, 2, *keep}:
            with suppress(OSError):
                os.close(descriptor)
        status = work() or 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)
