"""One command from start to summary, the same in a fresh sandbox and in a running one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sandbox.launch import git, join, network
from sandbox.launch.box import Box
from sandbox.launch.channel import shell_status
from sandbox.launch.prepare import Launch

Say = Callable[[str], None]


def silent(text: str) -> None:
    """For callers that have nothing to report progress to."""


@contextmanager
def opened(launch: Launch, say: Say = silent, *, kept_only: bool = True) -> Iterator[Box]:
    """A sandbox that matches the launch: a running one, or else one that ends with the block."""
    records = join.candidates(launch, kept_only=kept_only)
    with join.joined(launch, records) as theirs:
        if theirs:
            yield Box(theirs, say)
            return
    if records:
        say("starting a new sandbox: the running one has other settings, files or image")
    from sandbox.launch.start import started

    with started(launch, say):
        yield Box(launch, say)


def run(
    launch: Launch, argv: Sequence[str], say: Say, *, typed: bool = True, kept_only: bool = True
) -> int:
    """Run a command on our stdio, then say what it left behind. Returns its status."""
    changed: list[str] = []
    waiting: list[str] = []
    refused: list[str] = []
    try:
        with opened(launch, say, kept_only=kept_only) as box, ExitStack() as steps:
            from sandbox.launch import changes  # loads while the container starts

            steps.enter_context(git.session(box, waiting))
            steps.enter_context(changes.session(box, changed))
            steps.enter_context(network.session(box, refused, argv))
            done = steps.enter_context(network.log_command(box.launch, argv))
            status = box.attach(argv, typed=typed)
            done(shell_status(status))
            return status
    finally:
        for line in (*changed, *waiting, *refused):
            say(line)
