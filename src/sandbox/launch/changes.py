"""Snapshots round a command, and what the summary says of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sandbox.workspace import guards


@contextmanager
def session(box: Any, notes: list[str]) -> Iterator[None]:
    guards.remember(box.launch.facts.workspace, box.launch.facts.guards)
    yield
