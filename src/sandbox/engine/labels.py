"""How we recognise our containers."""

from __future__ import annotations

from pathlib import Path

from sandbox.spec import Dirs
from sandbox.store import digest


def labels(dirs: Dirs, slot: Path | None = None) -> dict[str, str]:
    """Those of one checkout's containers, or without `slot` of all that this user started."""
    ours = {"sandbox.owner": digest(str(dirs.state))}
    return ours | {"sandbox.slot": digest(str(slot))} if slot else ours
