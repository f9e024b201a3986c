"""Finding the workspace and its repository.

Git is not asked: a `core.worktree` that a sandbox planted would make it name any directory as the
top level. The workspace is the directory in which `.git` lies, whatever that `.git` says.
"""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow, store
from sandbox.config import names
from sandbox.errors import SandboxError
from sandbox.sources import real, within
from sandbox.spec import Dirs, Host, Repo, Workspace
from sandbox.text import printable
from sandbox.workspace.git import gitnested

PLAIN = "plain"  # in a slot: a sandbox ran here with no repository, so it could have made one


def discover(cwd: Path, host: Host, isolated: str | None = None) -> Workspace:
    if isolated is not None and not names.is_isolated_name(isolated):
        raise SandboxError(
            f"`{printable(isolated)}` cannot name an isolated checkout.", names.ADVICE
        )
    cwd = real(cwd)
    if not os.path.isdir(cwd):
        raise SandboxError(f"{printable(cwd)} is not a directory.", "Name a project's directory.")
    private = {
        real(path): name
        for path, name in (
            (host.dirs.config, "sandbox's configuration"),
            (host.dirs.cache, "sandbox's cache"),
            (host.dirs.state, "sandbox's state"),
        )
    }
    fix = "Change into a project's directory, or name one with --dir."
    for path, name in private.items():
        if within(cwd, path):
            raise SandboxError(f"{printable(cwd)} is part of {name}.", fix)
    private = {real(host.home): "your home directory", **private}

    root, repo = cwd, None
    for folder in (cwd, *cwd.parents):
        if held := next((path for path in private if within(path, folder)), None):
            if folder == cwd:
                verb = "is" if held == cwd else "contains"
                raise SandboxError(
                    f"{printable(cwd)} {verb} {private[held]}, so it cannot be a workspace.", fix
                )
            break  # a dotfiles repository, say: too much to hand over
        if repo := repository(folder, host.dirs):
            root = folder
            break
        if _is_git_dir(folder):
            raise SandboxError(
                f"{printable(folder)} is a git directory, which a sandbox may not write.",
                "Change into a checkout of it.",
            )
    workspace = Workspace(root, cwd, repo, store.workspace_store(host.dirs, root), isolated)
    if repo and not workspace.store.exists():
        _refuse_planted(workspace, host)
    return workspace


def command(workspace: Workspace, name: str) -> str:
    """One of our commands, spelled so that it finds this workspace from where the user is."""
    words = ["--dir", str(workspace.root)]
    with suppress(OSError):
        if within(os.getcwd(), workspace.root):
            words = []
    if workspace.isolated:
        words += ["--isolated", workspace.isolated]
    return f"`{printable(shlex.join(['sandbox', *words]))} {name}`"


def _refuse_planted(workspace: Workspace, host: Host) -> None:
    """Only within another repository: elsewhere, a run from here had no settings to escape."""
    maker = gitnested.maker(workspace.root, host.dirs)
    above = (p for p in workspace.root.parents if maker and within(p, maker))
    if outer := next((p for p in above if os.path.lexists(p / ".git")), None):
        raise SandboxError(
            f"A sandbox may have made the repository in {printable(workspace.root)}. As a "
            f"workspace, it would escape the settings and network rules of {printable(outer)}.",
            f"Work from {printable(outer)}, or delete the inner .git. To allow it, run "
            f"`mkdir {printable(shlex.quote(str(workspace.store)))}`.",
        )


def repository(folder: Path, dirs: Dirs) -> Repo | None:
    """The repository whose checkout starts at `folder`, a real path."""
    entry = folder / ".git"
    if not os.path.lexists(entry):
        return None
    if entry.is_symlink():
        raise SandboxError(
            f"{printable(entry)} is a link, and a link cannot be kept from being replaced.",
            "Put a file in its place that reads `gitdir: PATH`.",
        )
    git_dir = entry if entry.is_dir() else named_path(entry, "gitdir: ")
    if git_dir is None or not _is_git_dir(git_dir):
        if git_dir == entry:
            return None  # git passes over such a directory too
        raise SandboxError(
            f"{printable(entry)} does not lead to a git directory.",
            "If a sandbox made this worktree, work from the main checkout. If you did, run "
            "`git worktree repair` there, or delete the file.",
        )
    common_dir = named_path(git_dir / "commondir") or git_dir
    if git_dir != common_dir and git_dir.parent != common_dir / "worktrees":
        distrust(git_dir / "commondir", common_dir, dirs)
    if not within(git_dir, folder) and not _points_back(git_dir, folder):
        distrust(entry, git_dir, dirs)
    # A sandbox can dress up any directory as a git directory, one that holds hidden files too.
    if not within(common_dir, folder) and not re.search(r"\.(git|bare)(/|$)", str(common_dir)):
        distrust(common_dir / "HEAD", folder, dirs)
    return Repo(git_dir, common_dir)


def exposed(path: Path, dirs: Dirs) -> Path | None:
    """The workspace whose sandbox could have written this path, if there is one."""
    for folder in path.parents:
        slot = store.workspace_store(dirs, folder) / "main"
        if slot.exists() and (not within(path, folder / ".git") or (slot / PLAIN).exists()):
            return folder
    return None


def distrust(pointer: Path, target: Path, dirs: Dirs) -> None:
    """Refuse to go from `pointer` to `target` if a sandbox could have written `pointer`."""
    if folder := exposed(pointer, dirs):
        raise SandboxError(
            f"{printable(pointer)} leads to {printable(target)}, "
            f"and the sandbox of {printable(folder)} could have written it.",
            f"Delete it. If it is your own, run `sandbox rm` in {printable(folder)} first.",
        )


def named_path(file: Path, prefix: str = "") -> Path | None:
    """The real path that one of git's one-line files names."""
    with suppress(OSError, ValueError):
        line = os.fsdecode(nofollow.read(file.parent, file.name, 8192)).rstrip("\r\n")
        if line.startswith(prefix) and line != prefix:
            return real(file.parent / line.removeprefix(prefix))
    return None


def _is_git_dir(path: Path) -> bool:
    return os.path.isfile(path / "HEAD") and (
        os.path.isfile(path / "commondir")
        or (os.path.isdir(path / "objects") and os.path.isdir(path / "refs"))
    )


def _points_back(git_dir: Path, folder: Path) -> bool:
    """Whether the git directory of a linked worktree or a submodule names this checkout."""
    if named_path(git_dir / "gitdir") == folder / ".git":
        return True
    for name in ("config", "config.worktree"):
        with suppress(OSError, ValueError):
            config = os.fsdecode(nofollow.read(git_dir, name, 1 << 20))
            for value in re.findall(r'^\s*worktree\s*=\s*"?(.*?)"?\s*$', config, re.MULTILINE):
                if real(git_dir / re.sub(r"\\(.)", r"\1", value)) == folder:
                    return True
    return False
