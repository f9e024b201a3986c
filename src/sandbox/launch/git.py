"""Git before and after a command. While neither side has moved, this costs a few stats."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sandbox import store
from sandbox.errors import SandboxError
from sandbox.launch import registry
from sandbox.spec import Workspace
from sandbox.workspace.discover import PLAIN, command
from sandbox.workspace.git import gitfacts, gitnested, gitstamps, gitwork
from sandbox.workspace.git.gitfacts import Checkout
from sandbox.workspace.guards import git_paths
from sandbox.workspace.patterns import below, under

if TYPE_CHECKING:
    from sandbox.launch.box import Box
    from sandbox.launch.prepare import Launch
    from sandbox.launch.settings import Scope

Entries = dict[str, dict[str, Any]]


def prepare(launch: Launch) -> None:
    """Before a container starts. The guest fills the private git directories."""
    facts, workspace = launch.facts, launch.facts.workspace
    if not workspace.repo and not (workspace.slot / PLAIN).exists():
        store.save(workspace.slot / PLAIN, {})
    if workspace.isolated and not workspace.tree.exists():
        from sandbox.workspace.git import isolate

        omitted = {*(place.path for place in facts.guards.hidden), *facts.guards.private}
        with gitwork.locked(workspace):
            if not workspace.tree.exists():
                isolate.create(workspace, facts.git.checkouts, lambda path: under(path, omitted))
    for checkout in _private(launch):
        store.make_dir(checkout.private(workspace))
        store.make_dir(checkout.keep(workspace))


@contextmanager
def session(box: Box, notes: list[str]) -> Iterator[None]:
    launch, workspace = box.launch, box.launch.facts.workspace
    gitfacts.remember(workspace, launch.facts.git)
    note_nested(launch, starting=True)
    checkouts = _private(launch)
    if not checkouts:
        yield
        return
    with gitwork.locked(workspace):
        before = gitwork.load(workspace)
        if behind := [c for c in checkouts if not _in_step(launch, c, before.get(c.key, {}))]:
            from sandbox.launch import git_link

            # A broken private directory must not bar the way to the shell that could mend it.
            for problem in git_link.sync(box, behind, before):
                box.say(f"{problem}\n  {git_link.remedy(workspace)}")
        if workspace.isolated:  # no stamp can tell that its files have changed
            gitwork.save(workspace, {key: {**e, "open": True} for key, e in before.items()})
    try:
        yield
    finally:
        notes += _summary(box, checkouts, before)


def note_nested(launch: Launch, *, starting: bool) -> None:
    facts, workspace = launch.facts, launch.facts.workspace
    if workspace.isolated or not facts.guards.survey or not (starting or workspace.slot.exists()):
        return
    with gitwork.locked(workspace):
        others = registry.running(facts.host.dirs)
        running = starting or any(record.slot == workspace.slot for record in others)
        unseen = {*git_paths(workspace), *facts.guards.private}
        survey = facts.guards.survey
        finds = survey.last if starting else survey.look(unseen.__contains__)
        gitnested.note(workspace, finds, running=running)


def waiting(workspace: Workspace) -> str:
    """What waits for `pull`, as of the last time that the sandbox was asked."""
    entries = gitwork.load(workspace).values()
    known = gitwork.describe(map(gitwork.unpulled, entries))
    if all(not e.get("open") and gitstamps.hold(e.get("private", {})) for e in entries):
        return known
    return f"{known}, perhaps more" if known else "perhaps some"


def unpulled(scope: Scope) -> str:
    """Like `waiting`, but it asks the sandbox unless the answer is surely nothing."""
    workspace = scope.workspace
    sure = not waiting(workspace) and not (workspace.isolated and workspace.tree.exists())
    if sure or not workspace.repo:
        return waiting(workspace)
    from sandbox.launch import git_link

    with git_link.in_step(scope) as (_, entries):
        return gitwork.describe(map(gitwork.unpulled, entries.values()))


def frozen(launch: Launch, checkout: Checkout) -> list[str]:
    """The paths in a checkout that are read-only inside, or show something else than the tree."""
    facts = launch.facts
    top, tree = facts.workspace.root / checkout.path, facts.workspace.tree / checkout.path
    modules = {below(top, facts.workspace.root / each.path) for each in facts.git.checkouts}
    modules |= {below(top, path) for path in facts.git.unfilled}
    paths = [
        path
        for mount in launch.plan.mounts
        if (path := below(top, mount.target))
        and (
            mount.source != tree / path or not (mount.writable or launch.config.workspace.read_only)
        )
    ]
    if facts.workspace.isolated:  # its copy lacks these, which must not pass for a deletion
        hidden = (below(top, facts.workspace.root / place.path) for place in facts.guards.hidden)
        paths += (path for path in hidden if path and not os.path.lexists(tree / path))
    return [path for path in paths if ".git" not in path.split("/") and not under(path, modules)]


def wanted(launch: Launch, checkout: Checkout) -> str:
    """Stands for the part of the host's state that no stamp covers."""
    return store.digest(repr((checkout, frozen(launch, checkout))), 16)


def _private(launch: Launch) -> tuple[Checkout, ...]:
    return launch.facts.git.checkouts if launch.config.git == "private" else ()


def _in_step(launch: Launch, checkout: Checkout, entry: dict[str, Any]) -> bool:
    return (
        entry.get("wanted") == wanted(launch, checkout)
        and gitstamps.hold(entry.get("host"))
        and gitstamps.hold(entry.get("private"))
    )


def _summary(box: Box, checkouts: tuple[Checkout, ...], before: Entries) -> list[str]:
    workspace = box.launch.facts.workspace
    notes = []
    if not workspace.slot.exists():  # removed while the command ran
        return []
    with gitwork.locked(workspace):
        entries = gitwork.load(workspace)
        moved = [
            each
            for each in checkouts
            if workspace.isolated or not gitstamps.hold(entries.get(each.key, {}).get("private"))
        ]
        if moved:
            from sandbox.launch import git_link

            try:
                notes += git_link.survey(box, moved, entries, before)
            except SandboxError:  # the sandbox was stopped, and the stamps will tell the next one
                return []
    works = [gitwork.unpulled(entry) for entry in entries.values()]
    pull = command(workspace, "pull")
    if what := gitwork.describe(work._replace(dirty=0) for work in works):
        notes.append(f"{what} waiting: {pull}")
    elif moved and any(work.switched for work in works):
        notes.append(f"the sandbox ended on another branch or commit than yours: {pull}")
    if dirty := gitwork.describe(gitwork.Work(dirty=work.dirty) for work in works):
        notes.append(f"{dirty} in {workspace.isolated}; `pull` brings only commits")
    return notes
