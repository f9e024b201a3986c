"""Which sandboxes are running: a directory for each, which its keeper holds locked.

A lock ends with its process, so a crash can leave a stale directory but never a wrong answer.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sandbox import nofollow, store
from sandbox.errors import SandboxError
from sandbox.spec import Dirs, Run


class Record(NamedTuple):
    run: Run
    name: str  # the container's
    root: Path
    slot: Path
    isolated: str | None
    agent: str
    network: str
    kept: bool  # by `up`, for later commands
    pid: int  # the keeper's
    started: float
    fingerprint: str


def save(record: Record) -> None:
    fields = {key: str(x) if isinstance(x, Path) else x for key, x in record._asdict().items()}
    fields["run"] = {"token": record.run.token, "port": record.run.port}
    store.save(record.run.dir / "record.json", fields)


def load(directory: Path) -> Record | None:
    fields = store.load(directory / "record.json")
    if not fields:
        return None
    fields["run"] = Run(directory.name, directory, **fields["run"])
    fields |= {key: Path(fields[key]) for key in ("root", "slot")}
    return Record(**fields)


def directories(dirs: Dirs) -> list[Path]:
    with suppress(FileNotFoundError):
        return list((dirs.state / "run").iterdir())
    return []


def running(dirs: Dirs) -> list[Record]:
    """Oldest first."""
    records = (load(path) for path in directories(dirs) if is_running(path))
    return sorted(filter(None, records), key=lambda record: record.started)


def with_keeper(dirs: Dirs) -> list[Record]:
    """Those that run, and those that have ended while their container is not yet gone."""
    return [record for path in directories(dirs) if has_keeper(path) and (record := load(path))]


def mounting(dirs: Dirs) -> Iterator[Record]:
    """Those that run, and those that were called off while the engine is still starting them."""
    return (record for record in with_keeper(dirs) if not (record.run.dir / "vacated").exists())


def mark_vacated(run: Run) -> None:
    with suppress(OSError):
        (run.dir / "vacated").touch()


def is_running(directory: Path) -> bool:
    ended, record = directory / "ended.json", directory / "record.json"
    return has_keeper(directory) and not ended.exists() and record.exists()


def remove(directory: Path) -> None:
    """The record goes first, or the run would seem to be back once its marks had gone."""
    (directory / "record.json").unlink(missing_ok=True)
    nofollow.remove(directory.parent, directory.name)


def has_keeper(directory: Path) -> bool:
    with suppress(FileNotFoundError), hold(directory, fcntl.LOCK_SH | fcntl.LOCK_NB) as free:
        return not free
    return False


def abandoned(dirs: Dirs) -> Iterator[Path]:
    """Directories whose keeper was killed. A new one is not locked yet, so it gets a minute."""
    for path in directories(dirs):
        with suppress(FileNotFoundError):
            settled = (path / "record.json").exists() or time.time() - path.stat().st_mtime > 60
            if settled and not has_keeper(path):
                yield path


@contextmanager
def hold(directory: Path, mode: int) -> Iterator[int | None]:
    """Lock a directory itself, so that asking creates nothing.

    Yields the descriptor that holds the lock, or None if it was taken.
    """
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor if store.take_lock(descriptor, mode) else None
    finally:
        os.close(descriptor)


def clients(run: Run) -> Path:
    """Each client holds a shared lock on this, and touches it on leaving."""
    return run.dir / "clients"


def mark_ended(run: Run, why: SandboxError | None) -> None:
    with suppress(OSError):  # on a full disk, clients wait for the keeper's exit instead
        store.save(run.dir / "ended.json", {"why": why and why.args})


def why_ended(run: Run) -> SandboxError | None:
    why = (store.load(run.dir / "ended.json") or {}).get("why")
    return SandboxError(*why) if why else None
