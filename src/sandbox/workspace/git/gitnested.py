"""Which repositories appeared in a checkout while a sandbox could write it.

Such a repository would be the workspace of the next run from its directory, and so escape the
checkout's settings and network rules. While a command may be running, the record also lists those
that were there before it, so that no end of a launcher can make a new one pass for the user's.
"""

from __future__ import annotations

from pathlib import Path

from sandbox import store
from sandbox.spec import Dirs, Workspace
from sandbox.workspace.patterns import below, parent, under
from sandbox.workspace.survey import Finds

_RECORD = "git/nested.json"


def note(workspace: Workspace, finds: Finds, *, running: bool) -> None:
    """Call it before a command and after."""
    found, unlisted = finds
    if "" in unlisted:  # the record stays open until we can see
        return
    now = {*(parent(path) for path in found if path.lower().endswith("/.git")), *unlisted}
    old = store.load(workspace.slot / _RECORD) or {"made": [], "before": None}
    made = {path for path in now if under(path, old["made"])}
    if old["before"] is not None:
        made |= now.difference(old["before"])
    new = {"made": sorted(made), "before": sorted(now - made) if running else None}
    if new != old:
        store.save(workspace.slot / _RECORD, new)


def maker(root: Path, dirs: Dirs) -> Path | None:
    """The workspace whose sandbox may have made the repository at `root`, if there is one."""
    for folder in root.parents:
        if record := store.load(store.workspace_store(dirs, folder) / "main" / _RECORD):
            path, before = below(folder, root), record["before"]
            if under(path, record["made"]) or (before is not None and path not in before):
                return folder
    return None
