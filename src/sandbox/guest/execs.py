"""The command audit: each `execve` waits while we tell the host about it.

A seccomp filter, which every process inherits and none can drop, hands the call to us. That
needs no capability and catches static programs too. Process 1 does the work, because nothing
inside can kill it and, being everybody's ancestor, it may read their memory.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import socket
import struct

from . import wire
from .confine import ALLOW, ARCH, JUMP_IF_EQUAL, LOAD, NUMBER, RETURN, install

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

X32 = 0x40000000
# By the kernel's AUDIT_ARCH value: each call's number, and whether it is `execveat`.
CALLS = {
    0xC000003E: {59: False, 322: True, X32 | 520: False, X32 | 545: True},
    0x40000003: {11: False, 358: True},
    0xC00000B7: {221: False, 281: True},
    0x40000028: {11: False, 387: True},
}
NEW_LISTENER, NOTIFY = 8, 0x7FC00000
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
NOTICE, ANSWER = struct.Struct("=QIIIIQ6Q"), struct.Struct("=QqiI")
IS_64_BIT, AT_FDCWD, PAGE = 0x80000000, -100, 4096
MAX_ARGV = 2048  # bytes; with escapes it must still fit a log record


class Auditor:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.fail_closed = setup["fail_closed"]
        self.listener = install_filter()
        self.host: socket.socket | None = None

    def answer(self) -> None:
        """Deal with one waiting call."""
        notice = bytearray(NOTICE.size)
        try:
            fcntl.ioctl(self.listener, RECEIVE, notice)
        except OSError:  # the caller was killed meanwhile
            return
        cookie, pid, _, number, arch, _, *args = NOTICE.unpack(notice)
        error = self.judge(pid, arch, args if CALLS[arch][number] else [AT_FDCWD, *args])
        reply = ANSWER.pack(cookie, 0, -error, 0 if error else CONTINUE)
        try:  # noqa: SIM105
            fcntl.ioctl(self.listener, SEND, reply)
        except OSError:
            pass

    def judge(self, pid: int, arch: int, args: list[int]) -> int:
        """The error for the call to fail with, or 0 to let it go on."""
        try:
            record = describe(pid, 8 if arch & IS_64_BIT else 4, *args[:3])
        except (OSError, OverflowError, struct.error):  # it made itself unreadable, for one
            record = {"pid": pid}
        if is_absent(record.get("path", "")):
            return errno.ENOENT  # a search along PATH; refused here, so nothing ran unlogged
        return (
            0 if (self.tell(record) and "path" in record) or not self.fail_closed else errno.EPERM
        )

    def tell(self, record: dict[str, Any]) -> bool:
        try:
            self.host = self.host or wire.dial(wire.GATEWAY, {"op": "execs"})
            self.host.sendall(wire.message(record))
            return wire.read_exactly(self.host, 1) == b"y"
        except OSError:
            self.host = None
            return False


def install_filter() -> int:
    steps = []
    for arch, calls in CALLS.items():
        steps += [(LOAD, 0, 0, ARCH), (JUMP_IF_EQUAL, 0, 1 + 2 * len(calls), arch)]
        steps.append((LOAD, 0, 0, NUMBER))
        for number in calls:
            steps += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, NOTIFY)]
    steps.append((RETURN, 0, 0, ALLOW))
    return install(steps, NEW_LISTENER, "audit.commands needs Linux 5.5 or later")


def describe(pid: int, width: int, directory: int, path: int, argv: int) -> dict[str, Any]:
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:

        def text(address: int, limit: int) -> str:
            # A read that runs into an unmapped page returns what came before it.
            return os.pread(memory, limit, address).partition(b"\0")[0].decode(errors="replace")

        words: list[str] = []
        room = MAX_ARGV
        while argv and room > 0:
            pointer = os.pread(memory, width, argv + width * len(words))
            if not any(pointer):
                break
            words.append(text(int.from_bytes(pointer, "little"), room))
            room -= len(words[-1]) + 1
        program = text(path, PAGE)
    finally:
        os.close(memory)
    cwd = os.readlink(f"/proc/{pid}/cwd")
    descriptor = ctypes.c_int(directory).value
    if descriptor != AT_FDCWD and not program.startswith("/"):
        program = os.path.join(os.readlink(f"/proc/{pid}/fd/{descriptor}"), program).rstrip("/")
        program = f"fd:{program}"  # it may have no name any more
    return {"pid": pid, "path": program, "argv": words, "cwd": cwd, "cut": room <= 0}


def is_absent(path: str) -> bool:
    """Only for a path that means the same to us as to the caller."""
    if not path.startswith("/") or path.startswith(("/proc/", "/dev/")) or not path.isascii():
        return False
    try:
        os.lstat(path)
    except OSError as error:
        return error.errno == errno.ENOENT
    return False
