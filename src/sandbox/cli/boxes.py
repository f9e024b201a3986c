"""The commands that keep, stop, list and delete sandboxes."""

from __future__ import annotations

import shlex
import time
from contextlib import suppress

import click

from sandbox.cli.output import emit_json, json_option, sayer, table
from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.launch import host as machine
from sandbox.launch import lifecycle, registry, settings
from sandbox.launch.options import Options
from sandbox.text import count, printable
from sandbox.workspace.discover import command


@click.command()
@click.option(
    "--idle",
    type=click.FloatRange(min=0, min_open=True, max=525_600),
    default=60,
    show_default=True,
    metavar="MINUTES",
    help="Stop after this long with no command.",
)
@click.pass_obj
def up(options: Options, idle: float) -> None:
    """Keep this workspace's sandbox running, so that later commands start at once."""
    from sandbox.cli.plan import engine_command
    from sandbox.launch.prepare import prepare
    from sandbox.launch.up import up as keep

    launch, say = prepare(settings.scope(options)), sayer(options)
    if options.dry_run:
        click.echo(shlex.join(engine_command(launch)))
    elif keep(launch, idle * 60, say):
        stop_it = command(launch.facts.workspace, "stop")
        say(f"up until {stop_it}, or until idle for {idle:g} min")
    else:
        say("already up, with the idle time that it was started with")


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Stop those of every workspace.")
@click.pass_obj
def stop(options: Options, everywhere: bool) -> None:
    """Stop this workspace's sandboxes, isolated ones too, and its schedule.

    Files, conversations and commits are kept."""
    host, workspace = (settings.locate_if_any if everywhere else lifecycle.locate_even_gone)(
        options
    )
    config = Config()
    with suppress(SandboxError):  # a broken config file must not keep a sandbox running
        config = settings.all_layers(host, workspace, options).config()
    workspace = None if everywhere else workspace
    plans = lifecycle.stop_schedules(host, workspace)
    boxes = lifecycle.stop(host, config, workspace)
    stopped = [count(boxes, "sandbox", "sandboxes")] if boxes else []
    stopped += [count(plans, "schedule")] if plans else []
    sayer(options)(f"stopped {' and '.join(stopped)}" if stopped else "nothing is running")


@click.command()
@json_option
def ls(as_json: bool) -> None:
    """List every workspace that has a sandbox, running or not, with its unpulled work."""
    from sandbox.launch.git import waiting

    dirs = machine.observe().dirs
    records = registry.running(dirs)
    rows = [
        (workspace, [record for record in records if record.slot == workspace.slot])
        for workspace in lifecycle.stored(dirs)
    ]
    if as_json:
        emit_json(
            [
                {
                    "workspace": workspace.root,
                    "exists": lifecycle.is_there(workspace),
                    "isolated": workspace.isolated,
                    "scheduled": lifecycle.is_scheduled(workspace),
                    "unpulled": waiting(workspace) or None,
                    "running": [
                        {key: getattr(record, key) for key in SHOWN} for record in its_records
                    ],
                }
                for workspace, its_records in rows
            ]
        )
        return
    table(
        ("WORKSPACE", "ISOLATED", "RUNNING", "UNPULLED"),
        (
            (
                w.root if lifecycle.is_there(w) else f"{w.root} (gone)",
                w.isolated or "-",
                ", ".join([*map(describe, its), *["a schedule"] * lifecycle.is_scheduled(w)])
                or "-",
                waiting(w) or "-",
            )
            for w, its in rows
        ),
    )


SHOWN = ("name", "agent", "network", "kept", "pid", "started")


def describe(record: registry.Record) -> str:
    minutes = int(time.time() - record.started) // 60
    return f"{record.run.id} ({'kept up, ' if record.kept else ''}{minutes} min)"


@click.command()
@click.option("-f", "--force", is_flag=True, help="Stop it first, and lose any unpulled work.")
@click.pass_obj
def rm(options: Options, force: bool) -> None:
    """Delete this workspace's home, conversations, snapshots and private git directory.

    Its trust, audit logs and imported skills go too. Your own files and network rules stay.
    For a project that you have deleted, name its old path with --dir.
    """
    host, workspace = lifecycle.locate_even_gone(options)
    if not (workspace.slot if workspace.isolated else workspace.store).exists():
        sayer(options)("nothing is stored for this workspace")
        return
    if force:
        lifecycle.stop_schedules(host, workspace)
        lifecycle.end([r for r in registry.running(host.dirs) if r.slot == workspace.slot])
    else:
        from sandbox.launch import git

        lifecycle.require_stopped(host, workspace)
        there = lifecycle.is_there(workspace)
        if work := git.unpulled(settings.scope(options)) if there else git.waiting(workspace):
            raise SandboxError(
                f"The sandbox of {printable(workspace.root)} holds unpulled work: {work}.",
                f"Run {lifecycle.how_to_pull(workspace)}, or add --force to lose it.",
            )
    lifecycle.remove(host, workspace)
    sayer(options)("removed")


@click.command("clear-session")
@click.pass_obj
def clear_session(options: Options) -> None:
    """Delete this workspace's conversations, of every agent or of --agent. Settings stay."""
    from sandbox import agents, nofollow

    host, workspace = settings.locate(options)
    lifecycle.require_stopped(host, workspace)
    for name in [options.agent] if options.agent else agents.names():
        for pattern in agents.get(name).conversations:
            for path in list(workspace.home.glob(pattern)):
                nofollow.remove(workspace.home, path.relative_to(workspace.home))
    sayer(options)("conversations deleted")
