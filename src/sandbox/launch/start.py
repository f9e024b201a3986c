"""Starting a sandbox: lay out what its plan mounts, then fork its keeper."""

from __future__ import annotations

import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from sandbox import store
from sandbox.engine import detect, image
from sandbox.engine.argv import render
from sandbox.launch import git, link, mountpoints, registry
from sandbox.launch.daemon import detach
from sandbox.launch.join import fingerprint
from sandbox.launch.keeper import Keeper, discard
from sandbox.launch.prepare import Launch
from sandbox.plan.build import empty_dir, file_path, files_dir, link_dir
from sandbox.sources import within


@contextmanager
def started(
    launch: Launch, say: Callable[[str], None], idle: float | None = None
) -> Iterator[socket.socket]:
    """Yields the keeper's lifeline at once, while the container is still starting.

    The sandbox ends when the lifeline closes, as it also does if this process is killed. With
    `idle`, sending DETACH keeps the sandbox until it has been unused for that many seconds.
    """
    facts, run = launch.facts, launch.facts.run
    argv = render(launch.plan, facts.engine, facts.host)
    require_image(launch, say)
    git.prepare(launch)
    try:
        with ExitStack() as client:
            lifeline = client.enter_context(fork_keeper(launch, argv, idle, client))
            try:
                yield lifeline
            finally:
                # The answer says that the container's processes are gone. The engine's own
                # clearing up takes as long again, and only the keeper waits for that.
                with suppress(OSError):
                    lifeline.shutdown(socket.SHUT_WR)
                    lifeline.recv(1)
    finally:
        if not registry.has_keeper(run.dir):
            discard(launch, run.dir)
        mountpoints.release(facts.workspace, facts.host.dirs)


def require_image(launch: Launch, say: Callable[[str], None]) -> None:
    """Asking the engine on every run would cost a quarter of it, so a yes is remembered."""
    host, engine, name = launch.facts.host, launch.facts.engine, launch.plan.image
    note = detect.memory(host) / f"image-{store.digest(f'{engine.program} {name}')}.json"
    if not note.exists():
        if not image.exists(engine, name):
            image.ensure(engine, host, launch.config, say, launch.plan.runtime)
        store.save(note, {"image": name})


def fork_keeper(
    launch: Launch, argv: list[str], idle: float | None, client: ExitStack
) -> socket.socket:
    facts, run, workspace = launch.facts, launch.facts.run, launch.facts.workspace
    store.make_dir(registry.clients(run))
    with ExitStack() as keepers:  # the keeper inherits these, and we let go of them
        alive = keepers.enter_context(registry.hold(run.dir, fcntl.LOCK_EX))
        assert alive
        record = registry.Record(
            run=run,
            name=launch.plan.name,
            root=workspace.root,
            slot=workspace.slot,
            isolated=workspace.isolated,
            agent=launch.config.agent,
            network=launch.config.network.mode,
            kept=idle is not None,
            pid=0,
            started=time.time(),
            fingerprint="",  # nobody joins until the keeper has filled these in
        )
        registry.save(record)
        lay_out(launch)
        mountpoints.create(launch.plan, workspace, facts.host.dirs)
        listeners = link.listen(run)
        lifeline, far_end = socket.socketpair()
        for inherited in (*listeners, far_end):
            keepers.enter_context(inherited)
        client.enter_context(registry.hold(registry.clients(run), fcntl.LOCK_SH))

        def keep() -> None:
            os.chdir("/")
            registry.save(record._replace(pid=os.getpid(), fingerprint=fingerprint(launch)))
            Keeper(launch, listeners, far_end).keep(argv, idle)

        descriptors = [alive, *(end.fileno() for end in (*listeners, far_end))]
        detach(keep, run.dir / "keeper.log", keep=descriptors)
    return lifeline


def lay_out(launch: Launch) -> None:
    run, workspace = launch.facts.run, launch.facts.workspace
    for directory in (files_dir(run), link_dir(run), empty_dir(run)):
        directory.mkdir()
    for file in launch.plan.files:
        path = file_path(run, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(file.content))
        path.chmod(0o555 if file.executable else 0o444)
    if not (workspace.store / "workspace.json").exists():
        store.save(workspace.store / "workspace.json", {"root": str(workspace.root)})
    for mount in launch.plan.mounts:
        if within(mount.source, workspace.slot) and not os.path.lexists(mount.source):
            store.make_dir(mount.source)
