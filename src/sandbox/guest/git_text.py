"""Writing values into git's own files."""

from __future__ import annotations

from collections.abc import Iterable


def lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def quoted(text: str) -> str:
    """As a value in a config file."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def pattern(path: str) -> str:
    """The ignore pattern that matches this one path."""
    return "/" + "".join(f"\\{c}" if c in "\\*?[ " else c for c in path)
