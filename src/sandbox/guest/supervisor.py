"""Process 1: sets the container up, then forks a process for each request from the host.

It has no threads, so forking is safe. When its control stream closes it exits, and the kernel
ends everything else with it: that is why no container outlives its keeper.
"""

from __future__ import annotations

import json
import os
import select
import signal
import socket
import time

from . import confine, home, link, network, processes, run, spellings, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

SETUP = "/.sandbox/run/setup.json"
GRACE = 2.0  # seconds for commands to save their state when the sandbox is stopped


def main() -> None:
    confine.apply()
    # The agent shares our user. Keep it from tracing us, and `pkill python` from ending us.
    processes.prctl(processes.PR_SET_DUMPABLE, 0)
    processes.prctl(processes.PR_SET_NAME, b"sandbox-guest")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with open(SETUP, "rb") as file:
        setup = json.load(file)
    spellings.check(setup["root"], setup["guards"])
    if setup["targets"]:
        from . import unplanned

        unplanned.check(setup["targets"])
    Supervisor(setup).serve()


class Supervisor:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.requests: set[int] = set()
        self.deadline: float | None = None
        self.handlers: dict[int, Callable[[], None]] = {}
        home.apply(setup["home"])
        bridge, listener = link.bridge() if setup["link"] == "stdio" else (None, None)
        self.services = {bridge, processes.fork(network.start(setup))}
        if setup["audit"]:
            from .execs import Auditor

            auditor = Auditor(setup["audit"])
            self.handlers[auditor.listener] = auditor.answer
        self.control, self.listener = link.connect(listener)
        self.alarm = processes.child_alarm()
        self.handlers |= {
            self.control.fileno(): self.stop,
            self.listener.fileno(): self.accept,
            self.alarm: self.reap,
        }

    def serve(self) -> NoReturn:
        while self.deadline is None or (self.requests and time.monotonic() < self.deadline):
            timeout = self.deadline and max(0, self.deadline - time.monotonic())
            for descriptor in select.select(self.handlers, [], [], timeout)[0]:
                if descriptor in self.handlers:
                    self.handlers[descriptor]()
        os._exit(0)

    def stop(self) -> None:
        if not self.requests or self.control.recv(1) != wire.GENTLY:
            os._exit(0)
        del self.handlers[self.listener.fileno()]
        processes.send(-1, signal.SIGTERM)
        processes.send(-1, signal.SIGHUP)
        self.deadline = time.monotonic() + GRACE

    def reap(self) -> None:
        os.read(self.alarm, 4096)
        ended = processes.reap()
        if not self.services.isdisjoint(ended):
            raise SystemExit("The process that serves the sandbox's network was killed.")
        self.requests -= ended.keys()
        if any(ended.values()):  # a killed request leaves its processes to us
            processes.end_descendants(0, spare=self.services | self.requests)

    def accept(self) -> None:
        with self.listener.accept()[0] as stream:
            try:  # noqa: SIM105
                self.requests.add(processes.fork(lambda: self.answer(stream)))
            except BlockingIOError:  # the process limit; the host sees the stream close
                pass

    def answer(self, stream: socket.socket) -> None:
        for descriptor in self.handlers:
            os.close(descriptor)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        request = wire.read_message(stream, wire.MAX_REQUEST)
        op = request["op"]
        if self.setup["audit"] and op != "run":  # or the audit could not read what it starts
            processes.prctl(processes.PR_SET_DUMPABLE, 1)
        module = run if op == "run" else __import__(op, globals(), level=1)
        module.serve(stream, request, self.setup)
