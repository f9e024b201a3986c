"""Skills that were imported for every agent."""

from __future__ import annotations

from pathlib import Path

from sandbox.spec import Host, Workspace


def libraries(host: Host, workspace: Workspace) -> dict[str, Path]:
    """Where they are kept. Of two skills with one name, the later library's is used."""
    return {"user": host.dirs.config / "skills", "workspace": workspace.store / "skills"}
