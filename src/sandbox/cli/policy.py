"""`sandbox policy`: explain and change what the gateway allows."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

import click

from sandbox.cli.output import emit_json, json_option, say, table
from sandbox.config import rules
from sandbox.config.schema import UNFILTERED
from sandbox.errors import SandboxError
from sandbox.gateway import stored
from sandbox.launch.options import Options
from sandbox.launch.settings import Scope, scope
from sandbox.text import printable

ACTIONS = ("allow", "block")

everywhere_option = click.option(
    "--global", "everywhere", is_flag=True, help="For every workspace, not just this one."
)
rules_argument = click.argument("texts", metavar="RULE...", nargs=-1, required=True)


@click.group()
def policy() -> None:
    """Explain or change the network policy.

    A rule is example.com, *.example.com, 10.1.2.3 or 10.0.0.0/8, with an optional :port.
    Changes take effect at once, in running sandboxes too.
    """


@policy.command("test")
@click.argument("destination", metavar="HOST[:PORT]")
@json_option
@click.pass_obj
def explain(options: Options, destination: str, as_json: bool) -> int:
    """Give the verdict on a host or URL, and the rule behind it. Exits 1 for a refusal.

    An allowed name is looked up. Nothing is dialled. The port is 443 unless given.
    """
    from sandbox.gateway.router import Router

    try:
        host, port = rules.destination(destination.strip())
    except ValueError as error:
        raise SandboxError(f"{error}.", "Give a host, host:port or a URL.") from None
    here = scope(options)
    files = stored.paths(here.host, here.workspace).values()
    route = Router(here.config.network, files, here.host.environ).route(host, port)
    allowed, rule, fix = route.verdict
    result = {
        "host": host,
        "port": port,
        "verdict": "allowed" if allowed else "refused",
        "rule": rule,
        "addresses": [str(address) for address in route.addresses],
        "proxy": str(route.proxy) if route.proxy else None,
        "error": route.error or None,
        "fix": fix or None,
    }
    if as_json:
        emit_json(result)
    else:
        details = {
            "Address": ", ".join(map(str, route.addresses)),
            "Through the proxy": result["proxy"],
            "Cannot be reached now": route.error,
            "To allow it": fix,
        }
        click.echo(printable(f"{rules.join(host, port)}: {result['verdict']} ({rule})"))
        for name, value in details.items():
            if value:
                click.echo(printable(f"{name}: {value}"))
    return 0 if allowed else 1


@policy.command()
@rules_argument
@everywhere_option
@click.pass_obj
def allow(options: Options, texts: Sequence[str], everywhere: bool) -> None:
    """Allow destinations. A block still wins."""
    _add(scope(options), "allow", _normalised(texts), everywhere)


@policy.command()
@rules_argument
@everywhere_option
@click.pass_obj
def block(options: Options, texts: Sequence[str], everywhere: bool) -> None:
    """Block destinations, and end the connections that are open to them."""
    _add(scope(options), "block", _normalised(texts), everywhere)


@policy.command()
@rules_argument
@everywhere_option
@click.pass_obj
def remove(options: Options, texts: Sequence[str], everywhere: bool) -> None:
    """Take back rules that `allow` or `block` added."""
    here, unwanted = scope(options), _normalised(texts)
    where = _where(everywhere)
    with stored.editing(stored.paths(here.host, here.workspace)[where]) as lists:
        for rule in unwanted:
            if not any(rule in lists[action] for action in ACTIONS):
                sources = [source for _, other, source in _rows(here) if other == rule]
                raise SandboxError(
                    f"{rule} is not among the {where} rules that `sandbox policy` added.",
                    _removal(rule, sources[0]) if sources else "See `sandbox policy list`.",
                )
        for action in ACTIONS:
            lists[action] = [rule for rule in lists[action] if rule not in unwanted]
    say(f"Removed {', '.join(unwanted)}.")


@policy.command("list")
@json_option
@click.pass_obj
def list_rules(options: Options, as_json: bool) -> None:
    """Show the mode, and every rule with where it was set."""
    here = scope(options)
    mode, rows = here.config.network.mode, _rows(here)
    headers = ("action", "rule", "source")
    if as_json:
        emit_json({"mode": mode, "rules": [dict(zip(headers, row, strict=True)) for row in rows]})
        return
    click.echo(f"Mode: {mode}")
    if rows:
        table(headers, rows)


def _normalised(texts: Sequence[str]) -> list[str]:
    try:
        return list(dict.fromkeys(map(rules.normalise, texts)))
    except ValueError as error:
        problem, _, fix = str(error).rpartition(". ")
        raise SandboxError(f"{problem or fix}.", fix if problem else rules.FORMS) from None


def _where(everywhere: bool) -> str:
    return "global" if everywhere else "workspace"


def _add(here: Scope, action: str, added: list[str], everywhere: bool) -> None:
    with stored.editing(stored.paths(here.host, here.workspace)[_where(everywhere)]) as lists:
        for each in ACTIONS:  # the later word on the very same rule stands
            lists[each] = [rule for rule in lists[each] if rule not in added]
        lists[action] += added
    place = "every workspace" if everywhere else "this workspace"
    say(f"{action.capitalize()}ed {', '.join(added)} for {place}.")
    mode = here.config.network.mode
    if mode in UNFILTERED or (mode, action) == ("off", "allow"):
        say(f"The network mode here is {mode}, in which this has no effect.")
    if action == "allow":
        blocks = [(rule, source) for kind, rule, source in _rows(here) if kind == "block"]
        for text in added:
            if rules.parse(text).host in rules.LOCALHOST:
                say(
                    "Inside, localhost is the sandbox itself. For the host's, use --host-port PORT."
                )
            for rule, source in blocks:
                if rules.parse(rule).covers(rules.parse(text)):
                    say(f"The block on {rule} still wins over {text}. {_removal(rule, source)}")


def _rows(here: Scope) -> list[tuple[str, str, str]]:
    rows = [
        (action, rule, here.origins.get(f"network.{action}", "configuration"))
        for action in ACTIONS
        for rule in getattr(here.config.network, action)
    ]
    for source, path in stored.paths(here.host, here.workspace).items():
        rows += [
            (action, rule, source) for action, found in stored.load(path).items() for rule in found
        ]
    return rows


def _removal(rule: str, source: str) -> str:
    if source not in ("global", "workspace"):
        return f"It is set in {printable(source)}: remove it there."
    flag = "--global " if source == "global" else ""
    return f"To remove it: sandbox policy remove {flag}{shlex.quote(rule)}"
