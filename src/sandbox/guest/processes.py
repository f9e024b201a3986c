"""Starting and ending processes inside the container."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container

PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 4, 15, 36

libc = ctypes.CDLL(None, use_errno=True)


def prctl(option: int, value: int | bytes) -> None:
    if libc.prctl(option, value, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), f"prctl {option} failed")


def fork(work: Callable[[], object]) -> int:
    """Do the work in a child, which never returns to the caller."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        work()
        status = 0
    except ConnectionError:
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def child_alarm() -> int:
    """A descriptor that becomes readable when a child ends or stops."""
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    return readable


def reap(options: int = 0) -> dict[int, int]:
    """The wait status of each child that has news."""
    news = {}
    try:
        while (found := os.waitpid(-1, os.WNOHANG | options))[0]:
            news[found[0]] = found[1]
    except ChildProcessError:
        pass
    return news


def descendants(spare: Container[int | None] = ()) -> list[int]:
    """Everything below this process, apart from the spared children and theirs."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = [pid for pid in children.get(os.getpid(), ()) if pid not in spare]
    for pid in found:
        found.extend(children.get(pid, ()))
    return found


def send(pid: int, number: int) -> None:
    try:  # noqa: SIM105 (importing contextlib would slow the start)
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def end_descendants(grace: float, spare: Container[int | None] = ()) -> None:
    """Ask them to end, kill those still there after `grace` seconds, and wait for all."""
    deadline = time.monotonic() + grace
    asked = set()
    while left := descendants(spare):
        for pid in left:
            if time.monotonic() >= deadline:
                send(pid, signal.SIGKILL)
            elif pid not in asked:
                asked.add(pid)
                send(pid, signal.SIGTERM)
                send(pid, signal.SIGHUP)  # an interactive shell ignores the other
        time.sleep(0.002)
        for pid in left:
            try:  # noqa: SIM105
                os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:
                pass
