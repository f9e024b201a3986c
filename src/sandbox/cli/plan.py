"""`sandbox plan`."""

from __future__ import annotations

import shlex

import click

from sandbox.cli.output import emit_json, json_option, table
from sandbox.engine.argv import render
from sandbox.launch.options import Options
from sandbox.launch.prepare import Launch, prepare
from sandbox.launch.settings import scope
from sandbox.sources import within
from sandbox.spec import Mount
from sandbox.text import printable


def engine_command(launch: Launch) -> list[str]:
    return render(launch.plan, launch.facts.engine, launch.facts.host)


@click.command()
@json_option
@click.pass_obj
def plan(options: Options, as_json: bool) -> None:
    """Show what a sandbox here would see and reach, and the engine's command. Starts nothing."""
    launch = prepare(scope(options))
    engine, made = launch.facts.engine, launch.plan
    about = {
        "workspace": str(launch.facts.workspace.root),
        "agent": launch.config.agent,
        "engine": f"{engine.kind} {engine.version}, {'rootless' if engine.rootless else 'rootful'}",
        "runtime": made.runtime or "the engine's default",
        "image": made.image,
        **made.about,
    }
    if as_json:
        mounts = [
            {"source": m.source, "target": m.target, "access": access(m), "reason": m.reason}
            for m in made.mounts
        ]
        argv = engine_command(launch)
        emit_json({**about, "mounts": mounts, "env": sorted(made.env), "argv": argv})
        return
    for heading, text in (about | {"variables": " ".join(sorted(made.env))}).items():
        click.echo(f"{click.style(f'{heading:<12}', bold=True)} {printable(text)}")
    click.echo()
    table(
        ("ACCESS", "INSIDE", "FROM", "WHY"),
        ((access(m), m.target, origin(m, launch), m.reason) for m in made.mounts),
    )
    click.echo(f"\n{printable(shlex.join(engine_command(launch)))}")


def access(mount: Mount) -> str:
    return "rw" if mount.writable else "ro"


def origin(mount: Mount, launch: Launch) -> str:
    """Short for the common cases; the command below the table has every path in full."""
    if mount.source == mount.target:
        return "(same path)"
    if within(mount.source, launch.facts.run.dir):
        return "(generated)"
    if within(mount.source, launch.facts.host.dirs.state):
        return "(our state)"
    return "(our code)" if mount.source == launch.facts.guest else str(mount.source)
