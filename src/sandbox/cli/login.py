"""`login` and `logout`."""

from __future__ import annotations

import sys

import click

from sandbox import agents
from sandbox.agents.facts import usable
from sandbox.agents.userfiles import UserFiles
from sandbox.cli.output import emit_json, json_option, say, sayer
from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.launch import login as logins
from sandbox.launch.options import Options
from sandbox.launch.settings import anywhere
from sandbox.spec import Host

DEVICE = "--device-auth"


@click.command(context_settings={"ignore_unknown_options": True})
@json_option
@click.argument("args", nargs=-1, metavar="[status | AGENT ARGS]...")
@click.pass_obj
def login(options: Options, as_json: bool, args: tuple[str, ...]) -> int:
    """Log the agent in; the credential stays on the host.

    `sandbox login status` says which credential a run would use, and exits 1 if there is none.
    Other words go to the agent's own login: Codex has --device-auth, for a machine with no
    browser, and --with-api-key. Claude Code's reads a token from a pipe, if given one.
    """
    host, config = anywhere(options)
    profile = agents.get(config.agent)
    if args == ("status",):
        return status(host, config, as_json)
    how = profile.login
    if DEVICE in args and DEVICE not in how.without_browser:
        raise SandboxError(f"{profile.title} has no {DEVICE}.", "Leave it out.")
    if how.result is None and not sys.stdin.isatty():
        result = sys.stdin.buffer.read(logins.MAX_RESULT)
    else:
        code, result = logins.run(host, config, args, sayer(options))
        if code:
            if DEVICE in args:
                say(
                    "if your account has no device login, `sandbox login` uses the browser; over "
                    f"SSH, connect with `ssh -L {how.callback}:localhost:{how.callback}` first"
                )
            return code
        if how.result is None:
            result = click.prompt("Paste that token", hide_input=True, err=True).encode()
    logins.save(host, profile, result)
    sayer(options)(f"the login is kept in {profile.saved_login(host)}")
    for line in outlook(host, config):
        sayer(options)(line)
    return 0


def status(host: Host, config: Config, as_json: bool) -> int:
    problems = ["`auth: none` shares no credential."] if config.auth == "none" else []
    try:
        found = usable(agents.get(config.agent), UserFiles(host), config.auth, problems)
    except SandboxError as error:
        found, problems = (), [str(error)]
    if as_json:
        emit_json([{"provider": c.provider, "kind": c.kind, "origin": c.origin} for c in found])
    elif found:
        click.echo("\n".join(map(repr, found)))
    for problem in problems:
        say(problem)
    return 0 if found else 1


def outlook(host: Host, config: Config) -> list[str]:
    """What to say if runs cannot use what `sandbox login` keeps, or will use something else."""
    profile, lines = agents.get(config.agent), list[str]()
    try:
        found = usable(profile, UserFiles(host), config.auth, lines)
    except SandboxError as error:
        return [str(error)] if profile.saved(host) else []
    if found and not any(one.origin == str(profile.saved_login(host)) for one in found):
        lines.append(f"runs will use the {found[0]!r}")
    return lines


@click.command()
@click.pass_obj
def logout(options: Options) -> None:
    """Forget what `sandbox login` kept. The agent's own login on the host is left alone."""
    host, config = anywhere(options)
    sayer(options)(logins.forget(host, config))
    for line in outlook(host, config):
        sayer(options)(line)
