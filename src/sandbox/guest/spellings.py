"""Finds out, before any command runs, whether a guard can be got round by another spelling.

A mount covers one directory entry. A file system that ignores case, seen through a VM's file
sharing, may give `.GIT` an entry of its own, with nothing over it. Only here can that be seen.
"""

from __future__ import annotations

import os


def check(root: str, guards: list[str]) -> None:
    for path in guards:
        below = path[len(root) + 1 :].swapcase()
        twin = f"{root}/{below}"
        if (
            os.path.exists(twin)
            and mount_of(twin) != mount_of(path)
            and below.partition("/")[0] not in os.listdir(root)  # not a file of its own
        ):
            raise SystemExit(
                f"This disk ignores case, so {path} would be unguarded as {below}. Keep the "
                "project on a case-sensitive volume, or use --isolated NAME."
            )


def mount_of(path: str) -> str:
    descriptor = os.open(path, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{descriptor}") as info:
            return next(line for line in info if line.startswith("mnt_id"))
    finally:
        os.close(descriptor)
