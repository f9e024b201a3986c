"""`sandbox log`: read the audit log."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from sandbox.cli.output import say
from sandbox.config.rules import join
from sandbox.errors import SandboxError
from sandbox.gateway import audit
from sandbox.launch.options import Options
from sandbox.launch.settings import locate
from sandbox.spec import Workspace
from sandbox.text import printable

POLL = 0.2


@click.command()
@click.argument("run", required=False)
@click.option("--all", "every", is_flag=True, help="Every run that is kept, not just the latest.")
@click.option("--refused", is_flag=True, help="Only what was refused.")
@click.option("--follow", "-f", is_flag=True, help="Go on printing, for later runs too.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines.")
@click.pass_obj
def log(
    options: Options, run: str | None, every: bool, refused: bool, follow: bool, as_json: bool
) -> None:
    """Show the audit log of this workspace's latest run, or of RUN."""
    _, workspace = locate(options)
    kept = audit.runs(workspace)
    chosen = [path for path in kept if path.name == run] if run else kept if every else kept[-1:]
    if run and not chosen:
        raise SandboxError(
            f"This workspace has no log of a run {printable(run)}.",
            "The start records in `sandbox log --all` name the runs.",
        )
    if not chosen:
        say("Nothing has run in this workspace yet.")
    readers = {path: audit.Reader(path) for path in chosen}
    if follow and not run:
        readers |= {path: audit.Reader(path, from_now=True) for path in kept if path not in readers}
    wanted = b'"verdict": "refused"' if refused else b""
    for batch in _batches(workspace, readers, wanted, follow=follow, later_runs=not run):
        sys.stdout.writelines(f"{json.dumps(r) if as_json else describe(r)}\n" for r in batch)
        sys.stdout.flush()


def _batches(
    workspace: Workspace,
    readers: dict[Path, audit.Reader],
    wanted: bytes,
    *,
    follow: bool,
    later_runs: bool,
) -> Iterator[list[audit.Record]]:
    while True:
        for reader in readers.values():
            yield reader.read(wanted)
        if not follow:
            return
        time.sleep(POLL)
        if later_runs:
            runs = audit.directory(workspace).glob("*")
            readers = {path: readers.get(path) or audit.Reader(path) for path in runs}


def describe(record: audit.Record) -> str:
    """One line for people. A value is quoted where it could pass for more than one field."""
    fields = {k: v for k, v in record.items() if k != "version" and v is not None and v != ""}
    if record["event"] != "start":
        del fields["run"]
    when = datetime.fromisoformat(fields.pop("time")).astimezone().isoformat(" ", "seconds")[:19]
    words = [when, f"{fields.pop('event'):<7}"]
    if "verdict" in fields:
        words.append(fields.pop("verdict"))
    if "host" in fields:
        words.append(join(fields.pop("host"), fields.pop("port", None)))
    for key, value in fields.items():
        plain = isinstance(value, str) and " " not in value and '"' not in value
        words.append(f"{key}={value if plain else json.dumps(value, ensure_ascii=False)}")
    return printable(" ".join(words))
