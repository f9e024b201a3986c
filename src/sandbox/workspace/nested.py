"""Repositories inside the workspace, whose settings and hooks a sandbox can write.

No mount can keep a sandbox from making one, and the host's git, or a shell prompt, would act on it.
So we note what each could make git run before a command, and disable those that gained anything.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow, store
from sandbox.spec import INSIDE, Workspace
from sandbox.text import listed
from sandbox.workspace import access
from sandbox.workspace.patterns import below, join, parent, under
from sandbox.workspace.survey import Finds, Survey

_MAX_BYTES = 1 << 20
_SECTION = r'\[([a-z]+)( "[^"\\]*")?\]'
_SETTING = r"([a-z]+) *= *([^\\]*)"
# What `git init`, `clone`, `submodule` and `push -u` write. Anything else may name a program.
_INERT = (
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf|eol|sparsecheckout|sparsecheckoutcone)=.*"
    r"|extensions\.(objectformat|refstorage|worktreeconfig)=.*"
    r"|(user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|gc\.auto|index\.sparse)=.*"
    r"|(remote\.(fetch|tagopt|mirror)|branch\.(merge|rebase)|submodule\.active)=.*"
    r"|(remote\.(url|pushurl)|branch\.remote|submodule\.url)=(?!.*::)[\w./].*"
    r"|lfs\.repositoryformatversion=.*|commit\.gpgsign=false"
)
_UNLISTED = "cannot be searched"


def risks(workspace: Workspace, finds: Finds, safe: Collection[str]) -> dict[str, list[str]]:
    """For each file that makes a repository of its directory, a mark of all that git might run.

    The sandbox cannot write the paths in `safe`.
    """
    found, closed = finds
    marks = {path: [_UNLISTED] for path in closed if not under(path, safe)}
    for path in found:
        name = path.rpartition("/")[2].lower()
        if name not in ("head", ".git") or under(path, safe):
            continue
        if name == ".git":
            marks.setdefault(path, list(_pointer(workspace, path)))
        elif _is_git_dir(workspace.root / parent(path)):
            marks[path] = list(_directory(workspace, parent(path)))
    return {path: found for path, found in marks.items() if found}


def disarm(
    workspace: Workspace, survey: Survey, safe: Collection[str], before: Mapping[str, list[str]]
) -> list[str]:
    """Disable each repository with a risk that it did not have before, and say so."""
    outcomes: dict[str, list[str]] = {}
    for path, marks in risks(workspace, survey.look(safe.__contains__), safe).items():
        if set(marks) <= set(before.get(path, ())):
            continue
        if marks == [_UNLISTED]:
            outcome = "cannot be searched for repositories, so run no git there"
        else:
            outcome = "new hooks or settings that git could run; "
            try:
                with access.reached(workspace.root, parent(path)) as directory:
                    name = access.set_aside(directory, path.rpartition("/")[2], "disabled")
                path = join(parent(path), name)
                outcome += "repository disabled by renaming to"
            except OSError as error:
                outcome += f"NOT disabled ({error.strerror}), so run no git there"
        outcomes.setdefault(outcome, []).append(path or ".")
    return [f"{outcome}: {listed(paths, 8)}" for outcome, paths in outcomes.items()]


def _is_git_dir(path: Path) -> bool:
    """Links count whether or not they lead anywhere yet."""
    has = {name: os.path.lexists(path / name) for name in ("commondir", "objects", "refs")}
    return has["commondir"] or (has["objects"] and has["refs"])


def _pointer(workspace: Workspace, path: str) -> Iterator[str]:
    """A .git that is not a directory has the risks of the one it names."""
    entry = workspace.root / path
    if os.path.islink(entry):
        yield f"link to {os.path.realpath(entry)}"
        return
    with suppress(OSError):
        target = _named(workspace, path, "gitdir: ")
        if not target:
            return
        if inner := below(workspace.root, target):
            yield from _directory(workspace, inner)
        elif target.exists() or not any(
            map(target.is_relative_to, (INSIDE, *(workspace.repo or ())))
        ):
            yield f"leads to {target}"  # else a worktree of the sandbox's own git directory


def _named(workspace: Workspace, path: str, prefix: str = "") -> Path | None:
    line = os.fsdecode(nofollow.read(workspace.root, path, _MAX_BYTES)).rstrip("\r\n")
    if not line.startswith(prefix):
        return None
    name = line.removeprefix(prefix).partition("\0")[0]
    return Path(os.path.realpath(workspace.root / parent(path) / name))


def _directory(workspace: Workspace, path: str) -> Iterator[str]:
    yield from _own(workspace.root, path)
    try:
        common = _named(workspace, join(path, "commondir"))
    except FileNotFoundError:
        return
    except OSError:
        common = None
    if common and (inner := below(workspace.root, common)):
        yield from _own(workspace.root, inner)
    else:
        yield f"shares {common}"


def _own(root: Path, path: str) -> Iterator[str]:
    for name in ("config", "config.worktree"):
        try:
            yield from _settings(nofollow.read(root, join(path, name), _MAX_BYTES), root, path)
        except FileNotFoundError:
            pass
        except OSError:
            yield _state(root / path / name)
    try:
        with nofollow.directory(root, join(path, "hooks")) as hooks:
            for name in sorted(os.listdir(hooks)):
                if not name.endswith(".sample"):
                    yield _state(root / path / "hooks" / name)
    except FileNotFoundError:
        pass
    except OSError:
        yield _state(root / path / "hooks")


def _state(path: Path) -> str:
    with suppress(OSError):
        status = path.lstat()
        return f"{path.name} {stat.filemode(status.st_mode)} {status.st_ino} {status.st_ctime_ns}"
    return f"{path.name} {_UNLISTED}"


def _settings(data: bytes, root: Path, path: str) -> Iterator[str]:
    """A digest of each line that is not plainly inert. Values may be secrets."""
    text = data.decode("latin-1").replace("\r\n", "\n")
    # A continued line changes what the next one means, so such a file is taken as a whole.
    if len(data) >= _MAX_BYTES or "\\\n" in text:
        yield store.digest(data, 16) if len(data) < _MAX_BYTES else os.urandom(16).hex()
        return
    header = section = ""
    for line in text.split("\n"):
        line = line.strip(" \t")
        if not line or line[0] in "#;":
            continue
        if plain := re.fullmatch(_SECTION, line, re.IGNORECASE):
            header, section = line, plain[1].lower()
            continue
        setting = re.fullmatch(_SETTING, line, re.IGNORECASE)
        entry = f"{section}.{setting[1].lower()}={setting[2]}" if setting else ""
        checkout = re.fullmatch(r"core\.worktree=([\w./-]+)", entry, re.ASCII)  # a submodule's
        if re.fullmatch(_INERT, entry) or (
            checkout and below(root, os.path.realpath(root / path / checkout[1]))
        ):
            continue
        if "[" in line.partition("=")[0]:
            header, section = line, ""
        yield store.digest(f"{header}\n{line}", 16)
