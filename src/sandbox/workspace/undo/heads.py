"""Taking the sandbox's git back with its files, or its next commit would record what was undone.

An undo needs no engine, so it only changes our record. The next sync makes the private git
directory agree with that.
"""

from __future__ import annotations

from typing import Any

from sandbox.spec import Workspace
from sandbox.text import listed
from sandbox.workspace.git import gitstamps, gitwork

# By checkout: the sandbox's `work`, the `host`'s HEAD, and how many tips had been pulled (`pulls`).
Marks = dict[str, dict[str, Any]]


def marks(workspace: Workspace) -> Marks:
    """Where each checkout stands. After a run that was cut off, that may not be known."""
    return {
        key: entry.get("rewind")
        or {"work": entry["work"], "host": entry["head"], "pulls": len(entry.get("pulled", ()))}
        for key, entry in gitwork.load(workspace).items()
        if entry.get("work") and "head" in entry and gitstamps.hold(entry.get("private"))
    }


def outlook(workspace: Workspace, goals: Marks) -> str:
    """What going back does to the commits that wait, for the user."""
    entries = gitwork.load(workspace)
    names = set()
    for key, goal in goals.items():
        now, then = gitwork.unpulled(entries[key]).tips, gitwork.unpulled(goal).tips
        refs = {*now, *(() if _pulled_since(goal, entries[key]) else then)}
        names |= {ref.removeprefix("refs/heads/") for ref in refs if now.get(ref) != then.get(ref)}
    if names:
        return f"this also puts the sandbox's commits back as they were, on {listed(sorted(names))}"
    known = marks(workspace)
    rest = entries.keys() - goals.keys()
    if any(gitwork.unpulled(entries[key]).commits or key not in known for key in rest):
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
                pulled, then, now = _pulled_since(goal, entry), goal["work"], entry["work"]
                stashes = list(dict([*now["stashes"], *then["stashes"]]).items())
                work = then | {"stashes": stashes, "modules": now["modules"]}
                if pulled and work["tips"]:  # only the sandbox can tell which are left
                    work |= {"tips": {}, "commits": 0}
                    entry["open"] = True
                entry |= {"work": work, "head": goal["host"], "rewind": goal | {"pulled": pulled}}
        gitwork.save(workspace, entries)


def _pulled_since(mark: dict[str, Any], entry: dict[str, Any]) -> list[str]:
    return list(entry.get("pulled", ())[mark["pulls"] :])
