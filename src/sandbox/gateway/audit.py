"""The audit log: a directory of JSON lines for each run, which no sandbox can reach.

File 0 is never rotated. It takes every record until it is half full, and after that only those
that a flood must not push out: starts, exits and the first record of each kind. The rest go to
files 1, 2, 3 and so on, of which the last two are kept. Files are only appended to or deleted.
"""

from __future__ import annotations

import json
import os
import re
import time
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sandbox import nofollow, store
from sandbox.errors import SandboxError
from sandbox.spec import Workspace

FILE_BYTES = 8 << 20
RECORD_BYTES = 16 << 10
KEPT_RUNS = 100

Record = dict[str, Any]


def directory(workspace: Workspace, run: str = "") -> Path:
    return workspace.store / "logs" / run


def runs(workspace: Workspace) -> list[Path]:
    """The logs of a workspace, the last one written to last."""
    found = []
    for run in directory(workspace).glob("*"):
        with suppress(FileNotFoundError):
            found.append((max(path.stat().st_mtime_ns for path in [run, *_files(run)]), run))
    return [run for _, run in sorted(found)]


def append(run: Path, event: str, /, **fields: object) -> None:
    """Add a record that is never rotated away. Only for what the host itself sets off."""
    _append(store.make_dir(run) / "0.jsonl", _line(event, fields))


class AuditLog:
    """The log as the keeper's threads share it. Its size is bounded, whatever they write."""

    def __init__(self, run: Path, file_bytes: int = FILE_BYTES) -> None:
        self._run = store.make_dir(run)
        self._file_bytes = file_bytes
        self._lock = allocate_lock()
        self._kinds: set[int] = set()
        self._kept = 0  # bytes in file 0
        self._number = 1
        self._size = 0  # bytes in the file of that number

    def write(self, event: str, /, **fields: object) -> None:
        """Add a record. Raises OSError if it cannot be stored. Never pass a secret."""
        line = _line(event, fields)
        kind = hash((event, *(str(fields.get(key)) for key in ("host", "port", "verdict"))))
        with self._lock:
            room = self._file_bytes // 2 if kind in self._kinds else self._file_bytes
            if self._kept + len(line) <= room:
                self._kinds.add(kind)
                self._kept += len(line)
                _append(self._run / "0.jsonl", line)
                return
            if self._size + len(line) > self._file_bytes:
                self._rotate()
            self._size += len(line)
            _append(self._run / f"{self._number}.jsonl", line)

    def _rotate(self) -> None:
        self._number += 1
        self._size = 0
        if self._number > 2:
            (self._run / f"{self._number - 2}.jsonl").unlink(missing_ok=True)
            notice = _line("rotated", {"files_deleted": self._number - 2})
            _append(self._run / f"{self._number}.jsonl", notice)


@contextmanager
def opened(workspace: Workspace, run: str) -> Iterator[AuditLog]:
    """A running sandbox's log, safe from `prune` meanwhile."""
    path = directory(workspace, run)
    with store.locked(path / "lock"):
        yield AuditLog(path)


def prune(workspace: Workspace) -> None:
    """Delete the logs of all but the latest runs."""
    for run in runs(workspace)[:-KEPT_RUNS]:
        with store.locked(run / "lock", wait=False) as free:
            if free:
                nofollow.remove(run.parent, run.name)


class Reader:
    """Reads a run's log, each record once, while it is being written."""

    def __init__(self, run: Path, *, from_now: bool = False) -> None:
        self._run = run
        self._offsets: dict[Path, int] = {}
        for path in _files(run) if from_now else ():
            with suppress(FileNotFoundError):
                self._offsets[path] = path.stat().st_size

    def read(self, pattern: bytes = b"") -> list[Record]:
        """The new records in order of time. `pattern` spares parsing the other lines."""
        records: list[Record] = []
        wanted = re.compile(pattern).search
        for path in _files(self._run):
            with suppress(FileNotFoundError), path.open("rb") as file:
                file.seek(self._offsets.setdefault(path, 0))
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._offsets[path] += len(line)
                    if wanted(line):
                        records += _parse(line, path)
        return sorted(records, key=lambda record: record["time"])


def _files(run: Path) -> list[Path]:
    try:
        return [run / name for name in os.listdir(run) if name.endswith(".jsonl")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _parse(line: bytes, path: Path) -> list[Record]:
    try:
        record = json.loads(line)
        version = record["version"]
    except (ValueError, KeyError, TypeError):
        return []  # a full disk or a crash cut it short
    if version != store.VERSION:
        raise SandboxError(f"{path} has format {version!r}, which is unknown.", "Upgrade sandbox.")
    return [record | {"run": path.parent.name}]


def _line(event: str, fields: dict[str, object]) -> bytes:
    seconds, micros = divmod(time.time_ns() // 1000, 1_000_000)
    now = time.strftime(f"%Y-%m-%dT%H:%M:%S.{micros:06}Z", time.gmtime(seconds))
    head = {"version": store.VERSION, "time": now, "event": event}
    line = json.dumps(head | fields | head)
    if len(line) > RECORD_BYTES:
        short = {k: v if len(json.dumps(v)) < 512 else str(v)[:128] for k, v in fields.items()}
        line = json.dumps(head | dict(list(short.items())[:16]) | head | {"truncated": True})
    return f"{line}\n".encode()


def _append(path: Path, line: bytes) -> None:
    # One write in append mode, so lines from several processes never mix.
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        if os.write(descriptor, line) < len(line):
            raise OSError(f"no room to write {path}")
    finally:
        os.close(descriptor)
