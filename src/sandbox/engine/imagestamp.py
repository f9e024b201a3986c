"""Telling that an image is as it was without the engine's client, which is slow to start."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from urllib.parse import quote

from sandbox import store
from sandbox.spec import Engine

TIMEOUT = 2.0


def stamp(engine: Engine, image: str) -> str:
    """Changes when the name comes to mean another image. Empty if there is no such sign."""
    with suppress(OSError):
        if engine.kind == "docker" and engine.socket:
            return _described(engine.socket, image)
        return str(os.stat(engine.image_index).st_mtime_ns)
    return ""


def _described(address: str, image: str) -> str:
    """Importing `http.client` would cost much of what this saves, and the answer is only hashed."""
    with socket.socket(socket.AF_UNIX) as daemon, daemon.makefile("rb") as answer:
        daemon.settimeout(TIMEOUT)
        daemon.connect(address)
        daemon.sendall(f"GET /images/{quote(image, '/:@')}/json HTTP/1.0\r\n\r\n".encode())
        head, _, body = answer.read().partition(b"\r\n\r\n")
    return store.digest(body, 16) if head.split()[1:2] == [b"200"] else ""
