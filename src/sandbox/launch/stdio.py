"""Makes a command in the sandbox behave as if it ran on our stdio.

Bytes, window sizes and signals cross the link; no descriptor does.
"""

from __future__ import annotations

import errno
import os
import select
import signal
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from sandbox.errors import SandboxError
from sandbox.guest import wire
from sandbox.launch.channel import Channel, shell_status

FORWARDED = (signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
FATAL = (signal.SIGHUP, signal.SIGTERM)
GRACE = 3  # seconds between forwarding a fatal signal and ending the command ourselves

# What a full-screen program that was killed could not undo: the alternate screen, a hidden
# cursor, mouse and focus reports, bracketed paste, extended keys and colours.
RESET = b"\x1b[<u\x1b[?1047l\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[0m\r\n"


class GaveUp(Exception):
    """The command outlasted a fatal signal."""


def in_foreground() -> bool:
    """A background job that touches its terminal is stopped."""
    with suppress(OSError):  # not our controlling terminal, so the rule does not apply
        return os.tcgetpgrp(0) == os.getpgrp()
    return True


def terminal() -> dict[str, Any] | None:
    """The terminal that the command should get, if any."""
    if not (os.isatty(0) and os.isatty(1) and in_foreground()):
        return None
    erase = termios.tcgetattr(0)[6][termios.VERASE]
    return {"size": termios.tcgetwinsize(1), "erase": ord(erase)}


def relay(channel: Channel, *, on_terminal: bool, typed: bool) -> int:
    """Returns the command's status as a shell gives it; but -SIGINT if that is what ended it."""
    received: list[int] = []

    def forward(number: int, _: object = None) -> None:
        channel.send(wire.SIGNAL, signal.Signals(number).name.encode())
        received.append(number)
        if number in FATAL:
            signal.alarm(GRACE)

    def give_up(*_: object) -> None:
        raise GaveUp

    def resize(*_: object) -> None:
        with suppress(termios.error):
            channel.send(wire.RESIZE, wire.SIZE.pack(*termios.tcgetwinsize(1)))

    with ExitStack() as stack, suppress(GaveUp):
        for number in (*FORWARDED, *FATAL, signal.SIGTSTP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                stack.enter_context(handling(number, forward))
        stack.enter_context(handling(signal.SIGALRM, give_up))
        stack.callback(signal.alarm, 0)
        raw = stack.enter_context(ExitStack())
        if on_terminal:
            stack.enter_context(handling(signal.SIGWINCH, resize))
            stack.callback(lambda: -signal.SIGINT != channel.status < 0 and write(1, RESET))
            raw.enter_context(raw_mode())
            resize()
        if on_terminal or not os.isatty(0) or (typed and in_foreground()):
            channel.feed(stack.enter_context(reading_stdin(on_terminal)))
        else:
            channel.send(wire.STDIN)
        for kind, payload in channel.frames():
            if kind in (wire.STDOUT, wire.STDERR):
                if not write(1 if kind == wire.STDOUT else 2, payload):
                    channel.send(wire.CLOSED, bytes([kind]))
            elif kind == wire.STOPPED and (on_terminal or signal.SIGTSTP in received):
                raw.close()
                with handling(signal.SIGTSTP, signal.SIG_DFL):  # returns after `fg`
                    os.kill(0 if on_terminal else os.getpid(), signal.SIGTSTP)
                if on_terminal:  # after `bg` this stops us again, as it would the command
                    raw.enter_context(raw_mode())
                    resize()
                forward(signal.SIGCONT)
        if channel.status != -signal.SIGINT:
            return shell_status(channel.status)
        if on_terminal:  # in raw mode, a script that runs us did not get the Ctrl-C
            with handling(signal.SIGINT, signal.SIG_IGN):
                os.kill(0, signal.SIGINT)
        return channel.status
    return 128 + next(number for number in received if number in FATAL)


@contextmanager
def handling(number: int, handler: Any) -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


@contextmanager
def raw_mode() -> Iterator[None]:
    """Every key, Ctrl-C too, goes to the terminal inside as a byte."""
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal may have been closed
            termios.tcsetattr(0, termios.TCSADRAIN, modes)


@contextmanager
def reading_stdin(on_terminal: bool) -> Iterator[Callable[[], bytes]]:
    """A reader that stops with the command, so that later keys go to the user's shell."""
    done, finish = os.pipe()

    def read() -> bytes:
        with suppress(OSError):
            while done not in select.select([0, done], [], [])[0]:
                if not on_terminal and is_taken():
                    time.sleep(0.05)
                    continue
                with suppress(BlockingIOError):
                    return os.read(0, wire.CHUNK)
        return b""

    try:
        yield read
    finally:
        os.close(finish)


def is_taken() -> bool:
    """Whether another program of our pipeline, a pager or a password prompt, has the keyboard."""
    usual = termios.ICANON | termios.ECHO
    with suppress(termios.error):
        return bool(termios.tcgetattr(0)[3] & usual != usual) or not in_foreground()
    return False


def write(descriptor: int, data: bytes) -> bool:
    """Whether anybody is still reading."""
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Node, for one, leaves shared pipes non-blocking
            select.select([], [descriptor], [])
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EIO):  # EIO: the terminal hung up
                return False
            raise SandboxError(
                f"Cannot write the command's output: {error.strerror}.", "Send it elsewhere."
            ) from None
    return True
