"""What process 1 takes from itself, and so from every command, where an engine would not.

In a user namespace of its own a command could leave our mounts behind, and the kernel would then
let it rename what they hold in place. Docker forbids such namespaces; Podman and Apple do not.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from . import processes

SECCOMP = {"x86_64": 317, "aarch64": 277}
PR_SET_NO_NEW_PRIVS, SET_MODE_FILTER = 38, 1
LOAD, AND, JUMP_IF_EQUAL, JUMP_IF_SET, RETURN = 0x20, 0x54, 0x15, 0x45, 0x06
NUMBER, ARCH, FIRST_ARGUMENT = 0, 4, 16
ALLOW, FAIL = 0x7FFF0000, 0x00050000
WITHOUT_X32, CLONE_NEWUSER, CLONE3 = 0xBFFFFFFF, 0x10000000, 435
# By the kernel's AUDIT_ARCH value: the numbers of `clone` and `unshare`.
CALLS = {
    0xC000003E: (56, 272),
    0x40000003: (120, 310),
    0xC00000B7: (220, 97),
    0x40000028: (120, 337),
}


def apply() -> None:
    # Stopping signals every process in sight, and only process 1 takes the rest with it.
    if os.getpid() != 1:
        raise SystemExit("The engine did not give the container a process namespace of its own.")
    if os.uname().machine not in SECCOMP:
        raise SystemExit("Containers must be x86-64 or ARM64.")
    processes.prctl(PR_SET_NO_NEW_PRIVS, 1)
    steps = [step for arch, calls in CALLS.items() for step in rules(arch, *calls)]
    steps.append((RETURN, 0, 0, FAIL | errno.ENOSYS))
    install(steps, 0, "Cannot install a seccomp filter (is the image emulated?)")


def install(steps: list[tuple[int, int, int, int]], flags: int, failure: str) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    call = SECCOMP[os.uname().machine]
    result: int = processes.libc.syscall(call, SET_MODE_FILTER, flags, program)
    if result < 0:
        raise SystemExit(f"{failure}: {os.strerror(ctypes.get_errno())}")
    return result


def rules(arch: int, clone: int, unshare: int) -> list[tuple[int, int, int, int]]:
    """Each step is an operation, how many steps to skip if true and if false, and an operand."""
    body = [
        (LOAD, 0, 0, NUMBER),
        (AND, 0, 0, WITHOUT_X32),
        (JUMP_IF_EQUAL, 0, 1, CLONE3),  # a filter cannot read its flags; libc then uses `clone`
        (RETURN, 0, 0, FAIL | errno.ENOSYS),
        (JUMP_IF_EQUAL, 1, 0, clone),
        (JUMP_IF_EQUAL, 0, 3, unshare),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (JUMP_IF_SET, 0, 1, CLONE_NEWUSER),
        (RETURN, 0, 0, FAIL | errno.EPERM),
        (RETURN, 0, 0, ALLOW),
    ]
    return [(LOAD, 0, 0, ARCH), (JUMP_IF_EQUAL, 0, len(body), arch), *body]
