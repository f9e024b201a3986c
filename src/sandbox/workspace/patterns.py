"""The patterns of `workspace.protect`, `hide` and `private`, and paths relative to the root."""

from __future__ import annotations

import sys
from collections.abc import Container, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

_TEMPLATES = (".dist", ".example", ".sample", ".template")


def matches(path: str, patterns: Iterable[str]) -> bool:
    """As in .gitignore: a bare name counts at any depth, and one with a slash from the root."""
    parts = path.split("/")
    return any(_fits(_segments(pattern), parts) for pattern in patterns)


def hides(path: str, patterns: Iterable[str]) -> bool:
    """Like `matches`, but a pattern ending in `*` passes over templates such as .env.example."""
    if path.endswith(_TEMPLATES):
        patterns = [pattern for pattern in patterns if not pattern.endswith("*")]
    return matches(path, patterns)


@cache
def _segments(pattern: str) -> list[str]:
    *parents, name = pattern.rstrip("/").split("/")
    return [*(part for part in parents if part not in ("", ".")), name] if parents else ["**", name]


def _fits(segments: list[str], parts: list[str]) -> bool:
    """Tracks every position at once, so that no pattern can make it backtrack."""
    if not _same(parts[-1], segments[-1]):
        return False
    reached = {0}
    for segment in segments[:-1]:
        if segment == "**":
            reached = set(range(min(reached, default=len(parts)), len(parts)))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and _same(parts[at], segment)}
    return len(parts) - 1 in reached or (
        segments[-1] == "**" and any(a < len(parts) for a in reached)
    )


def _same(name: str, glob: str) -> bool:
    """Compiles only the patterns that need it."""
    if sys.platform == "darwin":  # there, `.ENV` is the file that a program opens as `.env`
        name, glob = name.lower(), glob.lower()
    wild = "*" in glob or "?" in glob or "[" in glob
    return fnmatchcase(name, glob) if wild else name == glob


def join(directory: str, name: str) -> str:
    """The root itself is the empty path."""
    return f"{directory}/{name}" if directory else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """The path, then each of its parents short of the root."""
    while path:
        yield path
        path = parent(path)


def under(path: str, places: Container[str]) -> bool:
    """Whether the path is one of the places, or lies in one."""
    return any(step in places for step in lineage(path))


def below(root: Path, path: Path | str) -> str:
    """The path relative to the root; empty for the root itself and for anything outside it."""
    prefix = f"{root}/"
    return str(path).removeprefix(prefix) if str(path).startswith(prefix) else ""
