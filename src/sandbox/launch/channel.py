"""The host's end of one command's stream."""

from __future__ import annotations

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from sandbox.guest import wire


def shell_status(code: int) -> int:
    """A status that is negative for a signal, as a shell would give it."""
    return code if code >= 0 else 128 - code


class Channel:
    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        self.status = -signal.SIGKILL  # negative for a signal, as in `subprocess`
        self.sending = threading.RLock()  # signal handlers send too
        self.window = threading.Semaphore(wire.WINDOW)

    def send(self, kind: int, payload: bytes = b"") -> None:
        """A broken link is left for `frames` to report."""
        with self.sending, suppress(OSError):
            self.stream.sendall(wire.frame(kind, payload))

    def feed(self, read: Callable[[], bytes]) -> None:
        """Pass input on in the background, no faster than the command takes it."""

        def pump() -> None:
            while self.window.acquire() and (chunk := read()):
                self.send(wire.STDIN, chunk)
            self.send(wire.STDIN)

        threading.Thread(target=pump, daemon=True).start()

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """What the command sends until it exits, which sets `status`."""
        while True:
            kind, payload = wire.read_frame(self.stream)
            if kind == wire.EXIT:
                self.status = int.from_bytes(payload[:2], signed=True)
                if not -signal.NSIG < self.status < 256:
                    raise wire.WireError("not an exit status")
                return
            if kind == wire.WRITTEN:
                self.window.release()
            else:
                yield kind, payload
