"""One private git directory, and what it remembers of the host's.

That memory is the base: the host's refs, HEAD, settings and files as of the last sync. A value
that differs from the base here is the sandbox's work; one that differs on the host has moved.
"""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterable, Set

from .git_text import lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BASE = "sandbox-base.json"
VERSION = 1
SAVED = "refs/saved/"
OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class GitFailure(Exception):
    pass


def saved_name(name: str, commit: str) -> str:
    return f"{SAVED}{name}-{commit[:8]}"


def clashing(refs: Iterable[str], new: Set[str]) -> list[str]:
    """Those in the way of the new ones, since git cannot hold both `a` and `a/b`."""

    def folders(ref: str) -> list[str]:
        names = ref.split("/")
        return ["/".join(names[:end]) for end in range(1, len(names))]

    needed = {folder for ref in new for folder in folders(ref)}
    return [ref for ref in refs if ref in needed or not new.isdisjoint(folders(ref))]


class Private:
    def __init__(self, git_dir: str, tree: str, env: dict[str, str]) -> None:
        self.dir, self.tree = git_dir, tree
        self.env = {**os.environ, **env, "GIT_DIR": git_dir, "GIT_WORK_TREE": tree}
        self.env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1"}
        self.env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}

    def run(self, *args: str, stdin: str = "", out: int = subprocess.PIPE) -> tuple[int, str, str]:
        done = subprocess.run(
            ["git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", *args],
            input=os.fsencode(stdin),
            stdout=out,
            stderr=subprocess.PIPE,
            cwd=self.tree,
            env=self.env,
        )
        return done.returncode, os.fsdecode(done.stdout or b""), os.fsdecode(done.stderr)

    def git(self, *args: str, stdin: str = "", ok: tuple[int, ...] = (0,)) -> str:
        status, output, errors = self.run(*args, stdin=stdin)
        if status not in ok:
            raise GitFailure(f"git {args[0]}: " + errors.strip().partition("\n")[0])
        return output.rstrip("\n")

    def refs(self) -> dict[str, str]:
        listing = self.git("for-each-ref", "--format=%(objectname) %(refname) %(symref)")
        rows = (row.split(" ") for row in listing.split("\n") if row)
        return {name: oid for oid, name, link in rows if not link}

    def head(self) -> list[str]:
        """The branch, empty if detached, and the commit, empty if there is none yet."""
        return [self.git("symbolic-ref", "-q", "HEAD", ok=(0, 1)), self.commit("HEAD")]

    def worktrees(self) -> list[str]:
        """Their directories in this one, which also start the names of their refs."""
        names = os.listdir(f"{self.dir}/worktrees") if self.has("worktrees") else ()
        return [f"worktrees/{name}" for name in names]

    def detached_worktrees(self) -> list[str]:
        return [w for w in self.worktrees() if not self.read(f"{w}/HEAD").startswith(b"ref:")]

    def commit(self, name: str) -> str:
        return self.git("rev-parse", "-q", "--verify", f"{name}^{{commit}}", ok=(0, 1))

    def contains(self, tip: str, commit: str) -> bool:
        return self.run("merge-base", "--is-ancestor", commit, tip)[0] == 0

    def beyond(self, tips: Iterable[str], known: Iterable[str]) -> set[str]:
        """The commits that `tips` reach and `known` does not."""
        known = set(known) - {""}
        wanted = set(tips) - known
        if not wanted:
            return set()
        revisions = lines([*wanted, *(f"^{oid}" for oid in known)])
        return set(self.git("rev-list", "--ignore-missing", "--stdin", stdin=revisions).split())

    def update(self, commands: list[str], reason: str = "host moved") -> None:
        if commands:
            self.git("update-ref", "--no-deref", "-m", reason, "--stdin", stdin=lines(commands))

    def quit(self) -> None:
        """End any merge or rebase, and leave the files as they are."""
        for marker, command in OPERATIONS.items():
            if self.has(marker):
                self.git(command, "--quit")  # keeps an autostash as a stash

    def has(self, name: str) -> bool:
        return os.path.lexists(f"{self.dir}/{name}")

    def read(self, name: str) -> bytes:
        try:
            with open(f"{self.dir}/{name}", "rb") as file:
                return file.read()
        except FileNotFoundError:
            return b""

    def write(self, name: str, data: str | bytes | None, mtime: int | None = None) -> None:
        """Replace a file in one step, or with None remove it."""
        path = f"{self.dir}/{name}"
        if data is None:
            if self.has(name):
                os.unlink(path)
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft = f"{self.dir}/sandbox-draft"
        with open(draft, "wb") as file:
            file.write(os.fsencode(data))
        if mtime:
            os.utime(draft, ns=(mtime, mtime))
        os.replace(draft, path)

    def base(self) -> dict[str, Any]:
        """Without one, all of the host counts as moved and all of the sandbox as work."""
        empty: dict[str, Any] = {
            "head": None,
            "staged": None,
            "refs": {},
            "config": {},
            "files": {},
        }
        try:
            saved = json.loads(self.read(BASE))
        except ValueError:
            saved = {}
        usable = isinstance(saved, dict) and saved.get("version") == VERSION
        return {**empty, "frozen": [], "held": [], "pulled": [], **(saved if usable else {})}

    def set_base(self, base: dict[str, Any]) -> None:
        self.write(BASE, json.dumps({**base, "version": VERSION}))
