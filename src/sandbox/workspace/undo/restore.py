"""Taking a run back.

Three snapshots decide each path: before the run, after it, and now. A path goes back only if it
is still as the run left it, and nothing is deleted unless the snapshot of now holds it.
"""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import groupby
from typing import NamedTuple

from sandbox.text import printable
from sandbox.workspace import access
from sandbox.workspace.patterns import lineage, parent, under
from sandbox.workspace.undo import heads
from sandbox.workspace.undo.history import History, Record
from sandbox.workspace.undo.objects import Change, Entry, Objects, alike, is_dir
from sandbox.workspace.undo.snapshot import Snapshot
from sandbox.workspace.undo.summary import repository

_DRAFT = ".sandbox-undo-draft"  # one name, so that a second attempt clears up after the first
_ASIDE = "not-undone"
SPARED = "changed since the run"


class Undo(NamedTuple):
    run: Record
    present: Snapshot
    steps: list[Change]  # from now to before
    left: dict[str, str]  # paths that stay as they are, and why
    resuming: bool
    heads: heads.Marks  # where the sandbox's git goes back to


def plan(history: History, run: Record, *, resuming: bool = False) -> Undo:
    """`resuming` says that an attempt was cut short, perhaps between two halves of a step."""
    objects = history.objects
    back = [c for c in objects.changes(run.after, run.before) if not under(c.path, run.moved)]
    covered = {step for c in back for step in lineage(parent(c.path))}
    covered.update(c.path for c in back if c.old and is_dir(c.old) and not c.old.gap)
    present = history.take(run.omit, run.rules, include=covered)
    since = {change.path: change.new for change in objects.changes(run.after, present.top)}
    since = {path: now for path, now in since.items() if not path.endswith(_DRAFT)}
    occupied = {step for path, now in since.items() if now for step in lineage(parent(path))}
    goals = {change.path: change.new for change in back} if resuming else {}
    half_done = {
        path
        for path, now in since.items()
        if path in goals and (now in (None, goals[path]) or (is_dir(now) and is_dir(goals[path])))
    }
    # Half of a repository is worth nothing. `git status` alone rewrites the index.
    busy = {repository(path) for path in since.keys() - half_done if not path.endswith("/index")}

    steps, left = [], {}
    final = dict(since)  # how each path that differs from the end of the run will be
    for path, after, before in back:
        now = since.get(path, after)
        if alike(now, before):
            continue
        homeless = before and parent(path) in final and not is_dir(final[parent(path)])
        if before and before.gap and not (is_dir(before) and is_dir(now)):
            left[path] = f"not in the snapshot: {before.gap}"
        elif now and now.gap and not before:
            left[path] = f"no copy could be kept: {now.gap}"
        elif (whole := repository(path)) and whole in busy:
            left[whole] = SPARED
        elif (path in since and path not in half_done) or homeless:
            if not (is_dir(now) and is_dir(before)):
                left[path] = SPARED
        elif is_dir(now) and not is_dir(before) and path in occupied:
            if before:
                left[path] = "holds files changed since the run"
        else:
            steps.append(Change(path, now, before))
            now = before
        final[path] = now
    staying = [path for path in left if final.get(path)]
    for path, origin in run.moved.items():
        left.pop(origin, None)
        if os.path.lexists(history.workspace.tree / path):
            left[path] = f"no snapshot holds it; move it back to {printable(origin)} yourself"
            staying.append(path)
    # A directory that keeps a file stays itself.
    kept = {step for path in staying for step in lineage(parent(path))}
    steps = [step for step in steps if step.new or step.path not in kept]
    left = {
        path: why
        for path, why in left.items()
        if not under(parent(path), left) and not history.is_cache(path)
    }
    # Commits stay if later work may rest on them, or if a second undo could not find them again.
    latest = resuming or [run.number] == history.numbers()[:1]
    known = heads.marks(history.workspace) if latest else {}
    marks = {key: mark for key, mark in run.heads.items() if key in known}
    return Undo(run, present, steps, left, resuming, marks)


def apply(history: History, undo: Undo) -> dict[str, str]:
    """Carry it out, as a run of its own. Returns the paths that need a word, with that word."""
    run, present = undo.run, undo.present
    record = Record(present.top, time.time(), present.gaps, run.omit, run.rules)
    record = record._replace(heads=heads.marks(history.workspace), undoes=run.number)
    remarks: dict[str, str] = {}

    def each(steps: Iterable[Change], act: Callable[[int, str, Change], str | None]) -> None:
        for directory, group in groupby(steps, lambda step: parent(step.path)):
            with ExitStack() as stack:
                here = None
                for step in group:
                    try:
                        if here is None:
                            here = stack.enter_context(access.reached(tree, directory))
                        if remark := act(here, step.path.rpartition("/")[2], step):
                            remarks[step.path] = remark
                    except OSError as error:
                        remarks[step.path] = f"failed: {error.strerror or error}"

    tree = history.workspace.tree
    steps = [step for step in undo.steps if step.path]
    with ExitStack() as holding:
        file = history.open(record, holding)
        each((step for step in reversed(steps) if step.old), _clear)
        each(
            (step for step in steps if step.new and not failed(remarks.get(step.path, ""))),
            lambda here, name, step: _create(here, name, step, history.objects),
        )
        if undo.steps and not undo.steps[0].path:
            access.set_mode(None, tree, run.before.mode)
        unfinished = any(map(failed, remarks.values()))
        if not unfinished:
            heads.rewind(history.workspace, undo.heads)
        history.close(file, None, interrupted=unfinished)
    return remarks


def failed(remark: str) -> bool:
    return remark.startswith("failed")


def _clear(here: int, name: str, step: Change) -> str | None:
    """Remove what is there, unless a rename can replace it in one step."""
    _, now, before = step
    if not now or (is_dir(now) and is_dir(before)):
        return None
    if not now.gap and not is_dir(now):
        if not before or is_dir(before):
            os.unlink(name, dir_fd=here)
        return None
    if not now.gap:
        try:
            with access.entered(here, name, access.CHANGE) as inside:
                _drop_draft(inside)
            os.rmdir(name, dir_fd=here)
            return None
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            if not before:
                return "kept: it holds something that no snapshot has"
    return f"what was there is now {access.set_aside(here, name, _ASIDE)}: no copy could be kept"


def _create(here: int, name: str, step: Change, objects: Objects) -> None:
    entry: Entry | None = step.new
    assert entry
    if is_dir(entry):
        if not is_dir(step.old):
            os.mkdir(name, 0o700, dir_fd=here)
        access.set_mode(here, name, entry.mode)
        return
    _drop_draft(here)
    try:
        if stat.S_ISLNK(entry.mode):
            os.symlink(objects.get(entry.key), _DRAFT, dir_fd=here)
        elif stat.S_ISFIFO(entry.mode):
            os.mkfifo(_DRAFT, dir_fd=here)
            access.set_mode(here, _DRAFT, entry.mode)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(_DRAFT, flags, 0o600, dir_fd=here), "wb") as file:
                file.write(objects.get(entry.key))
                file.flush()
                os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
        os.rename(_DRAFT, name, src_dir_fd=here, dst_dir_fd=here)
    except BaseException:
        _drop_draft(here)
        raise


def _drop_draft(directory: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_DRAFT, dir_fd=directory)
