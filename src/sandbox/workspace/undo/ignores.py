"""Which directories .gitignore files exclude, in a repository or outside one.

Git is not asked, because it would have to be shown a tree that a sandbox writes.
"""

from __future__ import annotations

import os
from pathlib import Path

from sandbox import nofollow
from sandbox.spec import Workspace
from sandbox.workspace.patterns import join, lineage, matches, parent

_MAX_BYTES = 64 * 1024


class Ignores:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._rules: dict[str, list[str]] = {}
        self._known: dict[str, bool] = {"": False}

    def cover(self, directory: str) -> bool:
        if directory not in self._known:
            self._known[directory] = self.cover(parent(directory)) or self._name(directory)
        return self._known[directory]

    def _name(self, directory: str) -> bool:
        """The last rule that fits, in the nearest file that has one, decides."""
        for place in (*lineage(parent(directory)), ""):
            path = directory.removeprefix(join(place, ""))
            for rule in reversed(self._rules_of(place)):
                if matches(path, [rule.removeprefix("!")]):
                    return not rule.startswith("!")
        return False

    def _rules_of(self, place: str) -> list[str]:
        if place not in self._rules:
            repo = self._workspace.repo
            first = _read(repo.common_dir, "info/exclude") if repo and not place else []
            self._rules[place] = first + _read(self._workspace.tree, join(place, ".gitignore"))
        return self._rules[place]


def _read(root: Path, path: str) -> list[str]:
    try:
        text = os.fsdecode(nofollow.read(root, path, _MAX_BYTES).removeprefix(b"\xef\xbb\xbf"))
    except OSError:
        return []
    return [line.rstrip("\r ") for line in text.split("\n") if line.strip() and line[0] != "#"]
