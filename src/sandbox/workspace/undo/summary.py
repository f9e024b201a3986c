"""A run's changes as people count them, and the few lines that follow a command."""

from __future__ import annotations

import stat
from collections.abc import Collection, Iterable

from sandbox.config.schema import WORKSPACE_FILE, WorkspaceRules
from sandbox.spec import Workspace
from sandbox.text import count, listed
from sandbox.workspace.discover import command
from sandbox.workspace.patterns import lineage, matches, parent, under
from sandbox.workspace.undo.objects import Change, Entry, is_dir

# Besides the protected paths: what agents, editors, shells and git act on when they meet it.
_ACTED_ON = frozenset(WorkspaceRules().protect) - {"AGENTS.md"} | {
    WORKSPACE_FILE,
    ".cursor",
    ".gemini",
    ".githooks",
    ".lefthook.yml",
    ".mise.toml",
    ".nvim.lua",
    ".pre-commit-config.yaml",
    ".zed",
    "lefthook.yml",
    "mise.toml",
}
_CACHES = {
    ".coverage",
    ".eslintcache",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    "__pycache__",
}
_SOME_DIRECTORY = Entry(stat.S_IFDIR)


def repository(path: str) -> str:
    """The outermost .git that the path is or lies in, if any."""
    head, found, _ = f"/{path}/".partition("/.git/")
    return f"{head}/.git"[1:] if found else ""


def cache(path: str) -> str:
    """The cache that the path is or lies in, if any."""
    return next((step for step in lineage(path) if step.rpartition("/")[2] in _CACHES), "")


def visible(changes: Iterable[Change]) -> list[Change]:
    """A directory goes without saying if its files are named, and a nested .git counts as one."""
    shown: dict[str, Change] = {}
    for change in changes:
        whole = repository(change.path)
        if whole in ("", change.path):
            shown[change.path] = change
        elif whole not in shown:
            shown[whole] = Change(whole, _SOME_DIRECTORY, _SOME_DIRECTORY)
    parents = {parent(path) for path in shown}
    return [
        change
        for path, change in shown.items()
        if path not in parents or (change.old and change.new)
    ]


def status(change: Change) -> str:
    return "added" if not change.old else "deleted" if not change.new else "modified"


def label(change: Change) -> str:
    return (change.path or ".") + ("/" if is_dir(change.new or change.old) else "")


def tally(changes: Collection[Change]) -> str:
    """`3 files changed (2 added, 1 deleted)`."""
    statuses = [status(change) for change in changes]
    words = [f"{n:,} {s}" for s in ("added", "modified", "deleted") if (n := statuses.count(s))]
    return f"{count(len(changes), 'file')} changed ({', '.join(words)})"


def notes(workspace: Workspace, changes: list[Change]) -> list[str]:
    if not changes:
        return []
    lines = [f"{tally(changes)}: {command(workspace, 'diff')}, {command(workspace, 'undo')}"]
    if lost := [label(change) for change in changes if change.old and change.old.gap]:
        lines.append(f"changed, and not in the snapshot: {listed(lost)}")
    return lines


def warnings(
    workspace: Workspace, changes: list[Change], rules: WorkspaceRules, watched: Collection[str]
) -> list[str]:
    if workspace.isolated:  # the host's tools do not look there
        return []
    protect = [f"/{pattern}" for pattern in rules.protect]
    ways = {step for path in watched for step in lineage(path)}  # a link on the way counts too
    known = {"": False}

    def acted_on(path: str) -> bool:
        if path not in known:
            name = path.rpartition("/")[2]
            known[path] = (
                name.lower() in _ACTED_ON or matches(path, protect) or acted_on(parent(path))
            )
        return known[path]

    risky = [
        label(change)
        for change in changes
        if (change.new and acted_on(change.path))
        or (change.path in ways and not is_dir(change.new or change.old))
        or under(change.path, watched)
    ]
    return [f"check what your own tools would now run or obey: {listed(risky, 8)}"] if risky else []
