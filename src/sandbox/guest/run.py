"""Runs one command for the host, on a terminal or on pipes, and relays its streams.

Whatever the command starts is ended with it, or when the host hangs up.
"""

from __future__ import annotations

import fcntl
import os
import select
import signal
import socket
import termios

from . import processes, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

IUTF8 = 0o40000  # Python's termios has it from 3.13


def serve(stream: socket.socket, request: dict[str, Any], setup: dict[str, Any]) -> None:
    processes.prctl(processes.PR_SET_CHILD_SUBREAPER, 1)
    artifacts = request.get("artifacts", "")
    unused = artifacts and not has_entries(artifacts)
    command = Command(stream, request, setup)
    try:
        status = command.relay()
    finally:
        # Leftovers get a moment; a command whose client left gets time to save its state.
        processes.end_descendants(1.0 if command.status is None else 0.2)
        if unused and has_entries(artifacts):
            ignore_in_git(artifacts)
    command.drain()
    stream.sendall(wire.frame(wire.EXIT, status.to_bytes(2, "big", signed=True)))


def has_entries(directory: str) -> bool:
    try:
        with os.scandir(directory) as entries:
            return any(entries)
    except OSError:
        return False


def ignore_in_git(directory: str) -> None:
    try:
        with open(f"{directory}/.gitignore", "x") as file:
            file.write("*\n")
    except OSError:
        pass


class Command:
    def __init__(self, stream: socket.socket, request: dict[str, Any], setup: dict[str, Any]):
        self.stream = stream
        self.status: int | None = None
        self.unwritten: list[bytes] = []  # input, in the host's chunks; an empty one ends it
        self.unsent = wire.message({"started": True})
        self.alarm = processes.child_alarm()
        self.terminal: int | None = None
        self.outputs: dict[int, int] = {}  # frame kind by descriptor
        terminal = request.get("terminal")
        if terminal:
            self.terminal, inner = open_terminal(terminal)
            self.input = os.dup(self.terminal)
            self.outputs[self.terminal] = wire.STDOUT
            stdio = [inner, inner]
        else:
            inner, self.input = os.pipe()
            stdio = [inner, self.pipe(wire.STDOUT)]
        stdio.append(stdio[1] if request.get("merged") else self.pipe(wire.STDERR))
        for descriptor in (self.input, *self.outputs):
            os.set_blocking(descriptor, False)
        self.pid = processes.fork(lambda: become(request, setup, stdio))
        for descriptor in set(stdio):
            os.close(descriptor)

    def pipe(self, kind: int) -> int:
        readable, writable = os.pipe()
        self.outputs[readable] = kind
        return writable

    def relay(self) -> int:
        """Never blocks on one stream, so a signal gets through even when the rest is stuck."""
        while self.status is None:
            readers = [self.stream.fileno(), self.alarm, *(() if self.unsent else self.outputs)]
            writers = [self.stream.fileno()] if self.unsent else []
            writers += [self.input] if self.unwritten else []
            readable, writable, _ = select.select(readers, writers, [])
            if self.stream.fileno() in writable:
                self.unsent = self.unsent[self.stream.send(self.unsent, socket.MSG_DONTWAIT) :]
            if self.input in writable:
                self.feed()
            for descriptor in self.outputs.keys() & readable:
                self.collect(descriptor)
            if self.stream.fileno() in readable:
                self.obey(*wire.read_frame(self.stream))
            if self.alarm in readable:
                os.read(self.alarm, 4096)
                self.notice(processes.reap(os.WUNTRACED).get(self.pid))
        return self.status

    def notice(self, news: int | None) -> None:
        if news is None:
            return
        if os.WIFSTOPPED(news):
            self.unsent += wire.frame(wire.STOPPED)
        else:
            self.status = os.waitstatus_to_exitcode(news)

    def obey(self, kind: int, payload: bytes) -> None:
        if kind == wire.STDIN and self.input >= 0:
            self.unwritten.append(payload)
        elif kind == wire.RESIZE and self.terminal is not None:
            termios.tcsetwinsize(self.terminal, wire.SIZE.unpack(payload))
        elif kind == wire.SIGNAL:
            processes.send(-self.pid, signal.Signals[payload.decode()])
        elif kind == wire.CLOSED:  # the reader left, so the writer should get SIGPIPE
            for descriptor, its_kind in list(self.outputs.items()):
                if its_kind == payload[0] and descriptor != self.terminal:
                    del self.outputs[descriptor]
                    os.close(descriptor)

    def feed(self) -> None:
        chunk = self.unwritten[0]
        try:
            written = os.write(self.input, chunk) if chunk else 0
        except BlockingIOError:
            return
        except OSError:  # the command closed its input
            chunk = b""
        if not chunk:
            os.close(self.input)
            self.input, self.unwritten = -1, []
        elif written < len(chunk):
            self.unwritten[0] = chunk[written:]
        else:
            del self.unwritten[0]
            self.unsent += wire.frame(wire.WRITTEN)

    def collect(self, descriptor: int) -> bool:
        """Whether there was output."""
        try:
            data = os.read(descriptor, wire.CHUNK)
        except BlockingIOError:
            return False
        except OSError:  # how a terminal says that nobody has it open
            data = b""
        if data:
            self.unsent += wire.frame(self.outputs[descriptor], data)
        else:
            del self.outputs[descriptor]
        return bool(data)

    def drain(self) -> None:
        for descriptor in list(self.outputs):
            while self.collect(descriptor):
                pass
        self.stream.sendall(self.unsent)


def open_terminal(wanted: dict[str, Any]) -> tuple[int, int]:
    """We lead its session, so the command is an ordinary job there and Ctrl-Z can stop it."""
    outer, inner = os.openpty()
    os.setsid()
    fcntl.ioctl(inner, termios.TIOCSCTTY, 0)
    termios.tcsetwinsize(inner, wanted["size"])
    modes = termios.tcgetattr(inner)
    modes[0] |= IUTF8
    modes[6][termios.VERASE] = wanted["erase"]
    termios.tcsetattr(inner, termios.TCSANOW, modes)
    return outer, inner


def become(request: dict[str, Any], setup: dict[str, Any], stdio: list[int]) -> NoReturn:
    for number, descriptor in enumerate(stdio):
        os.dup2(descriptor, number)
    os.setpgid(0, 0)
    if request.get("terminal"):
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        os.tcsetpgrp(0, os.getpid())
    for name in ("HUP", "INT", "QUIT", "TERM", "PIPE", "XFSZ", "TTOU"):
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_DFL)
    os.umask(request["umask"])
    if setup["audit"]:  # only now, so that the command cannot trace the process that relays it
        processes.prctl(processes.PR_SET_DUMPABLE, 1)
    env = {name: value for name, value in os.environ.items() if value}
    env["PATH"] = ":".join([*setup["path"], env.get("PATH", os.defpath)])
    env |= {"PWD": request["cwd"], **request["env"]}
    argv = request["argv"]
    thing, status = request["cwd"], 125
    try:
        os.chdir(thing)
        thing, status = argv[0], 127
        os.execvpe(thing or " ", argv, env)
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        cause = "not found in the sandbox" if missing else error.strerror
        fix = "\n  Run it from the top of the workspace." if status == 125 else ""
        os.write(2, f"sandbox: {thing!r}: {cause}{fix}\n".encode())
        os._exit(126 if status == 127 and not missing else status)
