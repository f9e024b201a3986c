"""The state of a host repository, as a private git directory is to follow it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sandbox import nofollow
from sandbox.guest.git_repo import OPERATIONS
from sandbox.guest.git_text import lines, pattern
from sandbox.spec import Repo, Workspace
from sandbox.workspace.git import gitstamps, hostgit
from sandbox.workspace.git.gitfacts import KEEP_INSIDE, Checkout, below_host, text

Index = dict[str, tuple[bytes, int]]

_SHOWN = ("refs/heads/", "refs/remotes/", "refs/tags/")
_MERGE = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD")


def stamps(repo: Repo) -> gitstamps.Stamps:
    """Covers all that `read` looks at, but for what a `Checkout` holds."""
    own, common = repo
    files = [own / name for name in ("HEAD", "info/sparse-checkout", "reftable", *_MERGE)]
    shared = ("packed-refs", "reftable", "shallow", "info/exclude", "info/attributes")
    return gitstamps.take([*files, *(common / name for name in shared)], [common / "refs"])


def read(workspace: Workspace, checkout: Checkout, frozen: Sequence[str]) -> dict[str, Any]:
    """`frozen` are the paths in the checkout that the sandbox's git must leave alone."""
    repo = checkout.repo
    every, links = refs(repo)
    shown = {name: oid for name, oid in every.items() if name.startswith(_SHOWN)}
    ours = [pattern(path) for path in frozen]
    if not checkout.path and not checkout.tracks_tmp:
        ours.append("/tmp/")
    sparse = checkout.config.get("core.sparsecheckout", ["false"])[-1] != "false"
    return {
        "format": checkout.format,
        "alternates": alternates(checkout),
        "head": list(head(repo)),
        "refs": shown,
        "links": {name: target for name, target in links.items() if target in shown},
        "held": sorted({oid for name, oid in every.items() if name.startswith(parking(workspace))}),
        "staged": checkout.staged,
        "config": checkout.config,
        "frozen": list(frozen),
        "merge": {name: text(repo.git_dir, name) for name in _MERGE},
        "files": {
            "shallow": text(repo.common_dir, "shallow"),
            "info/attributes": text(repo.common_dir, "info/attributes"),
            "info/exclude": lines([text(repo.common_dir, "info/exclude") or "", *ours]),
            "info/sparse-checkout": text(repo.git_dir, "info/sparse-checkout") if sparse else None,
        },
    }


def alternates(checkout: Checkout) -> list[str]:
    return [str(below_host(checkout.repo.common_dir / "objects")), str(KEEP_INSIDE / checkout.key)]


def index(repo: Repo) -> Index:
    """The index, with the shared parts of a split one."""
    found = {}
    for name in os.listdir(repo.git_dir):
        if name == "index" or name.startswith("sharedindex."):
            with suppress(FileNotFoundError):
                status = os.lstat(repo.git_dir / name)  # first: too old a time is the safe error
                found[name] = nofollow.read(repo.git_dir, name, -1), status.st_mtime_ns
    return found


def refs(repo: Repo) -> tuple[dict[str, str], dict[str, str]]:
    """The plain refs, sorted, and the symbolic ones."""
    listing = hostgit.line(repo, "for-each-ref", "--format=%(refname) %(objectname) %(symref)")
    rows = [row.split(" ") for row in listing.split("\n") if row]
    return (
        {name: oid for name, oid, link in rows if not link},
        {name: link for name, _, link in rows if link},
    )


def head(repo: Repo) -> tuple[str, str]:
    """The branch, empty if detached, and the commit, empty if there is none yet."""
    return (
        hostgit.line(repo, "symbolic-ref", "-q", "HEAD", ok=(0, 1)),
        hostgit.line(repo, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)),
    )


def operation(repo: Repo) -> str:
    """What the user is in the middle of, if anything."""
    return next((name for file, name in OPERATIONS.items() if (repo.git_dir / file).exists()), "")


def parking(workspace: Workspace) -> str:
    """Where `pull` leaves what it cannot put on a branch."""
    return f"refs/sandbox/{workspace.isolated or 'shared'}/"
