"""`sandbox doctor`."""

from __future__ import annotations

import click

from sandbox.cli.output import emit_json, json_option
from sandbox.launch.doctor import Finding, examine
from sandbox.launch.options import Options
from sandbox.text import printable

COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command()
@json_option
@click.pass_obj
def doctor(options: Options, as_json: bool) -> int:
    """Check the engine, image, config, credentials and link. Exits 1 if a check fails."""
    findings = []
    for finding in examine(options):
        findings.append(finding)
        if not as_json:
            show(finding)
    if as_json:
        emit_json([finding._asdict() for finding in findings])
    return int(any(finding.status == "fail" for finding in findings))


def show(finding: Finding) -> None:
    status = click.style(f"{finding.status:<4}", fg=COLOURS[finding.status])
    first, *rest = f"{finding.detail}\n{finding.fix or ''}".splitlines()
    click.echo(f"{status}  {finding.check:<15}  {printable(first)}")
    for line in rest:
        click.echo(f"{'':<23}{printable(line)}")
