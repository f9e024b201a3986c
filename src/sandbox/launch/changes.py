"""Snapshots round a command, and what the summary says of them."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from sandbox.launch.guards import check
from sandbox.text import listed
from sandbox.workspace import guards, nested
from sandbox.workspace.discover import command
from sandbox.workspace.git.hostview import HostView
from sandbox.workspace.patterns import below
from sandbox.workspace.undo import heads, snapshot, uncovered
from sandbox.workspace.undo.history import History, Record

if TYPE_CHECKING:
    from sandbox.launch.box import Box
    from sandbox.launch.prepare import Launch

_PATIENCE = 1.5  # seconds before we say what is taking so long


@contextmanager
def session(box: Box, notes: list[str]) -> Iterator[None]:
    with _recorded(box, notes):
        yield
        check(box.launch)


@contextmanager
def _recorded(box: Box, notes: list[str]) -> Iterator[None]:
    launch = box.launch
    workspace, found = launch.facts.workspace, launch.facts.guards
    guards.remember(workspace, found)
    tree = workspace.tree
    if not any(
        m.writable and (m.source == tree or below(tree, m.source)) for m in launch.plan.mounts
    ):
        yield
        return
    history = History(workspace, found.view or HostView(launch.facts.host, workspace))
    with ExitStack() as holding:
        with history.locked(), _explained(box, first=not history.objects.file.exists()):
            record = _begin(launch, history, holding)
            file = history.open(record, holding)
            for note in history.news():
                box.say(note)
            if gaps := history.new_gaps(record.gaps):
                named = listed([f"{path} ({record.gaps[path]})" for path in gaps])
                box.say(f"{command(workspace, 'undo')} will not cover {named}")
        try:
            yield
        finally:
            with history.locked():
                notes += history.close(file, found.survey)
            guards.save_caches(found)


def _begin(launch: Launch, history: History, holding: ExitStack) -> Record:
    workspace, found, rules = launch.facts.workspace, launch.facts.guards, launch.config.workspace
    root = workspace.root
    # Where the sandbox sees something else, it cannot touch what the tree holds.
    omit = guards.git_paths(workspace) | {
        path
        for mount in launch.plan.mounts
        if (path := below(root, mount.target)) and below(workspace.tree, mount.source) != path
    }
    safe = omit | {below(root, guard.path) for guard in launch.plan.guards} - {""}
    risks = (
        nested.risks(workspace, found.survey.last, safe)
        if found.survey and not workspace.isolated
        else None
    )
    before = history.take(omit, rules, review=True)
    large = [path for path, why in before.gaps.items() if why == snapshot.LARGE_IGNORED]
    private = omit.intersection(found.private)
    return Record(
        before=before.top,
        started=time.time(),
        gaps=before.gaps,
        omit=sorted(omit),
        rules=rules,
        watched=list(found.watched),
        safe=sorted(safe),
        risks=risks,
        uncovered=uncovered.hold(workspace.tree, [*private, *large], holding),
        heads=heads.marks(workspace),
    )


@contextmanager
def _explained(box: Box, *, first: bool) -> Iterator[None]:
    timer = threading.Timer(_PATIENCE, box.say, ["taking the first snapshot; later ones are quick"])
    if first and os.isatty(2):  # what a script captures must not depend on the machine's speed
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
