"""`sandbox init` and `sandbox config`."""

from __future__ import annotations

import os
from importlib.resources import files
from typing import Any

import click

from sandbox import store
from sandbox.cli.output import emit_json, json_option, sayer, table
from sandbox.config.layers import flatten, user_file
from sandbox.config.schema import WORKSPACE_FILE, MountSpec
from sandbox.errors import SandboxError
from sandbox.launch import host as machine
from sandbox.launch import settings
from sandbox.launch.options import Options
from sandbox.text import printable


@click.command()
@click.option("--global", "for_user", is_flag=True, help="Your own file, for every workspace.")
@click.pass_obj
def init(options: Options, for_user: bool) -> None:
    """Write a commented .sandbox.yaml at the top of this workspace."""
    if for_user:
        path = user_file(machine.observe())
        store.make_dir(path.parent)
    else:
        path = settings.locate(options)[1].root / WORKSPACE_FILE
    template = files("sandbox.config").joinpath("template.yaml").read_bytes()
    try:
        with path.open("xb", buffering=0) as file:
            try:
                file.write(template)
            except OSError:
                os.unlink(path)
                raise
    except FileExistsError:
        raise SandboxError(f"{printable(path)} exists.", "Edit it, or delete it first.") from None
    sayer(options)(f"wrote {path}")


@click.group()
def config() -> None:
    """Show the effective settings, or where they are read from."""


@config.command()
@json_option
@click.pass_obj
def show(options: Options, as_json: bool) -> None:
    """List each setting with its value and origin. The values under env are withheld."""
    layers = settings.layers_anywhere(options)
    values = flatten(layers.config()) | {"env": tuple(layers.values["env"])}
    rows = [(key, value, layers.origins.get(key, "default")) for key, value in values.items()]
    if as_json:
        emit_json({key: {"value": plain(value), "origin": origin} for key, value, origin in rows})
    else:
        table(
            ("KEY", "FROM", "VALUE"), ((key, origin, spell(value)) for key, value, origin in rows)
        )


@config.command()
@click.option("--workspace", "of_workspace", is_flag=True, help="This workspace's file instead.")
@click.pass_obj
def path(options: Options, of_workspace: bool) -> None:
    """Print the path of your config file, whether or not it exists."""
    if of_workspace:
        click.echo(settings.locate(options)[1].root / WORKSPACE_FILE)
    else:
        click.echo(user_file(machine.observe()))


def plain(value: Any) -> Any:
    if isinstance(value, MountSpec):
        return f"{value.source}:{value.target}:{'rw' if value.writable else 'ro'}"
    return [plain(item) for item in value] if isinstance(value, tuple) else value


def spell(value: Any) -> str:
    """Much as it would be written in the file."""
    value = plain(value)
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)
