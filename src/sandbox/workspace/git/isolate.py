"""Making an isolated checkout: a copy of the user's files as they are now, and of git's state.

The files are copied rather than checked out, so no filter runs and no object has to be fetched.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow, store
from sandbox.guest.git_repo import Private
from sandbox.guest.git_seed import seed
from sandbox.spec import Workspace
from sandbox.workspace.git import gitstate, gitwork, hostgit
from sandbox.workspace.git.gitfacts import Checkout
from sandbox.workspace.patterns import join


def create(
    workspace: Workspace, checkouts: Sequence[Checkout], left_out: Callable[[str], bool]
) -> None:
    """The tree appears last, so no sandbox has seen anything that this writes or removes."""
    for leftover in ("draft", "git/private"):
        nofollow.remove(workspace.slot, leftover)
    draft = store.make_dir(workspace.slot / "draft")
    for checkout in checkouts:
        private = store.make_dir(checkout.private(workspace))
        state = gitstate.read(workspace, checkout, ())
        seed(Private(str(private), "", {}), state, gitstate.index(checkout.repo))
        listing = hostgit.git(
            checkout.repo,
            *("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
            tree=workspace.root / checkout.path,
        )
        folders: dict[str, list[str]] = {}
        for entry in dict.fromkeys(os.fsdecode(listing).split("\0")[:-1]):
            folder, _, name = (path := join(checkout.path, entry)).rpartition("/")
            if name and not left_out(path):  # a nested repository is listed as `name/`
                folders.setdefault(folder, []).append(name)
        for folder, names in folders.items():
            _copy(workspace.root, draft, folder, names)
        with nofollow.directory(draft, join(checkout.path, ".git"), create=True):
            pass
    with nofollow.directory(draft, workspace.cwd.relative_to(workspace.root), create=True):
        pass
    draft.chmod(0o755)
    copied = draft.stat().st_ctime_ns
    gitwork.save(workspace, {each.key: {"copied": copied} for each in checkouts})
    draft.rename(workspace.tree)


def _copy(root: Path, draft: Path, folder: str, names: list[str]) -> None:
    """What git lists and the tree lacks has been deleted, or is outside a sparse checkout."""
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        nofollow.directory(root, folder) as source,
        nofollow.directory(draft, folder, create=True) as target,
    ):
        for name in names:
            with suppress(FileNotFoundError):
                _copy_one(source, target, name)


def _copy_one(source: int, target: int, name: str) -> None:
    status = os.lstat(name, dir_fd=source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
    elif stat.S_ISDIR(status.st_mode):  # a submodule
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=target)
    elif stat.S_ISREG(status.st_mode):
        reading = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        writing = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with (
            open(os.open(name, reading, dir_fd=source), "rb") as old,
            open(os.open(name, writing, status.st_mode & 0o777, dir_fd=target), "wb") as new,
        ):
            shutil.copyfileobj(old, new)
    else:
        return
    times = (status.st_atime_ns, status.st_mtime_ns)  # git compares these with its index
    os.utime(name, ns=times, dir_fd=target, follow_symlinks=False)
