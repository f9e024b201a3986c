"""Stopping sandboxes, and listing and deleting what is stored for them."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow, store
from sandbox.config.schema import Config
from sandbox.engine import calls
from sandbox.engine.detect import detect
from sandbox.engine.labels import labels
from sandbox.errors import SandboxError
from sandbox.gateway import stored as stored_rules
from sandbox.launch import host as machine
from sandbox.launch import mountpoints, registry, schedules, settings
from sandbox.launch.options import Options
from sandbox.spec import Dirs, Host, Workspace
from sandbox.text import printable
from sandbox.workspace.discover import command

STOP_WAIT = 10.0  # seconds for keepers to end their own containers


def stop(host: Host, config: Config, workspace: Workspace | None) -> int:
    """End a workspace's sandboxes, or with None all of them. Returns how many there were."""
    records = [
        record
        for record in registry.with_keeper(host.dirs)
        if not workspace
        or (record.root == workspace.root and workspace.isolated in (None, record.isolated))
    ]
    running = sum(registry.is_running(record.run.dir) for record in records)
    end(records)
    with suppress(SandboxError):  # with no engine there is nothing left to remove
        engine = detect(host, config)
        for name in calls.labelled(engine, labels(host.dirs, workspace)):
            calls.remove(engine, name)
    if workspace:
        mountpoints.release(workspace, host.dirs)
    return running


def stop_schedules(host: Host, workspace: Workspace | None) -> int:
    """A schedule belongs to the workspace, so stopping one isolated checkout leaves it."""
    if workspace:
        return int(not workspace.isolated and schedules.stop(workspace.store))
    return sum(map(schedules.stop, host.dirs.state.glob("workspaces/*")))


def end(records: list[registry.Record]) -> None:
    deadline = time.monotonic() + STOP_WAIT
    untold = {record.run.dir for record in records}
    while (alive := [r.run.dir for r in records if registry.has_keeper(r.run.dir)]) and (
        time.monotonic() < deadline
    ):
        for directory in untold.intersection(alive):
            record = registry.load(directory)
            if record and record.pid:  # a keeper that has only just been forked has none yet
                with suppress(ProcessLookupError):
                    os.kill(record.pid, signal.SIGTERM)
                untold.remove(directory)
        time.sleep(0.005)


def stored(dirs: Dirs) -> Iterator[Workspace]:
    """Each checkout that we keep state for."""
    for path in sorted(dirs.state.glob("workspaces/*/workspace.json")):
        root = Path((store.load(path) or {})["root"])
        names = sorted(slot.name for slot in path.parent.glob("isolated/*/"))
        for name in (None, *names):
            workspace = Workspace(root, root, None, path.parent, name)
            if workspace.slot.is_dir():
                yield workspace


def is_scheduled(workspace: Workspace) -> bool:
    return not workspace.isolated and bool(schedules.scheduler(workspace.store))


def require_stopped(host: Host, workspace: Workspace) -> None:
    slots = (record.slot for record in registry.running(host.dirs))
    if is_scheduled(workspace) or workspace.slot in slots:
        raise SandboxError(
            f"A sandbox is running in {printable(workspace.root)}.",
            f"Run {command(workspace, 'stop')} first.",
        )


def remove(host: Host, workspace: Workspace) -> None:
    """Delete a checkout's state, and the workspace's too when no other checkout needs it."""
    others = [
        w for w in stored(host.dirs) if w.store == workspace.store and w.slot != workspace.slot
    ]
    mountpoints.release(workspace, host.dirs)
    doomed = [workspace.slot]
    if not (others or workspace.isolated):
        rules = stored_rules.paths(host, workspace).values()  # a block is not ours to lift
        doomed = [path for path in workspace.store.glob("*") if path not in rules]
    # Moved first, so that an interrupted removal never leaves half a git directory in use.
    trash = store.make_dir(host.dirs.state / "trash")
    for path in filter(os.path.lexists, doomed):
        path.rename(trash / os.urandom(8).hex())
    with suppress(OSError):
        workspace.store.rmdir()
    for name in os.listdir(trash):
        nofollow.remove(trash, name)


def locate_even_gone(options: Options) -> tuple[Host, Workspace]:
    host = machine.observe()
    gone = orphan(host, options.dir, options.isolated)
    return (host, gone) if gone else settings.locate(options)


def orphan(host: Host, directory: str | None, isolated: str | None) -> Workspace | None:
    """The stored checkout of a project that no longer exists at `directory`."""
    if not directory:
        return None
    path = os.path.expanduser(directory)
    roots = (Path(os.path.abspath(path)), Path(os.path.realpath(path)))
    known = (w for w in stored(host.dirs) if w.root in roots and isolated in (None, w.isolated))
    return next((w._replace(isolated=isolated) for w in known if not is_there(w)), None)


def is_there(workspace: Workspace) -> bool:
    """A link that was left in its place leads to another workspace."""
    return workspace.root.exists() and os.path.realpath(workspace.root) == str(workspace.root)


def how_to_pull(workspace: Workspace) -> str:
    pull = command(workspace, "pull")
    return pull if is_there(workspace) else f"{pull}, once the project is back at that path"
