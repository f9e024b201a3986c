"""The runs that changed a checkout, each with a snapshot from before it and one from after.

A run's record is written before its command starts, and its launcher holds a lock beside it. A
record whose lock is free has lost its launcher, and whoever finds it closes it. Content is
committed before a record names it, and a record is replaced in one step.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sandbox import store
from sandbox.config.schema import WorkspaceRules
from sandbox.errors import SandboxError
from sandbox.spec import Workspace
from sandbox.text import listed, printable
from sandbox.workspace import access, nested
from sandbox.workspace.git.hostview import HostView
from sandbox.workspace.patterns import matches
from sandbox.workspace.survey import Survey
from sandbox.workspace.undo import snapshot, summary, uncovered
from sandbox.workspace.undo.heads import Marks
from sandbox.workspace.undo.ignores import Ignores
from sandbox.workspace.undo.objects import Change, Entry, Objects
from sandbox.workspace.undo.snapshot import Snapshot

KEPT_RUNS = 20
KEPT_BYTES = 2 << 30  # for old versions of files; the last run is kept whatever its size
# Pruning reads every listing, so it waits until there is this much to gain.
_SPARE_RUNS = 10
_SPARE_BYTES = 512 << 20


class Record(NamedTuple):
    before: Entry
    started: float
    gaps: dict[str, str]  # what `before` left out
    omit: list[str]
    rules: WorkspaceRules  # kept here, so that undo works whatever became of the configuration
    watched: list[str] = []  # noqa: RUF012 (never changed in place)
    safe: list[str] = []  # noqa: RUF012
    risks: dict[str, list[str]] | None = None  # of nested repositories, if they are to be checked
    uncovered: dict[str, int] = {}  # noqa: RUF012 (inode numbers)
    moved: dict[str, str] = {}  # noqa: RUF012 (where those went, and where they were)
    heads: Marks = {}  # noqa: RUF012 (at the start)
    undoes: int = 0  # for an undo, the number of the run that it took back
    after: Entry | None = None
    ended: float = 0
    interrupted: bool = False
    overlapped: bool = False
    number: int = 0  # given at the end


class History:
    """All methods but `locked` and `close_orphans` are for use inside `locked`."""

    def __init__(self, workspace: Workspace, view: HostView) -> None:
        self.workspace = workspace
        self.view = view
        self._dir = workspace.slot / "undo"
        self.objects = Objects(self._dir / "objects.db")

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with store.locked(self._dir / "lock"):
                try:
                    for file in self._open_files(live=False):
                        if notes := self.close(file, None, interrupted=True):
                            self._tell([f"an earlier run was cut off; {notes[0]}", *notes[1:]])
                    yield
                finally:
                    self.objects.close()
        except Exception as error:
            sqlite = sys.modules.get("sqlite3")  # not loaded unless something changed
            if not isinstance(error, (OSError, sqlite.DatabaseError) if sqlite else OSError):
                raise
            raise SandboxError(
                f"Cannot keep snapshots of {printable(self.workspace.root)}: {printable(error)}.",
                f"Check that the disk has room. If {self._dir} is damaged, delete it.",
            ) from None

    def close_orphans(self) -> None:
        if self._open_files(live=False):
            with self.locked():
                pass

    def take(
        self,
        omit: Collection[str],
        rules: WorkspaceRules,
        *,
        review: bool = False,
        include: Collection[str] = (),
    ) -> Snapshot:
        ignores = Ignores(self.workspace)

        def expendable(path: str) -> bool:
            unwanted = matches(path, rules.private) or ignores.cover(path)
            return unwanted and not self.view.tracked(path)

        scope = snapshot.Scope(set(omit), expendable, review and not self.running(), include)
        return snapshot.take(self.workspace.tree, self.objects, scope)

    def open(self, record: Record, holding: ExitStack) -> Path:
        """The run counts as alive until `holding` closes or this process ends."""
        file = self._dir / "open" / f"{os.urandom(6).hex()}.json"
        holding.enter_context(store.locked(file.with_suffix(".lock")))
        store.save(file, record._asdict())
        return file

    def close(self, file: Path, survey: Survey | None, *, interrupted: bool = False) -> list[str]:
        """Take the second snapshot and sum the run up. Without a change, it leaves no record."""
        if not self.workspace.tree.exists():
            raise SandboxError(
                f"{printable(self.workspace.tree)} was moved or deleted while a command ran there.",
                "Move it back to see, pull or undo what the command did.",
            )
        record = _load(file)
        remarks = self._let_in(record)
        if not record.after:
            record, lost = self._follow(record)
            remarks += lost
        if record.risks is not None:
            survey = survey or Survey(self.workspace, [".git", "HEAD", *record.safe])
            remarks += nested.disarm(self.workspace, survey, set(record.safe), record.risks)
        present = self.take(record.omit, record.rules).top
        after = record.after or present  # it is set if we were killed just below
        changes = summary.visible(self.objects.changes(record.before, after))
        counted = self.counted(changes)
        notes = summary.notes(self.workspace, counted)
        notes += summary.warnings(self.workspace, changes, record.rules, set(record.watched))
        if not notes and not (changes and record.undoes):
            file.unlink()
        else:
            last = self.find(None)
            record = record._replace(
                after=after,
                ended=time.time(),
                interrupted=interrupted,
                overlapped=bool(last and last.ended > record.started)
                or any(other != file for other in self._open_files(live=True)),
                number=last.number + 1 if last else 1,
                risks=None,
            )
            store.save(file, record._asdict())
            file.rename(store.make_dir(self._dir / "runs") / f"{record.number}.json")
        file.with_suffix(".lock").unlink(missing_ok=True)
        self._prune(present)
        return notes + remarks

    def is_cache(self, path: str) -> bool:
        cache = summary.cache(path)
        return bool(cache) and not self.view.tracked(cache)

    def counted(self, changes: Iterable[Change]) -> list[Change]:
        """Without the caches that running a test or a linter leaves."""
        return [change for change in changes if not self.is_cache(change.path)]

    def running(self) -> list[Record]:
        return sorted(map(_load, self._open_files(live=True)), key=lambda run: run.started)

    def numbers(self) -> list[int]:
        """Newest first."""
        return sorted((int(file.stem) for file in _records(self._dir / "runs")), reverse=True)

    def find(self, number: int | None) -> Record | None:
        """The last run, if no number is given."""
        for known in self.numbers():
            if number in (known, None):
                return _load(self._dir / "runs" / f"{known}.json")
        return None

    def _let_in(self, record: Record) -> list[str]:
        """No command of ours could so much as find a workspace that shuts its owner out."""
        tree = self.workspace.tree
        if record.before.mode & ~tree.lstat().st_mode & access.CHANGE:
            access.set_mode(None, tree, record.before.mode)
            return ["the run took away your access to the workspace; its mode was put back"]
        return []

    def _follow(self, record: Record) -> tuple[Record, list[str]]:
        """Keep the uncovered directories out of the snapshot, wherever they now are."""
        tree = self.workspace.tree
        displaced = uncovered.displaced(tree, record.uncovered)
        moved = uncovered.trace(tree, displaced)
        bare = [path for path in displaced if path in record.omit and os.path.lexists(tree / path)]
        note = f"reinstall {listed(bare)}: replaced during the run, and then open to the sandbox"
        return record._replace(omit=[*record.omit, *moved], moved=moved), [note] if bare else []

    def _tell(self, notes: list[str]) -> None:
        """Keep notes for `news`. Whoever closes a lost run may have no terminal."""
        store.save(self._dir / "news.json", {"notes": self.news() + notes})

    def news(self) -> list[str]:
        record = store.load(self._dir / "news.json")
        if record:
            (self._dir / "news.json").unlink()
        return list(record["notes"]) if record else []

    def new_gaps(self, gaps: Collection[str]) -> list[str]:
        """Those that the last call did not have."""
        record = store.load(self._dir / "gaps.json")
        known = set(record["paths"] if record else ())
        if known != set(gaps):
            store.save(self._dir / "gaps.json", {"paths": list(gaps)})
        return sorted(set(gaps) - known)

    def _open_files(self, *, live: bool) -> list[Path]:
        found = []
        for file in _records(self._dir / "open"):
            with store.locked(file.with_suffix(".lock"), shared=True, wait=False) as free:
                if free != live:
                    found.append(file)
        return found

    def _prune(self, present: Entry) -> None:
        numbers = self.numbers()
        swept = store.load(self._dir / "swept.json")
        size = self.objects.file.stat().st_size
        if not swept:
            store.save(self._dir / "swept.json", {"size": size})
        elif len(numbers) > KEPT_RUNS + _SPARE_RUNS or size > swept["size"] + _SPARE_BYTES:
            runs = [_load(self._dir / "runs" / f"{number}.json") for number in numbers[:KEPT_RUNS]]
            last = runs[:1]
            if any(run.undoes and run.interrupted for run in last):
                return  # finishing it needs the run that it takes back
            needed = [*map(_load, _records(self._dir / "open")), *last]
            kept = len(last) + self.objects.sweep(
                [present, *(top for run in needed for top in _tops(run))],
                [_tops(run) for run in runs[1:]],
                KEPT_BYTES,
            )
            for number in numbers[kept:]:
                (self._dir / "runs" / f"{number}.json").unlink()
            self.objects.commit()
            store.save(self._dir / "swept.json", {"size": self.objects.file.stat().st_size})


def _tops(record: Record) -> list[Entry]:
    return [record.before, record.after] if record.after else [record.before]


def _records(directory: Path) -> list[Path]:
    try:
        return [directory / name for name in os.listdir(directory) if name.endswith(".json")]
    except FileNotFoundError:
        return []


def _load(file: Path) -> Record:
    fields: dict[str, Any] | None = store.load(file)
    if fields is None:
        raise FileNotFoundError(f"{file} is gone")
    for name in ("before", "after"):
        fields[name] = fields[name] and Entry(*fields[name])
    fields["rules"] = WorkspaceRules(*fields["rules"])
    return Record(**fields)
