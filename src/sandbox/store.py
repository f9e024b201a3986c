"""Our own files on the host: versioned records, written whole or not at all, and locks."""

from __future__ import annotations

import fcntl
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

from sandbox.errors import SandboxError
from sandbox.spec import Dirs

VERSION = 1


def digest(data: str | bytes, size: int = 6) -> str:
    return blake2b(os.fsencode(data), digest_size=size).hexdigest()


def workspace_store(dirs: Dirs, root: Path) -> Path:
    """The state directory of a workspace. Its name is also valid in a container's name."""
    slug = re.sub(r"[^A-Za-z0-9]+", "-", root.name).strip("-")[:24] or "workspace"
    return dirs.state / "workspaces" / f"{slug}-{digest(str(root))}"


def make_dir(path: Path) -> Path:
    """Create the directory and any missing parent, each for its owner alone."""
    if not path.is_dir():
        make_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace the file in one step, mode 0600. `durable` also waits for the disk."""
    draft = make_dir(path.parent) / f".{path.name}.{os.urandom(4).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save(path: Path, record: Mapping[str, Any], *, durable: bool = False) -> None:
    write(path, json.dumps({"version": VERSION, **record}).encode(), durable=durable)


def load(path: Path) -> dict[str, Any] | None:
    """The record that `save` wrote, or None if there is none."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        version = record.pop("version")
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SandboxError(f"{path} is damaged.", "Restore it, or delete it.") from None
    if version != VERSION:
        raise SandboxError(
            f"{path} has format {version}, and this sandbox reads format {VERSION}.",
            "Upgrade sandbox.",
        )
    return record


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold a lock that ends with its process. Without `wait`, yields whether it was free."""
    make_dir(path.parent)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        yield take_lock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
    finally:
        os.close(descriptor)


def take_lock(descriptor: int, mode: int) -> bool:
    """Whether it was free."""
    try:
        fcntl.flock(descriptor, mode)
    except BlockingIOError:
        return False
    return True
