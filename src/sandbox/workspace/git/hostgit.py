"""The one way in which we call the host's git.

The repository is named outright and the checkout is kept out of git's sight, so no filter, diff
driver or nested repository comes into play. Hooks, the file monitor, maintenance and every
transport are off. What is left runs no program, whoever wrote the repository's configuration.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from sandbox.errors import SandboxError
from sandbox.spec import Repo
from sandbox.text import printable

_OFF = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_KEPT = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class GitError(SandboxError):
    """Git ran and refused."""


class Setting(NamedTuple):
    file: Path
    key: str  # section and name in lower case
    value: str


def git(
    repo: Repo | None,
    *args: str,
    stdin: bytes | IO[bytes] = b"",
    env: Mapping[str, str] = {},
    ok: tuple[int, ...] = (0,),
    tree: Path | None = None,
) -> bytes:
    """The output of a plumbing command. Paths in it are relative to the top of the checkout.

    `tree` shows git the checkout after all. It is only for listing names, which reads no content.
    """
    place = str(tree or repo.git_dir) if repo else "/"
    try:
        done = subprocess.run(
            ["git", *(word for setting in _OFF for word in ("-c", setting)), *args],
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            capture_output=True,
            cwd=place,
            env={
                **{k: v for k, v in os.environ.items() if k in _KEPT or not k.startswith("GIT_")},
                **({"GIT_DIR": str(repo.git_dir), "GIT_WORK_TREE": place} if repo else {}),
                "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks
                "GIT_NO_LAZY_FETCH": "1",
                "GIT_NO_REPLACE_OBJECTS": "1",
                "GIT_OPTIONAL_LOCKS": "0",
                "LC_ALL": "C",
                **env,
            },
        )
    except FileNotFoundError:
        raise SandboxError(
            "The workspace is a git repository, and git is not installed.", "Install git."
        ) from None
    if done.returncode not in ok:
        said = "; ".join(done.stderr.decode(errors="replace").strip().splitlines()[:3])
        raise GitError(
            f"`git {args[0]}` failed in {printable(place)}: {printable(said[:600])}",
            "Check that `git status` and `git fsck` work there.",
        )
    return done.stdout


def line(repo: Repo | None, *args: str, ok: tuple[int, ...] = (0,)) -> str:
    return os.fsdecode(git(repo, *args, ok=ok)).rstrip("\n")


def settings(repo: Repo | None) -> list[Setting]:
    """The configuration from all files, includes too, in order: the last value of a key wins."""
    fields = line(repo, "config", "-z", "--list", "--show-origin").split("\0")
    found = []
    for origin, entry in zip(fields[0::2], fields[1::2], strict=False):
        key, separator, value = entry.partition("\n")
        if origin.startswith("file:"):
            file = (repo.git_dir if repo else Path("/")) / origin.removeprefix("file:")
            found.append(Setting(file, key, value if separator else "true"))
    return found


def sources(found: Iterable[Setting]) -> Iterator[Path]:
    """The files that the settings came from, and those that they include, even if missing."""
    for file, key, value in found:
        yield file
        if key == "include.path" or (key.startswith("includeif.") and key.endswith(".path")):
            yield file.parent / os.path.expanduser(value)


def installed() -> bool:
    return any(os.access(f"{folder}/git", os.X_OK) for folder in os.get_exec_path())
