"""Bringing a private git directory in step with the host.

One rule: whatever the host has moved since the base takes the host's value, and commits that this
would cut loose are first given a name under refs/saved/. The user's files are never touched. The
base is written last, so a sync that is cut short is simply done again.

An isolated checkout has files of its own, so it keeps its HEAD, its index and its own branches.
"""

from __future__ import annotations

import os

from .git_repo import SAVED, Private, clashing, saved_name
from .git_rewind import rewind, unstage
from .git_seed import seed, take_head, take_index
from .git_text import lines, pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .git_seed import Index

SPARSE = "info/sparse-checkout"
MAX_LOOKUPS = 5000


def sync(
    repo: Private,
    host: dict[str, Any],
    index: Index,
    isolated: bool,
    goal: dict[str, Any] | None,
) -> list[str]:
    """Returns the refs under which it saved commits. `goal` is given after an undo."""
    seed(repo, host, index)
    undone = goal is not None
    if goal is not None:
        rewind(repo, goal, isolated)
    base = repo.base()
    mine, head = repo.refs(), repo.head()
    before = base["head"] or ["", ""]
    follow = not isolated and host["head"] != base["head"]
    if follow and head[0] == host["head"][0] and _ahead(repo, head[1], host["head"][1], before[1]):
        follow = False
    moves = _moves(repo, mine, base["refs"], host["refs"], head[0] if isolated else None)
    if not isolated and moves.get(head[0], head[1]) != head[1]:
        follow = True  # the branch that it is on has gone, or no longer fits its index
    if follow and host["head"][0]:
        moves[host["head"][0]] = host["refs"].get(host["head"][0], "")
    moves = {ref: oid for ref, oid in moves.items() if mine.get(ref, "") != oid}

    cut = {
        ref.split("/", 2)[2]: mine[ref]
        for ref in moves
        if mine.get(ref) not in (None, base["refs"].get(ref))
        and not ref.startswith("refs/remotes/")
    }
    if follow and not head[0] and head[1] != before[1]:
        cut["HEAD"] = head[1]
    saved = _save(repo, mine, cut, base, host)
    if follow:
        repo.quit()
    repo.update([f"delete {ref} {mine[ref]}" for ref, oid in moves.items() if not oid])
    repo.update([f"update {ref} {oid} {mine.get(ref, '')}" for ref, oid in moves.items() if oid])
    for name, target in host["links"].items():
        if repo.read(name) != os.fsencode(f"ref: {target}\n"):
            repo.write(name, f"ref: {target}\n")
    if follow:
        take_head(repo, host["head"])
    if undone:
        unstage(repo)
    # The host's index would undo commits that only the sandbox has.
    stale = undone or host["staged"] != base["staged"]
    restage = follow or (not isolated and stale and head == host["head"])
    if restage:
        take_index(repo, host, index)
    if isolated:  # its files were laid out by the patterns that it started with
        ours = lines(f"!{pattern(path)}" for path in base["frozen"])
        host["files"][SPARSE] = (base["files"].get(SPARSE) or "").removesuffix(ours) or None
        host["config"] = {k: v for k, v in host["config"].items() if "sparse" not in k}
        host["config"] |= {k: v for k, v in base["config"].items() if "sparse" in k}
    _freeze(repo, host, [] if restage else base["frozen"])
    _take_files(repo, host["files"], base["files"])
    _take_config(repo, host["config"], base["config"])
    if isolated and (thawed := set(base["frozen"]) - set(host["frozen"])):
        # It was copied without them, which must not now pass for a deletion.
        missing = repo.git("ls-files", "-z", "--deleted", "--", *thawed)
        repo.run("checkout-index", "-u", "-z", "--stdin", stdin=missing)
    taken = {key: host[key] for key in ("head", "staged", "refs", "config", "files", "frozen")}
    pulled = sorted({*base["pulled"], *host["held"]})
    repo.set_base({**taken, "held": host["held"], "pulled": pulled})
    return saved


def _ahead(repo: Private, mine: str, theirs: str, base: str) -> bool:
    """Whether the host has only caught up with a part of the sandbox's work."""
    return (
        bool(mine and theirs)
        and mine not in (theirs, base)
        and repo.contains(mine, theirs)
        and not (base and repo.contains(base, theirs))
    )


