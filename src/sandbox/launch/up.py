"""`sandbox up`: a sandbox that stays for later commands to join."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable

from sandbox import store
from sandbox.launch import git, join, lifecycle, registry
from sandbox.launch.box import Box
from sandbox.launch.keeper import DETACH
from sandbox.launch.prepare import Launch
from sandbox.launch.start import started


def up(launch: Launch, idle: float, say: Callable[[str], None]) -> bool:
    """Whether one had to be started."""
    with store.locked(launch.facts.workspace.store / "up.lock"):
        records = join.candidates(launch, kept_only=True)
        with join.joined(launch, records) as theirs:
            if theirs:
                return False
        for record in records:  # one that is in use ends once it is idle
            with registry.hold(registry.clients(record.run), fcntl.LOCK_EX | fcntl.LOCK_NB) as free:
                pass
            if free:
                lifecycle.end([record])
        with started(launch, say, idle) as lifeline:
            box = Box(launch, say)
            notes: list[str] = []
            with git.session(box, notes):
                box.capture(["true"])
            join.has_image(launch)  # spares the first command the question
            os.utime(registry.clients(launch.facts.run))  # a slow start is not idle time
            lifeline.sendall(DETACH)
        for note in notes:
            say(note)
        return True
