"""A thread for each job, reusing a few: making one is a large part of a short connection's cost.

Not `concurrent.futures`, which is slow to import, never shrinks, and waits for its threads at exit.
"""

from __future__ import annotations

import os
from _queue import SimpleQueue
from _thread import start_new_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_IDLE = 8

_idle: list[SimpleQueue[Callable[[], object]]] = []
os.register_at_fork(after_in_child=_idle.clear)


def spawn(job: Callable[[], object]) -> None:
    """Start the job at once. Raises RuntimeError if the system has no thread to give."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        start_new_thread(_work, (inbox,))
    inbox.put(job)


def _work(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        inbox.get()()
        if len(_idle) >= MAX_IDLE:
            return
        _idle.append(inbox)
