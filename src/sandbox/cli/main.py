"""The entry point: our options and the table of commands."""

from __future__ import annotations

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Any, get_args

import click

from sandbox import __version__
from sandbox.cli import output
from sandbox.cli.words import AGENT, sort_words
from sandbox.launch.options import Options

# Name, module and summary. A module is imported only when its command runs.
COMMANDS = {
    "exec": ("run", "Run the agent once on a prompt; - reads it from stdin."),
    "run": ("run", "Run any command in the sandbox."),
    "shell": ("run", "Open bash in the sandbox."),
    "diff": ("changes", "Show what the last run changed."),
    "undo": ("changes", "Take the last run's changes back."),
    "pull": ("pull", "Bring the sandbox's commits to your repository."),
    "up": ("boxes", "Keep a sandbox running for later commands to join."),
    "stop": ("boxes", "Stop this workspace's sandboxes."),
    "ls": ("boxes", "List sandboxes and their unpulled work."),
    "rm": ("boxes", "Delete what is stored for this workspace."),
    "clear-session": ("boxes", "Delete this workspace's conversations."),
    "login": ("login", "Log the agent in; the credential stays on the host."),
    "logout": ("login", "Forget what `sandbox login` kept."),
    "plan": ("plan", "Show mounts, network, credentials and the engine's command."),
    "policy": ("policy", "Explain or change the network policy."),
    "log": ("log", "Read the audit log."),
    "init": ("config", "Write a commented config file."),
    "config": ("config", "Show the effective settings, or where they are read from."),
    "trust": ("trust", "Accept what this workspace's .sandbox.yaml loosens."),
    "image": ("image", "Build, pull or remove images."),
    "skills": ("skills", "Import skills for every agent, or list them."),
    "cron": ("cron", "Run the agent on a schedule."),
    "doctor": ("doctor", "Check the set-up, and say how to fix it."),
    "completion": ("completion", "Print the completion script for bash, zsh or fish."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != AGENT and cmd_name not in COMMANDS:
            return None
        module = import_module(f"sandbox.cli.{COMMANDS.get(cmd_name, COMMANDS['run'])[0]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


def choices(ctx: click.Context, option: click.Parameter, typed: str) -> list[str]:
    from sandbox import agents
    from sandbox.config.layers import KEYS

    key = "network.mode" if option.name == "network" else str(option.name)
    return [word for word in get_args(KEYS[key]) or agents.names() if word.startswith(typed)]


@click.group(
    "sandbox",
    cls=Commands,
    subcommand_metavar="[COMMAND | AGENT ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--agent",
    metavar="NAME",
    shell_complete=choices,
    help="codex (the default), claude or opencode.",
)
@click.option("--no-continue", is_flag=True, help="Start a new conversation.")
@click.option(
    "--network",
    metavar="MODE",
    shell_complete=choices,
    help="practical (the default), strict, off, open or host.",
)
@click.option(
    "--publish", metavar="PORT", multiple=True, help="Serve a port on the host's loopback."
)
@click.option("--host-port", metavar="PORT", multiple=True, help="Reach one port of the host.")
@click.option(
    "--ro", type=click.Path(readable=False), multiple=True, help="Share a path, read-only."
)
@click.option(
    "--rw", type=click.Path(readable=False), multiple=True, help="Share a path, writable."
)
@click.option("--env", metavar="NAME[=VALUE]", multiple=True, help="Set or pass on a variable.")
@click.option("--read-only", is_flag=True, help="Make the workspace read-only.")
@click.option("--isolated", metavar="NAME", help="Work in a separate checkout of that name.")
@click.option("--clean", is_flag=True, help="Share no mounts, tools, skills or settings.")
@click.option("--dir", type=click.Path(readable=False), help="Act as if started there.")
@click.option("--full", is_flag=True, help="Use the image with compilers, a browser and more.")
@click.option("--image", metavar="NAME", help="Use this image as it is.")
@click.option("--engine", metavar="NAME", shell_complete=choices, help="podman, docker or apple.")
@click.option("--runtime", metavar="NAME", help="The OCI runtime, such as runc.")
@click.option("--dry-run", is_flag=True, help="Print the engine's command and stop.")
@click.option("--quiet", is_flag=True, help="Print errors only, and no summary.")
@click.option("--debug", is_flag=True, help="Print the engine's command, and tracebacks.")
@click.version_option(__version__, message="sandbox %(version)s")
@click.pass_context
def cli(ctx: click.Context, /, **options: Any) -> None:
    """Run a coding agent with approvals off, in a container over this project.

    With no command, opens the agent and continues this directory's last conversation. Words
    that are not ours go to the agent, as does everything after `exec` or `--`.
    """
    ctx.obj = Options(**options)
    if ctx.obj.dry_run and ctx.invoked_subcommand not in DRY_RUNS:
        raise click.UsageError(f"`{ctx.invoked_subcommand}` has no --dry-run.")


DRY_RUNS = (AGENT, "exec", "run", "shell", "up", "plan", "undo")


def invoke(words: list[str]) -> int:
    """Run a command line and return its exit status."""
    words = sort_words(words, cli, COMMANDS)
    debug = "--debug" in words[: words.index("--") if "--" in words else None]
    return output.reported(lambda: cli.main(words, "sandbox", standalone_mode=False), debug=debug)


def main() -> None:
    gc.set_threshold(100_000)  # start-up makes many objects and next to no garbage
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, so the next file that we open would take its place
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    status = invoke(sys.argv[1:])
    if status == -signal.SIGINT:  # a shell ends a loop for this, and not for a status of 130
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    os._exit(status)  # tearing the interpreter down would add a tenth to a short command
