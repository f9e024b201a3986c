"""Carrying bytes between two streams, so that each end sees what the other one did.

An end of input is passed on as one, and the other direction goes on. A failure is passed on as
a reset, so a download that was cut short never looks complete. The host uses this too.
"""

from __future__ import annotations

import errno
import socket
import struct
from _thread import allocate_lock
from contextlib import suppress

from .framed import Framed
from .threads import spawn

CHUNK = 1 << 18
LOOPBACK = ("127.0.0.1", "::1")


class Relay:
    """Starts carrying `far` to `near` at once. Close both after `finish` or `leave`."""

    def __init__(self, near: socket.socket, far: socket.socket) -> None:
        self.near = near
        self.far = far
        self.sent = 0
        self.received = 0
        self._stopped = False
        self._receiving = allocate_lock()
        self._receiving.acquire()
        spawn(self._receive)

    def send(self, data: bytes) -> None:
        self.far.sendall(data)
        self.sent += len(data)

    def finish(self, first: bytes = b"") -> None:
        """Carry `first` and then `near` to `far`, until both directions have ended."""
        # If `far` stops listening, what it said last must still arrive.
        with suppress(OSError):
            if first:
                self.send(first)
            while data := self._read(self.near):
                self.send(data)
        self._pass_end(self.far)
        with self._receiving:
            pass

    def leave(self) -> None:
        """Be done with `far`, and keep `near` as it is."""
        self._stopped = True
        _shut(self.far, socket.SHUT_RDWR)
        with self._receiving:
            pass

    def abort(self) -> None:
        """End both directions, from any thread. Closing the streams then resets them."""
        self._stopped = True
        for stream in (self.near, self.far):
            reset_on_close(stream)
            _shut(stream, socket.SHUT_RD)  # wakes a reader and tells the peer nothing

    def _receive(self) -> None:
        try:
            while data := self._read(self.far):
                self.received += len(data)
                self.near.sendall(data)
            self._pass_end(self.near)
        except OSError:
            self.abort()
        finally:
            self._receiving.release()

    def _read(self, stream: socket.socket) -> bytes:
        try:
            data = stream.recv(CHUNK)
        except OSError:
            if not self._stopped:
                self.abort()
            return b""
        return b"" if self._stopped else data

    def _pass_end(self, stream: socket.socket) -> None:
        if not self._stopped:
            _shut(stream, socket.SHUT_WR)


def reset_on_close(stream: socket.socket) -> None:
    if isinstance(stream, Framed):
        stream.failed = True
        return
    with suppress(OSError):
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def listen(address: str, port: int) -> socket.socket:
    """A listener that does not block. What it accepts sends small writes without delay."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setblocking(False)
    return listener


def listen_on_loopback(port: int) -> list[socket.socket]:
    """Listeners for `localhost:port`, over IPv6 too where there is any."""
    listeners = [listen(LOOPBACK[0], port)]
    try:
        listeners.append(listen(LOOPBACK[1], port))
    except OSError as error:
        if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
            listeners[0].close()
            raise
    return listeners


def _shut(stream: socket.socket, how: int) -> None:
    with suppress(OSError):
        stream.shutdown(how)