def _moves(
    repo: Private, mine: dict[str, str], base: dict[str, str], host: dict[str, str], own: str | None
) -> dict[str, str]:
    """The new value of each ref that has to change; empty to delete it."""
    moves: dict[str, str] = {}
    made = [ref for ref in mine if ref not in base and ref not in host]
    contested = clashing(made, host.keys()) if made else []
    for ref in base.keys() | host.keys():
        was, now, here = base.get(ref, ""), host.get(ref, ""), mine.get(ref, "")
        if was == now:
            continue
        in_the_way = clashing(contested, {ref}) if now and contested else []
        if own is not None and (ref == own or here != was or in_the_way):
            continue
        if not _ahead(repo, here, now, was):
            moves |= {ref: now, **dict.fromkeys(in_the_way, "")}
    return moves


def _save(
    repo: Private,
    mine: dict[str, str],
    cut: dict[str, str],
    base: dict[str, Any],
    host: dict[str, Any],
) -> list[str]:
    """Name the commits that are cut loose, and drop such names once they have served."""
    commits = {name: commit for name, oid in cut.items() if (commit := repo.commit(oid))}
    new = {saved_name(name, oid): oid for name, oid in commits.items()}
    old = {ref: oid for ref, oid in mine.items() if ref.startswith(SAVED)}
    needed = repo.beyond([*new.values(), *old.values()], [*host["refs"].values(), host["head"][1]])
    needed -= set(base["held"]) - set(host["held"])  # pulled, and then deleted by the user
    new = {ref: oid for ref, oid in new.items() if oid in needed}
    repo.update([f"update {ref} {oid}" for ref, oid in new.items()])
    repo.update([f"delete {ref} {oid}" for ref, oid in old.items() if oid not in needed])
    return [ref for ref, oid in new.items() if oid not in host["held"]]


def _freeze(repo: Private, host: dict[str, Any], before: list[str]) -> None:
    """Tell git to leave the tracked files that are read-only here as they are.

    Otherwise a switch, stash or rebase fails half way when it has to rewrite one. To git they lie
    outside a sparse checkout: commits still hold the right version of them.
    """

    def tracked(paths: list[str]) -> set[str]:
        return set(repo.git("ls-files", "-z", "--", *paths).split("\0")[:-1]) if paths else set()

    files = tracked(host["frozen"])
    if host["frozen"] != before:
        for flag, paths in (
            ("--no-skip-worktree", tracked(before) - files),
            ("--skip-worktree", files),
        ):
            if paths:  # git skips what it cannot mark, such as a file in conflict
                repo.run("update-index", flag, "-z", "--stdin", stdin="\0".join(paths) + "\0")
    if files or _on_a_branch(repo, host):
        patterns = (host["files"][SPARSE] or "/*").rstrip("\n")
        host["files"][SPARSE] = lines([patterns, *(f"!{pattern(p)}" for p in host["frozen"])])
        host["config"] |= {
            "core.sparsecheckout": ["true"],
            "core.sparsecheckoutcone": ["false"],
            "index.sparse": ["false"],
            "sparse.expectfilesoutsideofpatterns": ["true"],
        }


def _on_a_branch(repo: Private, host: dict[str, Any]) -> bool:
    """Whether switching branches could bring in a path that is frozen and so far untracked."""
    tips = {oid for ref, oid in host["refs"].items() if ref.startswith("refs/heads/")}
    names = [f"{tip}:{path}" for tip in tips for path in host["frozen"]][:MAX_LOOKUPS]
    kinds = (
        repo.run("cat-file", "--batch-check=%(objecttype)", stdin=lines(names))[1] if names else ""
    )
    return not {"blob", "tree"}.isdisjoint(kinds.split("\n"))


def _take_files(repo: Private, host: dict[str, str | None], base: dict[str, str | None]) -> None:
    for name, text in host.items():
        if text == base.get(name):
            continue
        if name == "shallow":  # the sandbox's commits may rest on a boundary that the host let go
            theirs = (text or "").split()
            ours = [oid for oid in repo.read(name).decode().split() if oid not in theirs]
            text = lines([*theirs, *(oid for oid in ours if _lacks_parent(repo, oid))]) or None
        repo.write(name, text)


def _lacks_parent(repo: Private, commit: str) -> bool:
    header = repo.run("cat-file", "commit", commit)[1].partition("\n\n")[0]
    parents = [row[7:] for row in header.split("\n") if row.startswith("parent ")]
    return any(repo.run("cat-file", "-e", parent)[0] for parent in parents)


def _take_config(repo: Private, host: dict[str, list[str]], base: dict[str, list[str]]) -> None:
    for key in sorted(host.keys() | base.keys()):
        if host.get(key) != base.get(key):
            repo.git("config", "--local", "--unset-all", "--", key, ok=(0, 5))
            for value in host.get(key, ()):
                repo.git("config", "--local", "--add", "--", key, value)
