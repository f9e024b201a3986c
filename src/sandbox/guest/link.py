"""The guest's end of the link."""

from __future__ import annotations

import os
import socket

from . import processes, wire


def connect(guest: socket.socket | None) -> tuple[socket.socket, socket.socket]:
    """The control stream, and the socket on which the host's requests arrive.

    Unless we bridge, the host makes that socket and hands it over. Were it ours, in a shared
    directory, we could put a link in its place and have the host connect wherever we liked.
    """
    control = wire.connect(wire.CONTROL)
    go_ahead, descriptors, _, _ = socket.recv_fds(control, 1, 1)
    if not go_ahead:  # the run was called off
        os._exit(0)
    guest = guest or socket.socket(fileno=descriptors[0])
    guest.set_inheritable(False)
    return control, guest


def bridge() -> tuple[int, socket.socket]:
    """Stand in for the host's sockets, and carry their streams over our stdio.

    Returns the process that does so, and the socket on which the host's requests arrive.
    """
    guest, gateway, control = (socket.socket(socket.AF_UNIX) for _ in range(3))
    address = f"{wire.LINK_DIR}/guest.sock"
    for listener, path in ((guest, address), (gateway, wire.GATEWAY), (control, wire.CONTROL)):
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)

    def serve() -> None:
        import resource

        from .mux import Mux

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        mux = Mux(0, 1, {b"guest": lambda: wire.connect(address)}, first=1)
        mux.offer(gateway, b"gateway")
        mux.carry(control.accept()[0], b"control")
        mux.serve()

    with gateway, control:
        return processes.fork(serve), guest
