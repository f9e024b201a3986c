"""Taking the secrets out of the user's MCP definitions."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from sandbox.agents.userfiles import Json, only, table
from sandbox.text import printable

# Nothing marks a secret in a command line or a URL, so this errs towards seeing one.
SECRET = (
    r"(?i)://[^/\s]*@|://\S*\?|\bbearer\b|--header\b|\s-(?-i:[Hkpu])\s|\b(?-i:[A-Z][A-Z0-9_]*)=\S"
    r"|(?:^|\s)-[\w-]*(?:key|token|secret|pass|pwd|auth|credential|pat\b)"
    r"|(?:key|token|secret|password|pwd)\W?\s*[=:]"
    r"|(?=[\w-]*\d[\w-]*\d)[\w-]{24}"
)
# Settings that hold no secret, in any agent's spelling. All others stay on the host.
PLAIN = (
    r"type command args url cwd enabled disabled \w*timeout\w* (en|dis)abled_tools "
    "env_vars bearer_token_env_var env_http_headers"
)
REFERENCE = r"(Bearer )?(\$\{\w+\}|\{env:\w+\})"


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
        words = " ".join(
            " ".join(map(str, value)) if isinstance(value, list) else str(value)
            for value in only(server, "command args url").values()
        )
        headers = table(server, "headers") | table(server, "http_headers")
        if (
            re.search(SECRET, words)
            or any(not re.fullmatch(REFERENCE, str(value)) for value in headers.values())
            or "bearer_token" in server
        ):
            withheld.append(f"{label} (its definition may hold a secret)")
            continue
        kept[name] = only(server, f"{PLAIN} headers")
        if variables := [*table(server, "env"), *table(server, "environment")]:
            kept[name] = by_name(kept[name], variables)
            withheld.append(f"the values of {printable(', '.join(variables))} for {label}")
    return kept, withheld
