"""Taking the sandbox's git back with its files, or its next commit would record what was undone.

An undo needs no engine, so it only leaves word in our record. The next sync carries that out.
"""

from __future__ import annotations

from typing import Any

from sandbox.spec import Workspace
from sandbox.workspace.git import gitwork

Mark = dict[str, list[str]]  # the `sandbox`'s HEAD and the `host`'s, each a branch and a commit
Marks = dict[str, Mark]  # by checkout


def marks(workspace: Workspace) -> Marks:
    """Where each checkout stands."""
    return {key: mark for key, entry in gitwork.load(workspace).items() if (mark := _mark(entry))}


def movable(workspace: Workspace, earlier: Marks) -> Marks:
    """Those that the sandbox has left. It is too late once a pull has moved the host as well."""
    return {
        key: earlier[key]
        for key, now in marks(workspace).items()
        if key in earlier
        and now["sandbox"] != earlier[key]["sandbox"]
        and (workspace.isolated or now["host"] == earlier[key]["host"])
    }


def rewind(workspace: Workspace, goals: Marks) -> None:
    """Have every checkout drop what is staged or half done, and those in `goals` move HEAD."""
    if not gitwork.load(workspace):
        return
    with gitwork.locked(workspace):
        entries = gitwork.load(workspace)
        for key, entry in entries.items():
            entry |= {"rewind": goals.get(key, entry.get("rewind", {})), "wanted": None}
            if key in goals:
                entry |= {"private": None, "work": None}
        gitwork.save(workspace, entries)


def _mark(entry: dict[str, Any]) -> Mark | None:
    known = entry.get("work") and entry.get("head")
    return entry.get("rewind") or (
        {"sandbox": entry["work"]["head"], "host": entry["head"]} if known else None
    )
