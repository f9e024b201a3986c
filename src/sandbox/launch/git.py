"""Git before and after a command."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sandbox.spec import Workspace

if TYPE_CHECKING:
    from sandbox.launch.box import Box
    from sandbox.launch.prepare import Launch, Scope


def prepare(launch: Launch) -> None:
    pass


@contextmanager
def session(box: Box, notes: list[str]) -> Iterator[None]:
    yield


def waiting(workspace: Workspace) -> str:
    return ""


def unpulled(scope: Scope) -> str:
    return ""
