"""Apple's `container`, which runs each container in a VM of its own, as options of `run`."""

from __future__ import annotations

import os
from pathlib import Path

from sandbox.config.checks import size_in_bytes
from sandbox.errors import SandboxError
from sandbox.guest.wire import LINK_DIR
from sandbox.spec import INSIDE_FILES, Mount, Plan
from sandbox.text import printable

INSTEAD = "or use Podman or Docker."


def options(plan: Plan) -> list[str]:
    """It has no no-new-privileges and no seccomp filter: the guest sets both."""
    if plan.network == "host":
        raise SandboxError(
            "Apple's container cannot share the host's network.",
            "Use the mode `open`, or name the host's ports with --host-port.",
        )
    if plan.link != "stdio":
        raise SandboxError("Apple's container needs the stdio link.", "Set `link: auto`.")
    return [
        "--progress=none",
        "--scheme=https",  # it always tries to pull a missing image; never from a plain local port
        "--interactive",
        f"--mount=type=tmpfs,target={LINK_DIR},mode=1777",
        "--cap-drop=ALL",
        *limit_options(plan),
        *(["--network=none", "--no-dns"] if plan.network == "none" else []),
        "--kernel-arg=sysctl.net.ipv4.ip_unprivileged_port_start=0",
        *mount_options(plan),
    ]


def capacity() -> tuple[int, int]:
    """The bytes and CPUs that a VM can have and still leave the Mac some."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return memory * 3 // 4, max(1, (os.cpu_count() or 1) - 1)


def limit_options(plan: Plan) -> list[str]:
    """A VM always has a size. Its default, 1 GB, is not what no limit means."""
    memory, cpus = capacity()
    if "memory" in plan.limits:
        memory = min(memory, size_in_bytes(plan.limits["memory"]))
    wanted = float(plan.limits.get("cpus", cpus))
    if not wanted.is_integer():
        raise SandboxError(
            f"Apple's container cannot limit a sandbox to {wanted:g} CPUs.",
            "Set resources.cpus to a whole number.",
        )
    return [
        f"--memory={memory >> 20}M",
        f"--cpus={min(cpus, int(wanted))}",
        # All of the user's processes in the VM are this container's.
        *([f"--ulimit=nproc={plan.limits['pids']}"] if "pids" in plan.limits else []),
    ]


def mount_options(plan: Plan) -> list[str]:
    """Version 1.2 silently drops the mount of a directory when a file in it is mounted too."""
    by_target = {mount.target: mount for mount in plan.mounts}
    sources = {mount.source for mount in plan.mounts}
    ours = by_target.get(INSIDE_FILES)
    unwritten = {ours.source / file.name for file in plan.files} if ours else set()
    found = []
    for mount in plan.mounts:
        is_file = mount.source in unwritten or mount.source.is_file()
        if not is_file or mount.source.parent not in sources:
            found.append(mount_option(mount, is_file))
        elif not mount.writable and shows_already(by_target, mount):
            found.append(f"--read-only-path={mount.target}")
        else:
            raise SandboxError(
                f"Apple's container cannot mount both {printable(mount.source)} and its directory.",
                f"Mount only one of them, {INSTEAD}",
            )
    return found


def shows_already(by_target: dict[Path, Mount], mount: Mount) -> bool:
    """Whether the target would be the same file without this mount."""
    for parent in mount.target.parents:
        if outer := by_target.get(parent):
            return outer.source / mount.target.relative_to(parent) == mount.source
    return False


def mount_option(mount: Mount, is_file: bool) -> str:
    """Neither form has an escape, and only the first takes a file. It sorts them by depth."""
    paths = set(f"{mount.source}{mount.target}")
    if ":" not in paths:
        return f"--volume={mount.source}:{mount.target}{'' if mount.writable else ':ro'}"
    if paths.isdisjoint(",=") and not is_file:
        access = "" if mount.writable else ",readonly"
        return f"--mount=type=bind,source={mount.source},target={mount.target}{access}"
    raise SandboxError(
        f"Apple's container cannot mount {printable(mount.source)} at {printable(mount.target)}: "
        "it takes a colon only in the path of a directory, with no comma or equals sign.",
        f"Rename it, {INSTEAD}",
    )
