"""The process that owns one container: the engine's parent, and the host of its gateway.

It is apart from the launcher so that it can clear up after one that was killed, outlast one
that ran `up`, and keep watch while one is suspended.
"""

from __future__ import annotations

import fcntl
import os
import queue
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandbox.engine import calls, detect, image
from sandbox.errors import SandboxError
from sandbox.guest import wire
from sandbox.launch import auth, git, guards, link, mountpoints, network, registry
from sandbox.launch.prepare import Launch
from sandbox.text import printable

DETACH = b"d"  # on the lifeline: stay up without me
GUEST_EXIT = 3.0  # seconds; a little more than the guest gives its commands
ENGINE_EXIT = 10.0
IDLE_CHECK = 10.0
MAX_COMPLAINT = 4096

STOPPED = SandboxError("The sandbox was stopped.", "Run the command again to start a new one.")


class Ending(NamedTuple):
    why: SandboxError | None = None
    gently: bool = True
    by_itself: bool = False  # the container went first


class Keeper:
    def __init__(
        self,
        launch: Launch,
        listeners: link.Listeners,
        lifeline: socket.socket,
    ) -> None:
        self.launch, self.run = launch, launch.facts.run
        self.listeners, self.lifeline = listeners, lifeline
        self.endings: queue.SimpleQueue[Ending] = queue.SimpleQueue()
        self.control: socket.socket | None = None
        self.guest_gone = threading.Event()
        self.engine_gone = threading.Event()
        self.complaint = b""

    def keep(self, argv: list[str], idle: float | None) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.endings.put(Ending(STOPPED)))
        with ExitStack() as serving:
            serving.enter_context(guards.watching(self.launch, self.abort))
            self.start_engine(argv)
            in_background(self.watch_launcher)
            ending = Ending()
            try:  # the gateway loads while the container starts
                serving.enter_context(self.gateway())
                in_background(self.admit_guest)  # only now can a command start
                in_background(self.sweep)
                if idle is not None:
                    in_background(lambda: self.watch_use(idle))
                ending = self.endings.get()
            except SandboxError as error:
                ending = Ending(error)
            finally:
                self.end(ending)
        with suppress(SandboxError, OSError):  # the next command tries again, and can say why not
            git.note_nested(self.launch, starting=False)
        if not self.control:
            # A first start can take minutes, and killing the engine then would damage its store.
            self.engine_gone.wait(1)
            self.release_launcher()
            self.engine_gone.wait(600)
        registry.mark_vacated(self.run)
        mountpoints.release(self.launch.facts.workspace, self.launch.facts.host.dirs)
        self.release_launcher()
        self.clear_up()

    def start_engine(self, argv: list[str]) -> None:
        stdio = subprocess.PIPE if self.launch.plan.link == "stdio" else subprocess.DEVNULL
        self.engine = subprocess.Popen(argv, stdin=stdio, stdout=stdio, stderr=subprocess.PIPE)
        in_background(self.watch_engine)
        if self.engine.stdin and self.engine.stdout:
            pipes = self.engine.stdout.fileno(), self.engine.stdin.fileno()
            in_background(partial(link.bridge, self.run, self.listeners.guest, *pipes))

    def gateway(self) -> AbstractContextManager[None]:
        services = dict(auth.services(self.launch))
        if self.launch.config.audit.commands:
            from sandbox.gateway import execs

            services["execs"] = partial(execs.serve, self.launch.config.audit)
        dial = partial(link.dial, self.run)
        return network.serving(self.launch, self.listeners.gateway, services, dial)

    def abort(self, reason: str) -> None:
        why = SandboxError(f"The sandbox was ended: {reason}.", "Run the command again.")
        self.endings.put(Ending(why, gently=False))

    def watch_engine(self) -> None:
        assert self.engine.stderr
        while data := os.read(self.engine.stderr.fileno(), MAX_COMPLAINT):
            self.complaint = (self.complaint + data)[-MAX_COMPLAINT:]
        self.engine.wait()
        self.engine_gone.set()
        self.endings.put(Ending(by_itself=True))

    def watch_launcher(self) -> None:
        with suppress(OSError):
            if self.lifeline.recv(1) == DETACH:
                self.release_launcher()
                return
        self.endings.put(Ending())

    def release_launcher(self) -> None:
        with suppress(OSError):
            self.lifeline.shutdown(socket.SHUT_WR)

    def admit_guest(self) -> None:
        with suppress(OSError):
            self.control = self.listeners.control.accept()[0]
            self.listeners.control.close()
            socket.send_fds(self.control, [wire.GO_AHEAD], [self.listeners.guest.fileno()])
            self.control.recv(1)
        self.guest_gone.set()

    def watch_use(self, idle: float) -> None:
        """End a kept sandbox that nobody uses."""
        clients = registry.clients(self.run)
        while True:
            time.sleep(min(IDLE_CHECK, idle / 4))
            with registry.hold(clients, fcntl.LOCK_EX | fcntl.LOCK_NB) as unused:
                if unused and time.time() - clients.stat().st_mtime >= idle:
                    registry.mark_ended(self.run, None)  # under the lock, so nobody joins late
                    self.endings.put(Ending())
                    return

    def sweep(self) -> None:
        for directory in registry.abandoned(self.launch.facts.host.dirs):
            discard(self.launch, directory)

    def end(self, ending: Ending) -> None:
        """Returns once nothing runs in the container."""
        if self.control and not ending.gently:
            with suppress(OSError):
                self.control.shutdown(socket.SHUT_WR)
        registry.mark_ended(self.run, self.diagnose() if ending.by_itself else ending.why)
        self.listeners.guest.close()
        if not self.control:  # a guest that comes late finds nobody there, and exits
            link.control_path(self.run).unlink()
            with suppress(OSError):
                self.listeners.control.shutdown(socket.SHUT_RDWR)
            self.listeners.control.close()
            return
        with suppress(OSError):
            self.control.sendall(wire.GENTLY)
        if not self.guest_gone.wait(GUEST_EXIT if ending.gently else 0.1):
            calls.remove(self.launch.facts.engine, self.launch.plan.name)

    def diagnose(self) -> SandboxError:
        host, engine = self.launch.facts.host, self.launch.facts.engine
        lines = self.complaint.decode(errors="replace").strip().splitlines()[-6:]
        said = "".join(f"\n  {printable(line)}" for line in lines if line)
        if self.control:
            return SandboxError(
                f"The container ended unexpectedly, with status {self.engine.returncode}.{said}",
                "Run the command again. If it ran out of memory, raise resources.memory.",
            )
        detect.forget(host)
        try:
            detect.detect(host, self.launch.config._replace(engine=engine.kind))
        except SandboxError as error:
            return error
        if not image.exists(engine, self.launch.plan.image):
            return SandboxError(
                f"The image {self.launch.plan.image} is gone.", "Run `sandbox image build`."
            )
        return SandboxError(
            f"{engine.kind} could not start the container.{said}", "Run `sandbox doctor`."
        )

    def clear_up(self) -> None:
        if not self.engine_gone.wait(ENGINE_EXIT) or self.engine.returncode:
            calls.remove(self.launch.facts.engine, self.launch.plan.name)
            self.engine.kill()
        with registry.hold(registry.clients(self.run), fcntl.LOCK_EX):  # they read why it ended
            registry.remove(self.run.dir)


def in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def discard(launch: Launch, directory: Path) -> None:
    """Clear up after a keeper that was killed, or never started."""
    record = registry.load(directory)
    if record and record.pid:
        # The engine is in the keeper's process group. Its container finds nobody there and exits.
        deadline = time.monotonic() + GUEST_EXIT
        with suppress(OSError):
            os.waitpid(record.pid, 0)  # if it was our child
        with suppress(OSError):
            while time.monotonic() < deadline:
                os.killpg(record.pid, 0)
                time.sleep(0.01)
        calls.remove(launch.facts.engine, record.name)
    registry.remove(directory)
