"""The user's instructions, skills and prompts: what to mount or copy, and how to link to it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sandbox import store
from sandbox.agents.profile import Share
from sandbox.agents.userfiles import UserFiles
from sandbox.sources import within
from sandbox.spec import INSIDE, Host, Mount, Workspace
from sandbox.text import printable

INSIDE_SHARES = INSIDE / "share"


class Shared(NamedTuple):
    mounts: dict[Path, Mount]  # by source
    links: dict[str, str]  # a place in the home, and the path inside that it leads to
    texts: dict[str, str]  # a place in the home, and the text to put there
    withheld: list[str]


def libraries(host: Host, workspace: Workspace | None) -> dict[str, Path]:
    """Where imported skills are kept. Of two with one name, the later library's is used."""
    local = {"workspace": workspace.store / "skills"} if workspace else {}
    return {"user": host.dirs.config / "skills", **local}


def gather(user: UserFiles, root: Path, shares: Iterable[Share]) -> Shared:
    """Files are copied, since a mounted one goes stale when an editor replaces it.

    A directory's entries are linked one by one, so that the agent can add its own beside them.
    Only links that are such entries are followed: one deeper down is the choice of a skill's
    author, not of the user.
    """
    shared = Shared({}, {}, {}, [])

    def expose(real: Path, reason: str) -> str | None:
        if within(real, root):
            return str(real)
        if within(user.host.home, real) or within(user.host.dirs.state, real):
            shared.withheld.append(f"{printable(real)} (it holds far more than {reason})")
            return None
        target = INSIDE_SHARES / store.digest(str(real))
        return str(shared.mounts.setdefault(real, Mount(real, target, False, reason)).target)

    for switch, source, place in shares:
        if not os.path.exists(source):
            continue
        real, reason = user.real(source), f"your {switch}"
        if not real.is_dir():
            shared.texts[place] = user.text(source)
            continue
        # Dot entries are the agent's own, such as the skills that Codex unpacks.
        entries = [entry for entry in os.scandir(real) if not entry.name.startswith(".")]
        if not entries or not (inside := expose(real, reason)):
            continue
        for entry in sorted(entries, key=lambda entry: entry.name):
            name = f"{place}/{entry.name}"
            if not entry.is_symlink() or within(real, root):
                shared.links[name] = f"{inside}/{entry.name}"
            elif os.path.isfile(entry):
                shared.texts[name] = user.text(Path(entry))
            elif os.path.isdir(entry) and (target := expose(user.real(Path(entry)), reason)):
                shared.links[name] = target
    return shared
