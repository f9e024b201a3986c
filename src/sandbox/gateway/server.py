"""The host's end of the link. Whatever arrives here is hostile, so everything has a bound.

A stream's request may bring a TCP socket along, which then takes the stream's place, so that no
byte need pass through the guest. If it is a listener, the request holds for all that it accepts.
Where no socket can be passed, the request says `framed`, and the stream stands for the socket.
"""

from __future__ import annotations

import errno
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from sandbox.errors import SandboxError
from sandbox.gateway.audit import AuditLog
from sandbox.guest import wire
from sandbox.guest.framed import Framed
from sandbox.guest.relay import reset_on_close
from sandbox.guest.threads import spawn

# Called in a thread of its own with the stream, its request and the log. We close the stream.
Service = Callable[[socket.socket, dict[str, Any], AuditLog], None]
Handler = Callable[[socket.socket], None]

MAX_CONNECTIONS = 1024
MAX_REQUEST = 4096
REQUEST_TIMEOUT = 10.0
TICK = 0.25
PASSING = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.ECONNABORTED)


class Server:
    def __init__(
        self, services: Mapping[str, Service], log: AuditLog, limit: int = MAX_CONNECTIONS
    ) -> None:
        self._services = services
        self._log = log
        self._limit = limit
        self._slots = threading.BoundedSemaphore(limit)

    @contextmanager
    def accepting(
        self, handlers: Mapping[socket.socket, Handler], tick: Callable[[], None]
    ) -> Iterator[None]:
        """Give each connection to its listener's handler, in a thread. `tick` is called often."""

        def loop() -> None:
            due = 0.0
            while True:
                for key, _ in selector.select(TICK):
                    if key.data is None:
                        return
                    with suppress(OSError):
                        self._accept(key.data, handlers[key.data])
                if time.monotonic() >= due:
                    due = time.monotonic() + TICK
                    tick()

        stop, stopped = socket.socketpair()
        with stop, stopped, selectors.DefaultSelector() as selector:
            selector.register(stopped, selectors.EVENT_READ)
            for listener in handlers:
                listener.setblocking(False)
                selector.register(listener, selectors.EVENT_READ, listener)
            thread = threading.Thread(target=loop, daemon=True)
            thread.start()
            try:
                yield
            finally:
                stop.send(b".")
                thread.join()

    def dispatch(self, link: socket.socket) -> None:
        """The handler for the link."""
        with ExitStack() as stack:
            link.settimeout(REQUEST_TIMEOUT)
            start, descriptors, _, _ = socket.recv_fds(link, wire.HEADER.size, 1)
            stream = stack.enter_context(_adopt(descriptors)) if descriptors else link
            request = wire.read_message(link, MAX_REQUEST, start)
            op = request.get("op")
            if not isinstance(op, str) or op not in self._services:
                raise wire.WireError("an unknown request")
            serve = partial(self._serve, self._services[op], request)
            stream.setblocking(True)
            if stream is not link:
                link.close()
                # In this thread, not the loop's: the guest may have kept a copy, to make us wait.
                while stream.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    self._accept(stream, serve)
                stream.getpeername()  # raises unless it is connected
            elif request.get("framed"):
                stream = stack.enter_context(Framed(link))
            serve(stream)

    def _serve(self, service: Service, request: dict[str, Any], stream: socket.socket) -> None:
        try:
            service(stream, request, self._log)
        except (OSError, SandboxError):
            reset_on_close(stream)

    def _accept(self, listener: socket.socket, handler: Handler) -> None:
        try:
            stream = listener.accept()[0]
        except OSError as error:
            if error.errno not in PASSING:
                raise
            time.sleep(0.01)  # rather than spin
            return
        if not self._slots.acquire(blocking=False):
            with stream, suppress(OSError):
                self._log.write("limit", connections=self._limit)
            return
        try:
            spawn(partial(self._handle, handler, stream))
        except RuntimeError:
            stream.close()
            self._slots.release()

    def _handle(self, handler: Handler, stream: socket.socket) -> None:
        try:
            with stream, suppress(OSError):
                stream.setblocking(True)
                handler(stream)
        finally:
            self._slots.release()


def _adopt(descriptors: list[int]) -> socket.socket:
    for extra in descriptors[1:]:  # alignment leaves room for more than was asked for
        os.close(extra)
    try:
        stream = socket.socket(fileno=descriptors[0])
    except OSError:
        os.close(descriptors[0])
        raise
    if stream.family not in (socket.AF_INET, socket.AF_INET6) or stream.type != socket.SOCK_STREAM:
        stream.close()
        raise wire.WireError("not a TCP socket")
    stream.set_inheritable(False)
    return stream
