"""Our own hold on the host's objects, so that its `git gc` cannot take what a sandbox builds on."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow, store
from sandbox.errors import SandboxError
from sandbox.spec import Workspace
from sandbox.text import printable
from sandbox.workspace.git.gitfacts import Checkout

_DIRECTORY = re.compile(r"[0-9a-f]{2}|pack")
_FILE = re.compile(r"[0-9a-f]{38,62}|pack-[0-9a-f]+\.(pack|idx|promisor)")


def top_up(workspace: Workspace, checkout: Checkout) -> None:
    """Call it before a sandbox can build on them: afterwards, nobody may be left to."""
    keep = checkout.keep(workspace)
    kept = _objects(keep)
    for borrowed in checkout.objects:
        missing = sorted(_objects(borrowed.source) - kept, reverse=True)  # a pack, then its index
        for directory in {name.partition("/")[0] for name in missing}:
            store.make_dir(keep / directory)
        for name in missing:
            try:
                _hold(borrowed.source, name, keep)
            except FileNotFoundError:  # just repacked
                pass
            except OSError as error:
                raise SandboxError(
                    f"Cannot keep a copy of {printable(borrowed.source)}/{name}: {error.strerror}.",
                    f"Check that you can read it and that {printable(workspace.store)} has room, "
                    "or set `git: readonly`.",
                ) from None


def _hold(source: Path, name: str, keep: Path) -> None:
    try:
        os.link(f"{source}/{name}", f"{keep}/{name}", follow_symlinks=False)
    except FileExistsError:
        pass
    except OSError:  # another file system. Git too waits for the disk only with packs.
        place(source, name, keep / name, durable=name.startswith("pack/"))


def trim(workspace: Workspace, checkout: Checkout) -> bool:
    """Let go of what the host has dropped or repacked. Only for a sandbox with no work at all."""
    keep = checkout.keep(workspace)
    stale = _objects(keep).difference(*(_objects(each.source) for each in checkout.objects))
    for name in sorted(stale):
        os.unlink(keep / name)
    return bool(stale)


def place(root: Path, name: str, target: Path, *, durable: bool = True) -> None:
    """Copy an object file, which appears whole or not at all."""
    import shutil

    draft = target.with_name(f"tmp_{os.urandom(4).hex()}")  # `git gc` clears such leftovers
    with nofollow.directory(root, os.path.dirname(name)) as parent:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(os.path.basename(name), flags, dir_fd=parent)
    try:
        with open(descriptor, "rb") as source, open(draft, "xb") as file:
            shutil.copyfileobj(source, file)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.chmod(0o444)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _objects(root: Path) -> set[str]:
    found: set[str] = set()
    for directory in filter(_DIRECTORY.fullmatch, os.listdir(root) if root.is_dir() else ()):
        with suppress(OSError), nofollow.directory(root, directory) as descriptor:
            found.update(f"{directory}/{n}" for n in os.listdir(descriptor) if _FILE.fullmatch(n))
    return found
