"""Reading the user's own set-up of an agent. Its formats are the agent's, so nothing is assumed."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from sandbox import nofollow, sources
from sandbox.errors import SandboxError
from sandbox.spec import Host
from sandbox.text import printable

LIMIT = 64 << 20
MAX_DEPTH = 64

Json = dict[str, Any]


class UserFiles(NamedTuple):
    host: Host
    untrusted: tuple[Path, ...] = ()  # the trees that a sandbox can write
    args: Sequence[str] = ()  # for the agent, some of which choose among its settings

    def option(self, short: str, long: str) -> str:
        """The value that the arguments give an option of the agent's, or nothing."""
        words = [*takewhile("--".__ne__, self.args), ""]
        for word, following in pairwise(words):
            if word in (short, long):
                return following
            if word.startswith((f"{short}=", f"{long}=")):
                return word.partition("=")[2]
        return ""

    def variable(self, name: str) -> str:
        return self.host.environ.get(name, "").strip()

    def directory(self, variable: str, default: str) -> Path:
        """The directory that the variable names, or else `default` in the home."""
        value = self.variable(variable)
        return Path(value).absolute() if value else self.host.home / default

    def real(self, path: Path) -> Path:
        return sources.resolve(path, self.untrusted)

    def text(self, path: Path) -> str:
        """The file's text; empty if there is no such file."""
        real = self.real(path)
        try:
            data = nofollow.read(real.parent, real.name, LIMIT + 1)
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except OSError as error:
            raise unusable(path, error.strerror or "it is not a regular file") from None
        if len(data) > LIMIT:
            raise unusable(path, f"it is over {LIMIT >> 20} MiB")
        return data.decode("utf-8-sig", "replace")

    def parse(self, path: Path, loads: Callable[[str], object] = json.loads) -> Json:
        """The table that the file holds; empty if the file is empty or absent."""
        text = self.text(path)
        try:
            value = loads(text) if text.strip() else {}
            check_depth(value)
        except RecursionError:
            raise unusable(path, "it is nested too deeply") from None
        except ValueError as error:
            raise unusable(path, printable(error)) from None
        if not isinstance(value, dict):
            raise unusable(path, "it does not hold an object")
        return value


def check_depth(value: object) -> None:
    """What a parser could still read may be too deep for us to write out again."""
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
    if level:
        raise RecursionError


def unusable(path: Path, why: str) -> SandboxError:
    return SandboxError(f"Cannot read {printable(path)}: {why}.", "Repair it, or move it away.")


def loads_table(data: bytes) -> Json:
    """The JSON object; empty if the data is none, or holds something else. Raises ValueError."""
    try:
        value = json.loads(data or b"{}")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value if isinstance(value, dict) else {}


def table(value: Mapping[str, Any], *keys: str) -> Json:
    """The table under those keys; empty if something else is there."""
    found: Any = value
    for key in keys:
        found = found.get(key)
        if not isinstance(found, dict):
            return {}
    return dict(found)


def layered(lower: Json, upper: Json) -> Json:
    """`upper` wins, but tables that both have are joined."""
    both = (key for key in upper if table(lower, key) and table(upper, key))
    return lower | upper | {key: layered(lower[key], upper[key]) for key in both}


def string(value: Mapping[str, Any], key: str) -> str:
    found = value.get(key)
    return found.strip() if isinstance(found, str) else ""


def strings(value: Mapping[str, Any], key: str) -> list[str]:
    """The text of what is under the key: a list's items, a table's values, or one value."""
    found = value.get(key)
    items = list(found.values()) if isinstance(found, dict) else found
    return [str(one) for one in (items if isinstance(items, list) else [items]) if one is not None]


def moment(value: object, per_second: int = 1) -> float | None:
    """A timestamp in seconds."""
    return value / per_second if isinstance(value, int | float) and abs(value) < 1e18 else None


def only(value: Mapping[str, Any], pattern: str) -> Json:
    """The entries whose keys match one of the expressions in `pattern`, which spaces separate."""
    wanted = "|".join(pattern.split())
    return {key: entry for key, entry in value.items() if re.fullmatch(wanted, key)}
