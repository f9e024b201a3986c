"""The host's sockets for one run."""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sandbox.errors import SandboxError
from sandbox.guest import wire
from sandbox.plan.build import link_dir
from sandbox.spec import Run

MAX_ADDRESS = 100  # bytes; the kernel's limit is 108 on Linux and 104 on macOS


class Listeners(NamedTuple):
    guest: socket.socket  # the guest accepts on it; its path is never mounted
    gateway: socket.socket
    control: socket.socket


def guest_path(run: Run) -> Path:
    return run.dir / "guest.sock"


def gateway_path(run: Run) -> Path:
    return link_dir(run) / os.path.basename(wire.GATEWAY)


def control_path(run: Run) -> Path:
    return link_dir(run) / os.path.basename(wire.CONTROL)


@contextmanager
def address(path: Path) -> Iterator[str]:
    """A name for the socket that fits the kernel's limit, however deep the state directory."""
    if len(bytes(path)) <= MAX_ADDRESS:
        yield str(path)
        return
    if sys.platform != "linux":
        raise SandboxError(
            f"The path {path} is too long for a socket.", "Set XDG_STATE_HOME to a shorter one."
        )
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)


def listen(run: Run) -> Listeners:
    """Clients may connect at once: they wait in the queue until the container is up."""
    listeners = Listeners(*(socket.socket(socket.AF_UNIX) for _ in Listeners._fields))
    for listener, path in zip(listeners, (guest_path, gateway_path, control_path), strict=True):
        with address(path(run)) as name:
            listener.bind(name)
        listener.listen(socket.SOMAXCONN)
    return listeners


def dial(run: Run, request: dict[str, Any]) -> socket.socket:
    with address(guest_path(run)) as name:
        return wire.dial(name, request)


def bridge(run: Run, guest: socket.socket, reading: int, writing: int) -> None:
    """Carry the streams of these sockets over the engine's stdio, until that ends."""
    from sandbox.guest.mux import Mux

    def connect(path: Path) -> socket.socket:
        with address(path) as name:
            return wire.connect(name)

    destinations = {
        b"gateway": lambda: connect(gateway_path(run)),
        b"control": lambda: connect(control_path(run)),
    }
    mux = Mux(reading, writing, destinations, first=0)
    mux.offer(guest, b"guest")
    mux.serve()
