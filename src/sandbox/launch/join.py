"""Joining a running sandbox, if it is still what a fresh one would be."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sandbox import store
from sandbox.engine import imagestamp
from sandbox.launch import guards, registry
from sandbox.launch.prepare import Launch
from sandbox.plan.build import make_plan
from sandbox.sources import within

# The keeper read these from its own environment.
KEEPER_VARIABLES = ("_PROXY", "_CERT_PATH")


def fingerprint(launch: Launch) -> str:
    """Covers all that is fixed when a sandbox starts. Variables travel with each command."""
    host = launch.facts.host
    fixed = (
        launch.plan._replace(env={}, about={}),
        launch.config._replace(env={}, pass_env=()),
        launch.facts.engine.program,
        sorted(item for item in host.environ.items() if item[0].upper().endswith(KEEPER_VARIABLES)),
        # A mount keeps showing the old file when another takes its name.
        [identity(m.source) for m in launch.plan.mounts if not within(m.source, host.dirs.state)],
    )
    return store.digest(repr(fixed), 16)


def identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def has_image(launch: Launch) -> bool:
    """Whether the image's name still means what the container runs.

    Asking takes a third of a joined command, so it is skipped while the stamp holds.
    """
    engine, note = launch.facts.engine, launch.facts.run.dir / "image.json"
    stamp = imagestamp.stamp(engine, launch.plan.image)
    known = store.load(note) or {}
    if stamp and known.get("stamp") == stamp:
        return True
    from sandbox.engine import calls

    running = known.get("id") or calls.image_of(engine, launch.plan.name)
    if not running or running != calls.image_id(engine, launch.plan.image):
        return False
    store.save(note, {"id": running, "stamp": stamp})
    return True


def candidates(launch: Launch, *, kept_only: bool) -> list[registry.Record]:
    return [
        record
        for record in reversed(registry.running(launch.facts.host.dirs))
        if record.slot == launch.facts.workspace.slot and (record.kept or not kept_only)
    ]


@contextmanager
def joined(launch: Launch, records: Iterable[registry.Record]) -> Iterator[Launch | None]:
    """Yields the launch as it applies to the first of them that matches, if any does."""
    for record in records:
        facts = launch.facts._replace(run=record.run)
        theirs = Launch(launch.config, facts, make_plan(facts, launch.config))
        if fingerprint(theirs) != record.fingerprint:
            continue
        with ExitStack() as client:
            with suppress(FileNotFoundError):
                client.enter_context(registry.hold(registry.clients(record.run), fcntl.LOCK_SH))
            if registry.is_running(record.run.dir) and guards.intact(theirs) and has_image(theirs):
                try:
                    yield theirs
                finally:
                    with suppress(OSError):
                        os.utime(registry.clients(record.run))
                return
    yield None
