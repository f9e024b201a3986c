"""`sandbox pull`."""

from __future__ import annotations

import click

from sandbox.cli.output import sayer
from sandbox.launch.options import Options
from sandbox.text import printable


@click.command()
@click.option("--merge", is_flag=True, help="If you committed too, join both with a merge commit.")
@click.pass_obj
def pull(options: Options, merge: bool) -> None:
    """Bring the sandbox's commits, branches and stashes here. Your files are not touched."""
    from sandbox.launch import pull, settings

    say, quiet = sayer(options), True
    for line in pull.pull(settings.scope(options), say, merge=merge):
        click.echo(printable(line))
        quiet = False
    if quiet:
        say("nothing to pull")
