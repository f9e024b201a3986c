"""Showing text that a sandbox or a repository chose."""

from collections.abc import Sequence


def printable(text: object) -> str:
    """The text on one line, with each control or invisible character spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 file`, `2 files`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(paths: Sequence[str], limit: int = 3) -> str:
    """`a, b, c and 4 more`, safe to print."""
    rest = f" and {len(paths) - limit:,} more" if len(paths) > limit else ""
    return ", ".join(map(printable, paths[:limit])) + rest
