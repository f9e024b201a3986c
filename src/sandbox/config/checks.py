"""What each setting accepts beyond its type."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

UNITS = {"b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def matching(pattern: str, advice: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(advice)
        return text

    return check


def between(low: float, high: float) -> Callable[[float], float]:
    def check(number: float) -> float:
        if not low <= number <= high:
            raise ValueError(f"Use a number from {low} to {high}.")
        return number

    return check


def size_in_bytes(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(?:i?b)?|b)?", text.lower())
    if not found:
        raise ValueError("Use a size such as 512m or 10g.")
    return int(float(found[1]) * UNITS[found[2] or "b"])


def memory(text: str) -> str:
    """In a spelling that every engine takes."""
    mebibytes = size_in_bytes(text) // UNITS["m"]
    if mebibytes < 64:
        raise ValueError("Use at least 64m, with a unit: 512m or 10g.")
    return f"{mebibytes}m" if mebibytes % 1024 else f"{mebibytes // 1024}g"


def resolver(text: str) -> str:
    import ipaddress

    try:
        return text if text == "host" else str(ipaddress.ip_address(text.partition("%")[0]))
    except ValueError:
        raise ValueError("Use a list of IP addresses, or `host`.") from None


def rule(text: str) -> str:
    from sandbox.config import rules

    return rules.normalise(text)


def in_workspace(text: str) -> str:
    sign = "!" if text.startswith("!") else ""
    names = [name for name in text.removeprefix("!").split("/") if name not in ("", ".")]
    if text.removeprefix("!").startswith(("/", "~/")) or ".." in names or not names:
        raise ValueError("Use a path inside the workspace, relative to its top.")
    if "," in text:  # it would match nothing, and so guard nothing
        raise ValueError("List the patterns one by one, as in [a, b]. `?` matches a comma.")
    return sign + "/".join(names)


variable = matching(r"[A-Za-z_]\w*", "A variable's name is letters, digits and underscores.")
image = matching(r"\w[\w.:/@-]*", "Use an image name such as debian:trixie.")
port = between(1, 65535)

CHECKS: dict[str, Callable[[Any], Any]] = {
    "runtime": matching(r"\w[\w.-]*|/[ -~]+", "Use auto, a runtime's name or an absolute path."),
    "image.name": image,
    "image.base": image,
    "image.packages": matching(  # a final `-` would make apt remove it
        r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:[a-z0-9]+)?(=[\w.+:~-]*\w)?",
        "List Debian packages, one per entry.",
    ),
    "env": variable,
    "pass_env": variable,
    "workspace.protect": in_workspace,
    "workspace.hide": in_workspace,
    "workspace.private": in_workspace,
    "network.allow": rule,
    "network.block": rule,
    "network.host_ports": port,
    "network.publish": port,
    "dns": resolver,
    "resources.memory": memory,
    "resources.cpus": between(0.01, 4096),
    "resources.pids": between(32, 4_194_304),
}
