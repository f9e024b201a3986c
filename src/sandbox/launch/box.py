"""A running sandbox, and commands in it."""

from __future__ import annotations

import io
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from shutil import disk_usage
from typing import Any, NamedTuple

from sandbox.errors import SandboxError
from sandbox.guest import wire
from sandbox.launch import link, registry, stdio
from sandbox.launch.channel import Channel
from sandbox.launch.prepare import Launch
from sandbox.text import printable

VERDICT_WAIT = 5.0  # seconds for the keeper to find out why its container went
MAX_OUTPUT = 64 << 20


class Result(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes


class Box(NamedTuple):
    launch: Launch
    say: Callable[[str], None]  # progress, for the user

    def dial(self, request: dict[str, Any]) -> socket.socket:
        """A stream to the guest. Reading from it waits for the container to start."""
        with self.explained():
            return link.dial(self.launch.facts.run, request)

    def attach(self, argv: Sequence[str], *, typed: bool = True) -> int:
        """Run a command on our own stdio. Without `typed`, it reads a pipe but no keyboard."""
        terminal = stdio.terminal()
        artifacts = str(self.launch.facts.workspace.root / "tmp")
        merged = os.path.sameopenfile(1, 2)  # as after `2>&1`, where the order of lines matters
        how = {"terminal": terminal, "merged": merged, "artifacts": artifacts}
        with self.command(argv, **how) as channel:
            status = stdio.relay(channel, on_terminal=bool(terminal), typed=typed)
        if why := registry.why_ended(self.launch.facts.run):
            raise why
        return status

    def capture(self, argv: Sequence[str]) -> Result:
        """Run a command with no input, and keep its output."""
        out, errors = io.BytesIO(), io.BytesIO()
        sinks = {wire.STDOUT: out, wire.STDERR: errors}
        size = 0
        with self.command(argv) as channel:
            channel.send(wire.STDIN)
            for kind, payload in channel.frames():
                size += len(payload)
                if size > MAX_OUTPUT:
                    raise SandboxError(
                        f"`{printable(argv[0])}` in the sandbox wrote over {MAX_OUTPUT >> 20} MiB.",
                        "Look at its work with `sandbox shell`.",
                    )
                if kind in sinks:
                    sinks[kind].write(payload)
        return Result(channel.status, out.getvalue(), errors.getvalue())

    @contextmanager
    def command(self, argv: Sequence[str], **more: object) -> Iterator[Channel]:
        umask = os.umask(0o077)
        os.umask(umask)
        request = {
            "op": "run",
            "argv": list(argv),
            "env": dict(self.launch.plan.env),
            "cwd": str(self.launch.facts.workspace.cwd),
            "umask": umask,
            **more,
        }
        with self.dial(request) as stream, self.explained():
            wire.read_message(stream)
            yield Channel(stream)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a broken link into its cause."""
        try:
            yield
        except (ConnectionError, FileNotFoundError):
            raise self.verdict() from None

    def verdict(self) -> SandboxError:
        run = self.launch.facts.run
        deadline = time.monotonic() + VERDICT_WAIT
        while registry.is_running(run.dir) and time.monotonic() < deadline:
            time.sleep(0.01)
        if why := registry.why_ended(run):
            return why
        if disk_usage(run.dir.parent).free < 1 << 16:  # so the keeper could not say why
            return SandboxError(
                f"No space is left for {run.dir.parent}.", "Free some space on that disk."
            )
        if registry.is_running(run.dir):
            cause = "The command was killed inside the sandbox, with the process that relays it."
        elif (run.dir / "ended.json").exists():
            cause = "The sandbox ended with the command that had started it."
        else:
            log = run.dir / "keeper.log"
            lines = log.read_text(errors="replace").splitlines()[-12:] if log.exists() else []
            cause = "The sandbox's keeper process died, and the container with it."
            cause += "".join(f"\n  {printable(line)}" for line in lines)
        return SandboxError(cause, "Run the command again; `sandbox diff` shows what it changed.")
