"""The link for engines in a VM: Unix streams carried over one pair of pipes. Both ends run this.

A frame is a kind, a stream's number, a length and that many bytes. A sender may have WINDOW
bytes of a stream unconfirmed, so a slow stream never holds up the others, and the thread that
reads the pipe never waits for anything else. A peer that breaks the rules loses the whole link.
"""

from __future__ import annotations

import itertools
import os
import socket
import struct
import threading
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

HEADER = struct.Struct(">BII")
# OPEN names a destination. END is a half-close; DEAF says that nobody reads any more. CREDIT
# has no bytes: its length is how many were passed on.
OPEN, DATA, CREDIT, END, DEAF = range(5)
CHUNK = 1 << 16
WINDOW = 1 << 18
MAX_STREAMS = 2200  # the gateway serves 1,024, and some more are always closing


class Mux:
    def __init__(
        self,
        reading: int,
        writing: int,
        destinations: Mapping[bytes, Callable[[], socket.socket]],
        *,
        first: int,
    ) -> None:
        """`first` is 0 at one end and 1 at the other, so that their numbers never collide."""
        self.reading, self.writing, self.destinations = reading, writing, destinations
        self.first = first
        self.numbers = itertools.count(first, 2)
        self.streams: dict[int, Stream] = {}
        self.sending = threading.Lock()
        self.over = False

    def send(self, kind: int, number: int, data: bytes = b"", size: int = 0) -> None:
        frame = memoryview(HEADER.pack(kind, number, size or len(data)) + data)
        with self.sending, suppress(OSError):  # `serve` sees the pipe end too
            while frame:
                frame = frame[os.write(self.writing, frame) :]

    def carry(self, local: socket.socket, destination: bytes) -> None:
        """Join a local stream to a destination at the other end."""
        number = next(self.numbers) % (1 << 32)
        stream = self.streams[number] = Stream(self, number)
        if self.over:
            stream.cut()
        self.send(OPEN, number, destination)
        stream.start(lambda: local)

    def offer(self, listener: socket.socket, destination: bytes) -> None:
        """Carry each connection to the listener, in the background."""

        def accept() -> None:
            with suppress(OSError):
                while True:
                    self.carry(listener.accept()[0], destination)

        threading.Thread(target=accept, daemon=True).start()

    def serve(self) -> None:
        """Until the other end leaves or misbehaves."""
        with (
            suppress(OSError, RuntimeError),
            open(self.reading, "rb", CHUNK, closefd=False) as pipe,
        ):
            while len(header := pipe.read(HEADER.size)) == HEADER.size:
                kind, number, size = HEADER.unpack(header)
                if kind > DEAF or size > (WINDOW if kind == CREDIT else CHUNK):
                    break
                if not self.obey(kind, number, b"" if kind == CREDIT else pipe.read(size), size):
                    break
        self.over = True
        for stream in list(self.streams.values()):
            stream.cut()

    def obey(self, kind: int, number: int, data: bytes, size: int) -> bool:
        """Whether the frame was within the rules."""
        stream = self.streams.get(number)
        if kind == OPEN:
            if stream or number % 2 == self.first or data not in self.destinations:
                return False
            if len(self.streams) >= MAX_STREAMS:
                return False
            stream = self.streams[number] = Stream(self, number)
            stream.start(self.destinations[data])
        elif stream is None:
            pass  # it closed here while this frame was on its way
        elif kind == DATA:
            return stream.receive(data)
        elif kind == CREDIT:
            stream.allow(size)
        elif kind == END:
            stream.end()
        else:
            stream.deafen()
        return True


class Stream:
    def __init__(self, mux: Mux, number: int) -> None:
        self.mux, self.number = mux, number
        self.local: socket.socket | None = None
        self.changed = threading.Condition()
        self.arrived = bytearray()
        self.credit = WINDOW  # what we may still send
        self.owed = 0  # what we have received and not yet confirmed
        self.ended = self.deaf = False

    def start(self, connect: Callable[[], socket.socket]) -> None:
        threading.Thread(target=self.run, args=(connect,), daemon=True).start()

    def run(self, connect: Callable[[], socket.socket]) -> None:
        try:
            with connect() as self.local:
                sender = threading.Thread(target=self.send_all, args=(self.local,), daemon=True)
                sender.start()
                self.deliver_all(self.local)
                sender.join()
        except (OSError, RuntimeError):
            self.mux.send(DEAF, self.number)
            self.mux.send(END, self.number)
        finally:
            del self.mux.streams[self.number]

    def send_all(self, local: socket.socket) -> None:
        with suppress(OSError):
            while True:
                with self.changed:
                    self.changed.wait_for(lambda: self.credit or self.deaf)
                if self.deaf or not (data := local.recv(min(self.credit, CHUNK))):
                    break
                self.allow(-len(data))
                self.mux.send(DATA, self.number, data)
        self.mux.send(END, self.number)

    def deliver_all(self, local: socket.socket) -> None:
        try:
            while True:
                with self.changed:
                    self.changed.wait_for(lambda: self.arrived or self.ended)
                    data, self.arrived = self.arrived, bytearray()
                if not data:
                    break
                local.sendall(data)
                with self.changed:
                    self.owed -= len(data)
                self.mux.send(CREDIT, self.number, size=len(data))
            local.shutdown(socket.SHUT_WR)
        except OSError:
            self.mux.send(DEAF, self.number)

    def receive(self, data: bytes) -> bool:
        with self.changed:
            self.arrived += data
            self.owed += len(data)
            self.changed.notify_all()
            return self.owed <= WINDOW

    def allow(self, size: int) -> None:
        with self.changed:
            self.credit += size
            self.changed.notify_all()

    def end(self) -> None:
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def deafen(self) -> None:
        with self.changed:
            self.deaf = True
            self.changed.notify_all()
        if self.local:
            with suppress(OSError):  # its writer now fails, as it would without us
                self.local.shutdown(socket.SHUT_RD)

    def cut(self) -> None:
        self.end()
        self.deafen()
