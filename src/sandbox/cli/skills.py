"""`skills import` and `skills list`."""

from __future__ import annotations

from pathlib import Path
from textwrap import shorten

import click

from sandbox import sources
from sandbox.agents import skillfolders
from sandbox.agents.shares import libraries
from sandbox.cli.output import emit_json, json_option, sayer, table
from sandbox.errors import SandboxError
from sandbox.launch import host as machine
from sandbox.launch.options import Options
from sandbox.launch.settings import locate
from sandbox.spec import Host, Workspace


@click.group()
def skills() -> None:
    """Import skills for every agent, or list them."""


def whereabouts(options: Options, *, need_workspace: bool = False) -> tuple[Host, Workspace | None]:
    try:
        return locate(options)
    except SandboxError:
        if need_workspace or options.dir:
            raise
        return machine.observe(), None


@skills.command("import")
@click.argument("path", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--workspace", "local", is_flag=True, help="For this workspace only.")
@click.option("-f", "--force", is_flag=True, help="Replace skills of the same name.")
@click.pass_obj
def import_(options: Options, path: Path, local: bool, force: bool) -> None:
    """Copy one skill's folder, or a folder of them. Every agent then has them, read-only."""
    host, workspace = whereabouts(options, need_workspace=local)
    found = skillfolders.find(
        sources.resolve(path.absolute(), [workspace.root] if workspace else [])
    )
    library = libraries(host, workspace)["workspace" if local else "user"]
    skillfolders.install(found, library, replace=force)
    sayer(options)(f"imported {', '.join(skill.name for skill in found)} into {library}")


@skills.command("list")
@json_option
@click.pass_obj
def list_(options: Options, as_json: bool) -> None:
    """List the imported skills that apply here. To remove one, delete its folder."""
    rows = []
    for scope, library in libraries(*whereabouts(options)).items():
        for folder in skillfolders.folders_in(library):
            try:
                text = skillfolders.read(folder).description
            except SandboxError as error:
                text = error.problem
            rows.append({"name": folder.name, "scope": scope, "path": folder, "description": text})
    if as_json:
        emit_json(rows)
    elif rows:
        table(
            ("NAME", "SCOPE", "PATH", "DESCRIPTION"),
            [(r["name"], r["scope"], r["path"], shorten(str(r["description"]), 60)) for r in rows],
        )
    else:
        sayer(options)("no skills are imported; see `sandbox skills import --help`")
