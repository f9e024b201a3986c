"""Taking the secrets out of the user's MCP definitions.

Nothing marks a secret in a command line or a URL, and it can be any word. So a definition is
passed on only if each of its words is known to be something else.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sandbox.agents.userfiles import Json, only, strings, table
from sandbox.text import printable

# Settings that hold no secret, in any agent's spelling. All others stay on the host.
PLAIN = (
    r"type command args url cwd enabled disabled \w*timeout\w* (en|dis)abled_tools "
    "env_vars bearer_token_env_var env_http_headers"
)
REFERENCE = r"(Bearer )?(\$\{\w+\}|\{env:\w+\})"
COMMON = r"(mcp|sse|stdio|http|stream(able)?|api|v\d|start|run|exec|dlx|serve|server|true|false)"
HOST = r"([a-z0-9.-]+|\[::1\])(:\d+)?"
# Harmless wherever they stand.
ANYWHERE = (
    rf"{REFERENCE}|{COMMON}(-{COMMON})*|--?|-[a-zA-Z]|--[a-z]+(-[a-z]+)*|\.\.?|"
    rf"(http|ws)s?://{HOST}(/{COMMON})*/?|[\w./-]+\.([cm]?js|ts|py|sh|jar|json|toml|ya?ml)"
)
NAME = (
    r"(?!-)(@[\w.-]+/)?[\w.,-]+(\[[\w,-]+\])?((@|==)[\w.^~-]+)?"
    rf"|git\+https://{HOST}/[\w./-]+(@[\w.-]+)?"
)
# The first other word after one of these is a package or a program.
RUNNERS = (
    r"npx|bunx|pnpx|uvx|(pnpm|yarn) dlx|npm exec|(uv|pipx) run"
    r"|(uv run )?python[\d.]* -m"
)
# Options whose value is a name or a number.
NAMING = (
    r"--(from|with|package|python|port|host|transport|browser|context|mode|toolsets?|timeout"
    r"|log-level|directory|project)"
)
SECRET_OPTION = r"-.*(key|token|secret|pass|pwd|auth|credential).*"
RANDOM = r"(?=\w*\d\w*\d)\w{20}|[0-9a-f]{8}(-[0-9a-f]{4}){3}"
LONGEST = 1024


def without_secrets(
    servers: Mapping[str, Any], by_name: Callable[[Json, list[str]], Json]
) -> tuple[Json, list[str]]:
    """The definitions to pass on, and what was withheld.

    `by_name` makes a definition take the given variables from the sandbox's environment.
    """
    kept: Json = {}
    withheld: list[str] = []
    for name in servers:
        server, label = table(servers, name), f"MCP server {printable(name)}"
        if part := doubtful(server):
            withheld.append(f"{label} ({part} may be a secret)")
        elif server:
            kept[name] = only(server, f"{PLAIN} headers")
            if variables := [*table(server, "env"), *table(server, "environment")]:
                kept[name] = by_name(kept[name], variables)
                withheld.append(f"the values of {printable(', '.join(variables))} for {label}")
    return kept, withheld


def doubtful(server: Json) -> str | None:
    """The part of a definition that is not known to be harmless."""
    headers = [*strings(server, "headers"), *strings(server, "http_headers")]
    if "bearer_token" in server or not all(re.fullmatch(REFERENCE, text) for text in headers):
        return "a header"
    if not all(len(url) <= LONGEST and is_harmless(url, "") for url in strings(server, "url")):
        return "part of its URL"
    if number := doubtful_word([*strings(server, "command"), *strings(server, "args")]):
        return f"word {number} of its command"
    return None


def doubtful_word(words: Sequence[str]) -> int | None:
    """Counted from 1."""
    runner = ""  # the words so far, less options and their values
    for number, word in enumerate(words, 1):
        option = words[number - 2] if number > 1 and "=" not in words[number - 2] else ""
        if joined := re.fullmatch(r"(--[a-z-]+)=(.*)", word):
            option, word = joined.groups()
        # After an option that we do not know, a word may be its value.
        free = not option.startswith("-") or option in ("-y", "--yes", "-q", "-m")
        awaited = number == 1 or (free and re.fullmatch(RUNNERS, runner))
        named = awaited or re.fullmatch(NAMING, option)
        if len(word) > LONGEST or not (is_harmless(word, option) or (named and is_name(word))):
            return number
        if word == "-m" or (free and not word.startswith("-")):
            runner = f"{runner} {word}" if runner else os.path.basename(word)
    return None


def is_name(word: str) -> bool:
    return bool(re.fullmatch(NAME, word)) and not re.search(RANDOM, word)


def is_harmless(word: str, option: str) -> bool:
    if re.fullmatch(SECRET_OPTION, option, re.IGNORECASE):
        return bool(re.fullmatch(REFERENCE, word))
    if word.startswith("/") and os.path.exists(word):
        return True
    path = re.fullmatch(r"(~|\.\.?|\$\{\w+\}|\{env:\w+\}|(/[\w.-]+))(/[\w.@-]+)+/?", word)
    shaped = (path and os.path.isdir(path[2] or "/")) or re.fullmatch(ANYWHERE, word)
    return bool(shaped) and not re.search(RANDOM, word)
