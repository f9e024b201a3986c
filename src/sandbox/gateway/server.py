"""The host's end of the link. Whatever arrives here is hostile, so everything has a bound."""

from __future__ import annotations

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
from sandbox.guest.relay import reset_on_close
from sandbox.guest.threads import spawn

# Called in a thread of its own with the stream, its request and the log. We close the stream.
Service = Callable[[socket.socket, dict[str, Any], AuditLog], None]
Handler = Callable[[socket.socket], None]

MAX_CONNECTIONS = 1024
MAX_REQUEST = 4096
REQUEST_TIMEOUT = 10.0
TICK = 0.25


@contextmanager
def accepting(
    handlers: Mapping[socket.socket, Handler],
    log: AuditLog,
    tick: Callable[[], None] = lambda: None,
    limit: int = MAX_CONNECTIONS,
) -> Iterator[None]:
    """Give each connection to its listener's handler, in a thread. `tick` is called often."""
    slots = threading.Semaphore(limit)

    def handle(handler: Handler, stream: socket.socket) -> None:
        try:
            with stream, suppress(OSError):
                stream.setblocking(True)
                handler(stream)
        finally:
            slots.release()

    def accept(listener: socket.socket) -> None:
        stream = listener.accept()[0]
        if not slots.acquire(blocking=False):
            with stream:
                log.write("limit", connections=limit)
            return
        try:
            spawn(partial(handle, handlers[listener], stream))
        except RuntimeError:  # the host has no thread to spare
            stream.close()
            slots.release()

    def loop() -> None:
        due = 0.0
        while True:
            for key, _ in selector.select(TICK):
                if key.data is None:
                    return
                try:
                    accept(key.data)
                except OSError:
                    time.sleep(0.01)  # out of descriptors, most likely: do not spin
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


def dispatcher(services: Mapping[str, Service], log: AuditLog) -> Handler:
    return partial(_dispatch, services, log)


def _dispatch(services: Mapping[str, Service], log: AuditLog, link: socket.socket) -> None:
    with ExitStack() as stack:
        stream = link
        try:
            link.settimeout(REQUEST_TIMEOUT)
            start, descriptors, _, _ = socket.recv_fds(link, wire.HEADER.size, 1)
            if descriptors:
                stream = stack.enter_context(_adopt(descriptors))
            request = wire.read_message(link, MAX_REQUEST, start)
            link.settimeout(None)
            if stream is not link:
                link.close()
            op = request.get("op")
            if not isinstance(op, str) or op not in services:
                raise wire.WireError("an unknown request")
            services[op](stream, request, log)
        except (OSError, SandboxError):
            reset_on_close(stream)


def _adopt(descriptors: list[int]) -> socket.socket:
    """A client's own connection, handed over so that no byte need pass through the guest."""
    for extra in descriptors[1:]:  # alignment leaves room for more than was asked for
        os.close(extra)
    try:
        stream = socket.socket(fileno=descriptors[0])
    except OSError:
        os.close(descriptors[0])
        raise
    try:
        if (
            stream.family not in (socket.AF_INET, socket.AF_INET6)
            or stream.type != socket.SOCK_STREAM
        ):
            raise wire.WireError("not a TCP connection")
        stream.getpeername()
        stream.set_inheritable(False)
        stream.setblocking(True)
    except OSError:
        stream.close()
        raise
    return stream
