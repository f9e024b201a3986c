"""How we recognise our containers."""

from __future__ import annotations

from sandbox.spec import Dirs, Workspace
from sandbox.store import digest


def labels(dirs: Dirs, workspace: Workspace | None = None) -> dict[str, str]:
    """Those of this user's containers; of a workspace's; or of one isolated checkout's."""
    found = {"sandbox.owner": digest(str(dirs.state))}
    if workspace:
        found["sandbox.workspace"] = workspace.store.name
    if workspace and workspace.isolated:
        found["sandbox.isolated"] = workspace.isolated
    return found
