"""Taking the sandbox's git back with its files, or its next commit would record what was undone.

An undo needs no engine, so it only changes our record. The next sync makes the private git
directory agree with that.
"""

from __future__ import annotations

from typing import Any

from sandbox.spec import Workspace
from sandbox.text import count
from sandbox.workspace.git import gitstamps, gitwork

Marks = dict[str, dict[str, Any]]  # by checkout: the sandbox's `work` and the host's `head`


def marks(workspace: Workspace) -> Marks:
    """Where each checkout stands. After a run that was cut off, that may not be known."""
    return {
        key: {"work": entry["work"], "head": entry["head"]}
        for key, entry in gitwork.load(workspace).items()
        if entry.get("work") and "head" in entry and gitstamps.hold(entry.get("private"))
    }


def outlook(workspace: Workspace, goals: Marks) -> str:
    """What going back does to the commits that wait, for the user."""
    entries = gitwork.load(workspace)
    waiting = {key: gitwork.unpulled(entry).commits for key, entry in entries.items()}
    if lost := sum(waiting[key] - gitwork.unpulled(goal).commits for key, goal in goals.items()):
        verb = "takes back" if lost > 0 else "brings back"
        return f"this also {verb} {count(abs(lost), 'commit')} in the sandbox"
    known = marks(workspace)
    if any(waiting[key] or key not in known for key in entries.keys() - goals.keys()):
        return "this leaves the sandbox's commits as they are"
    return ""


def rewind(workspace: Workspace, goals: Marks) -> None:
    """Have every checkout drop what is staged or half done, and those in `goals` go back."""
    if not gitwork.load(workspace):
        return
    with gitwork.locked(workspace):
        entries = gitwork.load(workspace)
        for key, entry in entries.items():
            entry |= {"rewind": entry.get("rewind", {}), "wanted": None}
            if goal := goals.get(key):
                work = goal["work"] | {name: entry["work"][name] for name in ("stashes", "modules")}
                back = {"head": work["head"], "tips": work["tips"], "host": goal["head"]}
                entry |= {"work": work, "head": goal["head"], "rewind": back}
        gitwork.save(workspace, entries)
