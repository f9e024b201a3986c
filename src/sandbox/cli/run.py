"""The commands that run something in the sandbox."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

import click

from sandbox import agents
from sandbox.cli.output import say, sayer
from sandbox.cli.words import AGENT
from sandbox.launch import auth, session
from sandbox.launch.options import Options
from sandbox.launch.prepare import Launch, prepare
from sandbox.launch.settings import scope


@click.command(AGENT, hidden=True)
@click.argument("args", nargs=-1)
@click.pass_obj
def agent(options: Options, args: tuple[str, ...]) -> int:
    launch = prepare(scope(options), args)
    profile, workspace = agents.get(launch.config.agent), launch.facts.workspace
    if profile.needs_model(args) and not options.dry_run:
        auth.require(launch)
    resume = not options.no_continue
    argv = profile.command(args, resume=resume, home=workspace.home, cwd=workspace.cwd)
    return perform(options, launch, argv)


@click.command("exec")
@click.argument("args", nargs=-1)
@click.pass_obj
def exec_(options: Options, args: tuple[str, ...]) -> int:
    """Run the agent once on a prompt; - reads it from stdin."""
    asks_help = args[:1] in (("-h",), ("--help",))
    launch = prepare(scope(options)) if asks_help else agent_launch(options, args)
    # An agent waits for the end of any stdin that is not a terminal.
    argv = agents.get(launch.config.agent).exec_command(args)
    return perform(options, launch, argv, typed="-" in args)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.Path(readable=False))
@click.pass_obj
def run(options: Options, command: tuple[str, ...]) -> int:
    """Run any command in the sandbox: `sandbox run -- make test`."""
    return perform(options, prepare(scope(options)), command)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("args", nargs=-1)
@click.pass_obj
def shell(options: Options, args: tuple[str, ...]) -> int:
    """Open bash in the sandbox: beside the agent, if one is running here."""
    return perform(options, prepare(scope(options)), ["bash", *args], kept_only=False)


def agent_launch(options: Options, args: Sequence[str] = ()) -> Launch:
    launch = prepare(scope(options), args)
    if not options.dry_run:
        auth.require(launch)
    return launch


def perform(options: Options, launch: Launch, argv: Sequence[str], **how: bool) -> int:
    if options.dry_run or options.debug:
        from sandbox.cli.plan import engine_command

        click.echo(shlex.join(engine_command(launch)), err=not options.dry_run)
        say(f"then, over the link: {shlex.join(argv)}")
    return 0 if options.dry_run else session.run(launch, argv, sayer(options), **how)
