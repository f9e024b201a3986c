"""What we print. Results go to stdout; everything else goes to stderr."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import click

from sandbox.errors import SandboxError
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


def fail(error: SandboxError) -> None:
    say(f"{error.problem}\n  {error.fix}", "red")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that never wrap, so `grep` and `awk` work. Rich would double start-up."""
    cells = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.secho(line.rstrip(), bold=row is cells[0])


def emit_json(value: object) -> None:
    import json

    json.dump(value, sys.stdout, indent=2, default=str)
    sys.stdout.write("\n")
