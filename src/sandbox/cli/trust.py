"""`sandbox trust`."""

from __future__ import annotations

import click

from sandbox.cli.config import spell
from sandbox.cli.output import say
from sandbox.config import trust as trusted
from sandbox.config.layers import Loosening, workspace_file
from sandbox.config.schema import WORKSPACE_FILE
from sandbox.errors import SandboxError
from sandbox.launch.options import Options
from sandbox.launch.settings import locate, user_layers
from sandbox.text import printable


@click.command()
@click.pass_obj
def trust(options: Options) -> None:
    """Print what this workspace's .sandbox.yaml loosens, and accept it until the file changes."""
    host, workspace = locate(options)
    path = workspace.root / WORKSPACE_FILE
    if not path.exists():
        raise SandboxError(f"There is no {printable(path)}.", "`sandbox init` writes one.")
    content = workspace_file(workspace)
    loosened = user_layers(host).add_workspace_file(workspace, content)
    for change in loosened:
        click.echo(printable(describe(change)))
    trusted.record(workspace, content)
    say(f"trusted {path}" + ("" if loosened else ", which loosens nothing"))


def describe(change: Loosening) -> str:
    key, old, new = change
    if not isinstance(new, tuple):
        return f"{key}: {spell(old)} -> {spell(new)}"
    steps = [f"adds {spell(item)}" for item in new if item not in old]
    steps += [f"drops {spell(item)}" for item in old if item not in new]
    return f"{key}: {', '.join(steps) or 'changes order'}"
