"""What a sandbox says that it has done in git, and our record of it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from sandbox import store
from sandbox.spec import Workspace
from sandbox.text import count
from sandbox.workspace.git import gitstamps

_OID = r"[0-9a-f]{40}|[0-9a-f]{64}"
# A stricter form of `git check-ref-format`.
_NOT_IN_A_REF = r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/[.-]|\.lock(/|$)|[./]$|^refs/heads/HEAD$"


class Work(NamedTuple):
    head: tuple[str, str] = ("", "")  # branch and commit
    switched: bool = False  # HEAD is not the host's
    busy: bool = False  # in the middle of a merge or rebase
    tips: dict[str, str] = {}  # noqa: RUF012 (replaced, never changed in place)
    tags: dict[str, str] = {}  # noqa: RUF012 (all that the sandbox made, for undo)
    new: tuple[str, ...] = ()  # the tips that the host has never had
    commits: int = 0
    stashes: tuple[tuple[str, str], ...] = ()  # commit and message, oldest first
    dirty: int = 0  # uncommitted files, in an isolated checkout
    modules: dict[str, int] = {}  # noqa: RUF012 (commits in submodules added inside, by git dir)


def parse(answer: dict[str, Any]) -> Work:
    """Raises ValueError for anything that the guest would not have sent."""
    try:
        branch, commit = answer["head"]
        work = Work(
            head=(branch + "", commit and _oid(commit)),
            switched=bool(answer["switched"]),
            busy=bool(answer["busy"]),
            tips={name: _oid(oid) for name, oid in answer["tips"].items()},
            tags={name: _oid(oid) for name, oid in answer["tags"].items()},
            new=tuple(map(_oid, answer["new"])),
            commits=max(0, int(answer["commits"])),
            stashes=tuple((_oid(oid), str(message)[:200]) for oid, message in answer["stashes"]),
            dirty=max(0, int(answer["dirty"])),
            modules={path[:1000]: max(0, int(n)) for path, n in answer["modules"].items()},
        )
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(error) from None
    return work


def _oid(text: str) -> str:
    if not re.fullmatch(_OID, text):
        raise ValueError("not an object name")
    return text


def is_branch(ref: str) -> bool:
    return (
        ref.startswith("refs/heads/")
        and ref.isprintable()
        and len(ref.encode()) < 240
        and not re.search(_NOT_IN_A_REF, ref)
    )


def stamps(private: Path) -> gitstamps.Stamps:
    """Covers the work, and the files without which git would not know the directory."""
    names = ("HEAD", "config", "packed-refs", "logs/refs/stash", "objects/info/alternates")
    trees = ("refs", "worktrees", "modules")
    return gitstamps.take([private / name for name in names], [private / name for name in trees])


def load(workspace: Workspace) -> dict[str, dict[str, Any]]:
    """By checkout: stamps of both sides when they were last in step, and the work at that time."""
    record = store.load(workspace.slot / "git/record.json")
    return record["checkouts"] if record else {}


def save(workspace: Workspace, entries: dict[str, dict[str, Any]]) -> None:
    store.save(workspace.slot / "git/record.json", {"checkouts": entries})


def locked(workspace: Workspace) -> AbstractContextManager[bool]:
    return store.locked(workspace.slot / "git/lock")


def unpulled(entry: dict[str, Any]) -> Work:
    """The recorded work, less the stashes that were pulled: those stay in the sandbox too."""
    work = parse(entry["work"]) if entry.get("work") else Work()
    pulled = entry.get("stashes_pulled", ())
    return work._replace(stashes=tuple(each for each in work.stashes if each[0] not in pulled))


def describe(works: Iterable[Work]) -> str:
    """`2 commits, 1 stash`, or nothing."""
    rows = ((w.commits, len(w.stashes), sum(w.modules.values()), w.dirty) for w in works)
    totals = map(sum, zip(*rows, strict=True))
    nouns = (("commit",), ("stash", "stashes"), ("submodule commit",), ("uncommitted file",))
    return ", ".join(count(n, *noun) for n, noun in zip(totals, nouns, strict=False) if n)
