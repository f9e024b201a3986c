"""The tokens that git has stored in nested repositories."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from sandbox import nofollow
from sandbox.spec import Workspace
from sandbox.workspace.git.hostview import HostView, is_blob
from sandbox.workspace.patterns import join, parent, under

_MAX_READ = 1 << 20


def find(
    workspace: Workspace, view: HostView, found: list[str], closed: list[str], once: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """Each config to show without its tokens, and each directory of reflogs that holds one.

    A sandbox can delete the HEAD that gives a repository away, so the configs that were hidden
    `once` are read too. That of a repository with such reflogs is always among them.
    """
    git_dirs = {*map(parent, once), *(parent(path) for path in found if path.endswith("/HEAD"))}
    configs, reflogs = {}, []
    for git_dir in sorted(git_dirs):
        from sandbox.workspace.git.gitconfig import scrub

        log = _read(workspace, join(git_dir, "logs/HEAD")) or ""
        typed = "\n".join(re.findall(r"\t(?:pull|clone)\b.*", log))  # the address goes in as it is
        if logged := scrub(typed) != typed and not view.tracked(join(git_dir, "logs/HEAD")):
            reflogs.append(join(git_dir, "logs"))
        for path in (join(git_dir, "config"), join(git_dir, "config.worktree")):
            if (text := _read(workspace, path)) is None:
                if path in once and under(path, closed):
                    configs[path] = ""
                continue
            clean = scrub(text)
            if (clean != text or logged) and not is_blob(workspace, path, view.tracked(path)):
                configs[path] = clean
    return configs, reflogs


def _read(workspace: Workspace, path: str) -> str | None:
    try:
        return os.fsdecode(nofollow.read(workspace.root, path, _MAX_READ))
    except OSError:
        return None
