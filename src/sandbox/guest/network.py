"""The container's end of the gateway: a resolver, and listeners that lead to the host.

Each name that is looked up gets a loopback address of its own, with listeners on that address
alone. So the listener tells which name a connection is for, and `localhost` stays the user's.
"""

from __future__ import annotations

import resource
import selectors
import socket
from contextlib import suppress
from functools import cache

from . import dns, wire
from .framed import Framed
from .places import PROXY, RESOLVER
from .relay import Relay, listen, listen_on_loopback, reset_on_close
from .threads import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FIRST_ADDRESS = 0x7F800002
ADDRESSES = (1 << 23) - 3
MAX_NAMES = 1000  # past this, the name that was looked up longest ago loses its listeners
MAX_QUERIES = 4096
PORTS_TIMEOUT = 4.0


def start(setup: dict[str, Any]) -> Callable[[], None]:
    """Bind what must answer before any command runs. The result serves for ever."""
    settings = setup["network"]
    doors: list[tuple[socket.socket, dict[str, Any]]] = []
    if settings["broker"]:
        doors.append((listen("127.0.0.1", settings["broker"]), {"op": "broker"}))
    for port in settings["host_ports"]:
        doors += [(each, {"op": "host-port", "port": port}) for each in listen_on_loopback(port)]
    resolver = None
    if settings["gateway"]:
        doors.append((listen(*PROXY), {"op": "proxy"}))
        resolver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        resolver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        resolver.bind(RESOLVER)
    return lambda: Network(setup["link"] == "socket").serve(doors, resolver)


class Network:
    def __init__(self, passes_sockets: bool) -> None:
        self._passes_sockets = passes_sockets
        self._selector = selectors.DefaultSelector()
        self._names: dict[str, tuple[str, dict[int, socket.socket]]] = {}
        self._given = 0

    def serve(
        self, doors: list[tuple[socket.socket, dict[str, Any]]], resolver: socket.socket | None
    ) -> None:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        for listener, request in doors:
            if self._passes_sockets:  # the host then accepts on it, with no turn of ours between
                _hand_over(listener, request)
            else:
                self._selector.register(listener, selectors.EVENT_READ, request)
        if resolver:
            self._selector.register(resolver, selectors.EVENT_READ)
        while True:
            for key, _ in self._selector.select():
                assert isinstance(key.fileobj, socket.socket)
                with suppress(OSError, RuntimeError):  # out of descriptors or threads, for now
                    if key.data:
                        self._forward(key.fileobj.accept()[0], key.data)
                    else:
                        self._resolve(key.fileobj)

    def _resolve(self, resolver: socket.socket) -> None:
        """Answer all that waits: a query that the kernel drops costs its program five seconds."""
        queries: list[tuple[bytes, Any]] = []
        with suppress(BlockingIOError):
            while len(queries) < MAX_QUERIES:
                queries.append(resolver.recvfrom(512, socket.MSG_DONTWAIT))
        address_of = cache(self._address_of)
        for query, asker in queries:
            if reply := dns.answer(query, address_of):
                resolver.sendto(reply, asker)

    def _forward(self, client: socket.socket, request: dict[str, Any]) -> None:
        if self._passes_sockets:
            _hand_over(client, request)
        else:
            spawn(lambda: _relay(client, request))

    def _address_of(self, name: str) -> str | None:
        if name.rpartition(".")[2] == "localhost" or name == socket.gethostname().lower():
            return "127.0.0.1"
        try:
            with wire.dial(wire.GATEWAY, {"op": "ports", "host": name}) as link:
                link.settimeout(PORTS_TIMEOUT)
                ports = wire.read_message(link)["ports"]
        except OSError:
            return None
        entry = self._names.pop(name) if name in self._names else self._new_entry()
        address, listeners = self._names[name] = entry
        for port in ports:
            if port not in listeners:
                with suppress(OSError):  # a server in here has that port on every address
                    listeners[port] = listen(address, port)
                    request = {"op": "connect", "host": name, "port": port}
                    self._selector.register(listeners[port], selectors.EVENT_READ, request)
        return address

    def _new_entry(self) -> tuple[str, dict[int, socket.socket]]:
        if len(self._names) >= MAX_NAMES:
            for listener in self._names.pop(next(iter(self._names)))[1].values():
                self._selector.unregister(listener)
                listener.close()
        number = FIRST_ADDRESS + self._given % ADDRESSES
        self._given += 1
        return socket.inet_ntoa(number.to_bytes(4, "big")), {}


def _hand_over(ours: socket.socket, request: dict[str, Any]) -> None:
    with ours, socket.socket(socket.AF_UNIX) as link:
        try:
            link.connect(wire.GATEWAY)
            socket.send_fds(link, [wire.message(request)], [ours.fileno()])
        except OSError:
            reset_on_close(ours)


def _relay(client: socket.socket, request: dict[str, Any]) -> None:
    with client:
        try:
            with Framed(wire.dial(wire.GATEWAY, request | {"framed": True})) as link:
                Relay(client, link).finish()
        except (OSError, RuntimeError):
            reset_on_close(client)
