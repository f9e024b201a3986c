"""Telling our words on the command line from the agent's."""

from __future__ import annotations

from collections.abc import Container

import click

AGENT = "(agent)"  # the hidden command that a line with no command of ours goes to
ALIASES = {"e": "exec"}
HELP = ("-h", "--help")


def sort_words(words: list[str], group: click.Group, commands: Container[str]) -> list[str]:
    """Our options, then a command, then its arguments, with the agent's behind a `--`."""
    options = [param for param in group.params if isinstance(param, click.Option)]
    widths = {name: 1 if option.is_flag else 2 for option in options for name in option.opts}
    ours: list[str] = []

    def take_options(rest: list[str]) -> list[str]:
        while rest and (name := rest[0].partition("=")[0]) in widths:
            width = widths[name] if name == rest[0] else 1
            if len(rest) < width:
                break
            ours.extend(rest[:width])
            rest = rest[width:]
        return rest

    rest = take_options(words)
    if rest[:1] == ["help"] and all(word in commands for word in rest[1:2]):
        return [*rest[1:], "--help"]
    if rest and (rest[0] in HELP or rest[0] in widths):  # the latter lacks its value
        return [*ours, *rest]
    name = ALIASES.get(rest[0], rest[0]) if rest else AGENT
    if name not in commands:
        return [*ours, AGENT, "--", *(rest[1:] if name == "--" else rest)]
    if name == "exec":
        return [*ours, name, "--", *rest[1:]]
    # Elsewhere there is no agent to confuse, so `sandbox pull --isolated a` is understood too.
    theirs = []
    rest = take_options(rest[1:])
    while rest and rest[0] != "--" and name not in ("run", "shell"):
        theirs.append(rest[0])
        rest = take_options(rest[1:])
    return [*ours, name, *theirs, *rest]
