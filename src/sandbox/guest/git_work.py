"""The work in a private git directory that the host does not have."""

from __future__ import annotations

import os

from . import git_modules
from .git_repo import OPERATIONS, SAVED, GitFailure, Private

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def report(repo: Private, copied: int | None) -> dict[str, Any]:
    """`copied` is when an isolated checkout's files were put in place."""
    base, refs, head = repo.base(), repo.refs(), repo.head()
    tips = {
        ref: repo.commit(oid) if ref.startswith("refs/tags/") else oid
        for ref, oid in refs.items()
        if ref.startswith(("refs/heads/", "refs/tags/", SAVED)) and oid != base["refs"].get(ref)
    }
    if not head[0] and head != base["head"]:
        tips["HEAD"] = head[1]
    tips |= {f"{name}/HEAD": repo.commit(f"{name}/HEAD") for name in repo.detached_worktrees()}
    tips = {ref: oid for ref, oid in tips.items() if oid}
    host_head = base["head"][1:] if base["head"] else []
    known = [*base["refs"].values(), *base["pulled"], *host_head]
    # Tags do not come over, so one counts only if nothing else keeps its commit.
    if tags := {ref: oid for ref, oid in tips.items() if ref.startswith("refs/tags/")}:
        others = [oid for ref, oid in tips.items() if ref not in tags]
        others += (oid for ref, oid in refs.items() if ref.startswith("refs/remotes/"))
        alone = repo.beyond(tags.values(), [*base["refs"].values(), *others])
        tips = {ref: oid for ref, oid in tips.items() if ref not in tags or oid in alone}
    new = repo.beyond(tips.values(), known)
    stashes = repo.git("log", "-g", "--format=%H %gs", "refs/stash") if "refs/stash" in refs else ""
    return {
        "head": head,
        "switched": copied is None and head != base["head"],
        "busy": any(map(repo.has, OPERATIONS)),
        "tips": tips,
        "tags": {ref: refs[ref] for ref in tags},
        "new": sorted(new & set(tips.values())),
        "commits": len(new),
        "stashes": [row.partition(" ")[::2] for row in stashes.split("\n")[::-1] if row],
        "dirty": _dirty(repo, copied) if copied else 0,
        "modules": git_modules.commits(repo, isolated=bool(copied)),
    }


def _dirty(repo: Private, copied: int) -> int:
    """Uncommitted changes and artifacts, less what came with the copy and so is the user's too."""
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
    names = [entry[3:] for entry in repo.git("status", *flags).split("\0")[:-1]]
    ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    names += set(repo.git(*ignored, "--", "tmp").split("\0")) - {"", "tmp/.gitignore"}
    count = 0
    for name in names:
        path = f"{repo.tree}/{name}"
        deleted = not os.path.lexists(path)
        while not os.path.lexists(path):
            path = os.path.dirname(path)
        status = os.lstat(path)
        count += (status.st_mtime_ns if deleted else status.st_ctime_ns) > copied
    return count


def merge(repo: Private, tips: dict[str, str]) -> None:
    """Merge into HEAD without touching files, which in a shared tree already hold both sides."""
    start = commit = repo.commit("HEAD")
    for name, tip in tips.items():
        if repo.contains(commit, tip):
            continue
        status, output, errors = repo.run("merge-tree", "--write-tree", "--name-only", commit, tip)
        tree, *conflicts = output.partition("\n\n")[0].rstrip("\n").split("\n")
        if status:
            raise GitFailure(errors or f"both sides changed {', '.join(conflicts)}")
        message = f"Merge {name} from the sandbox"
        commit = repo.git("commit-tree", "-p", commit, "-p", tip, "-m", message, tree)
    repo.git("read-tree", "-i", "-m", start, commit)
    repo.git("update-ref", "-m", "merge", "HEAD", commit, start)
