"""Mount points inside other mounts.

Left to the engine they would belong to a subordinate id and stay in the user's checkout. So we
make them, and remove those outside our own state when the last sandbox that needs them ends.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow, store
from sandbox.errors import SandboxError
from sandbox.launch import registry
from sandbox.sources import within
from sandbox.spec import Dirs, Mount, Plan, Workspace
from sandbox.text import printable


def nested(plan: Plan) -> Iterator[tuple[Path, tuple[str, ...], Mount]]:
    """For each mount in another: the outer one's source, and the names that lead from it."""
    outer: list[Mount] = []
    for mount in plan.mounts:
        while outer and not within(mount.target, outer[-1].target):
            outer.pop()
        if outer:
            yield outer[-1].source, mount.target.parts[len(outer[-1].target.parts) :], mount
        outer.append(mount)


def create(plan: Plan, workspace: Workspace, dirs: Dirs) -> None:
    """The caller's run must be registered first, so that nobody removes what it relies on."""
    with store.locked(workspace.store / "mountpoints.lock"):
        for root, names, mount in nested(plan):
            for depth in range(1, len(names) + 1):
                below = Path(*names[:depth])
                # Noted first, so that it is removed even if we are killed straight after.
                if not os.path.lexists(root / below) and not within(root, dirs.state):
                    known = (store.load(ledger(workspace)) or {}).get("made", [])
                    store.save(ledger(workspace), {"made": [*known, [str(root), str(below)]]})
                try:
                    make(root, below, is_dir=depth < len(names) or mount.source.is_dir())
                except OSError as error:
                    raise SandboxError(
                        f"Cannot mount at {printable(mount.target)}: "
                        f"{printable(root / below)}: {error.strerror}.",
                        "Move that path out of the way, or drop the mount.",
                    ) from None


def make(root: Path, below: Path, *, is_dir: bool) -> None:
    with nofollow.directory(root, below.parent) as parent:
        try:
            if is_dir:
                os.mkdir(below.name, dir_fd=parent)
            else:
                os.close(os.open(below.name, os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent))
        except FileExistsError:
            mode = os.lstat(below.name, dir_fd=parent).st_mode
            if stat.S_ISLNK(mode) or stat.S_ISDIR(mode) != is_dir:
                raise OSError(0, f"it is not a plain {'directory' if is_dir else 'file'}") from None


def release(workspace: Workspace, dirs: Dirs) -> None:
    """Removing a mount point also undoes the mount, hence the wait for the last sandbox."""
    if not ledger(workspace).exists():
        return
    with store.locked(workspace.store / "mountpoints.lock"):
        if any(record.root == workspace.root for record in registry.mounting(dirs)):
            return
        for root, name in reversed((store.load(ledger(workspace)) or {}).get("made", [])):
            below = Path(name)
            # Anything that the user has since put there stays.
            with suppress(OSError), nofollow.directory(Path(root), below.parent) as parent:
                found = os.lstat(below.name, dir_fd=parent)
                if stat.S_ISDIR(found.st_mode):
                    os.rmdir(below.name, dir_fd=parent)
                elif stat.S_ISREG(found.st_mode) and not found.st_size:
                    os.unlink(below.name, dir_fd=parent)
        ledger(workspace).unlink(missing_ok=True)


def ledger(workspace: Workspace) -> Path:
    return workspace.store / "mountpoints.json"
