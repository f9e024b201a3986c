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
from importlib import import_module

from . import home, network, processes, run, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SETUP = "/.sandbox/run/setup.json"
GRACE = 2.0  # seconds for commands to save their state when the sandbox is stopped


def main() -> None:
    # The agent shares our user. Keep it from tracing us, and `pkill python` from ending us.
    processes.prctl(processes.PR_SET_DUMPABLE, 0)
    processes.prctl(processes.PR_SET_NAME, b"sandbox-guest")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with open(SETUP, "rb") as file:
        setup = json.load(file)
    home.apply(setup["home"])
    serve_network = network.start(setup)
    control, listener = connect()

    def fork(work: Callable[[], object]) -> int:
        def child() -> None:
            control.close()
            listener.close()
            work()

        return processes.fork(child)

    alarm = processes.child_alarm()
    services = {fork(serve_network)}
    requests: set[int] = set()
    while True:
        ready = select.select([control.fileno(), listener.fileno(), alarm], [], [])[0]
        if control.fileno() in ready:
            break
        if alarm in ready:
            os.read(alarm, 4096)
            ended = processes.reap()
            requests -= ended.keys()
            if any(ended.values()):  # a killed request leaves its processes to us
                processes.end_descendants(0, spare=services | requests)
        if listener.fileno() in ready:
            with listener.accept()[0] as stream:
                try:
                    requests.add(fork(lambda: answer(stream, setup)))
                except BlockingIOError:  # the process limit; the host sees the stream close
                    continue
    if requests and control.recv(1) == wire.GENTLY:
        processes.send(-1, signal.SIGTERM)
        processes.send(-1, signal.SIGHUP)
        deadline = time.monotonic() + GRACE
        while requests and select.select([alarm], [], [], max(0, deadline - time.monotonic()))[0]:
            os.read(alarm, 4096)
            requests -= processes.reap().keys()
    os._exit(0)


def connect() -> tuple[socket.socket, socket.socket]:
    """The control stream, and the socket on which the host's requests arrive.

    The host makes that socket and hands it over. Were it ours, in a shared directory, we could
    put a link in its place and have the host connect to any socket that we liked.
    """
    control = socket.socket(socket.AF_UNIX)
    control.connect(wire.CONTROL)
    descriptors = socket.recv_fds(control, 1, 1)[1]
    if not descriptors:  # the run was called off
        os._exit(0)
    os.set_inheritable(descriptors[0], False)
    return control, socket.socket(fileno=descriptors[0])


def answer(stream: socket.socket, setup: dict[str, Any]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request = wire.read_message(stream, wire.MAX_REQUEST)
    module = run if request["op"] == "run" else import_module(f".{request['op']}", __package__)
    module.serve(stream, request, setup)
