"""What we print. Results go to stdout; everything else goes to stderr."""

from __future__ import annotations

import errno
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import click

from sandbox.errors import FAILURE_STATUS, SandboxError
from sandbox.launch.options import Options
from sandbox.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def say(text: str, colour: str | None = None) -> None:
    lines = "\n".join(printable(line) for line in text.split("\n"))
    prefix = click.style("sandbox:", fg=colour, bold=bool(colour), dim=not colour)
    with suppress(OSError):  # the terminal may be gone, and the exit status still matters
        click.echo(f"{prefix} {lines}", err=True, color=False if os.getenv("NO_COLOR") else None)


def sayer(options: Options) -> Callable[[str], None]:
    """`say`, unless the user asked for quiet."""
    return (lambda text: None) if options.quiet else say


def reported(work: Callable[[], int | None], *, debug: bool) -> int:
    """The exit status of the work. This is the one place where our failures become messages."""
    try:
        return work() or 0
    except click.Abort:
        return -signal.SIGINT
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except (SandboxError, click.ClickException, OSError) as error:
        if debug:
            sys.excepthook(*sys.exc_info())
        problem, fix = explain(error)
        say(f"{problem}\n  {fix}", "red")
    return FAILURE_STATUS


def explain(error: SandboxError | click.ClickException | OSError) -> tuple[str, str]:
    if isinstance(error, SandboxError):
        return error.problem, error.fix
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return (
            f"{error.filename or 'A system call failed'}: {error.strerror or error}.",
            "Free some space on that disk." if full else "Put that right and try again.",
        )
    context = getattr(error, "ctx", None)
    return error.format_message(), f"See `{context.command_path if context else 'sandbox'} --help`."


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that never wrap, so `grep` and `awk` work. Rich would double start-up."""
    cells = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.secho(line.rstrip(), bold=row is cells[0])


def emit_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2, default=str))
