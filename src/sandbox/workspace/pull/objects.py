"""Taking objects from a sandbox. They wait in quarantine until every check has passed."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sandbox import nofollow, store
from sandbox.errors import SandboxError
from sandbox.guest.git_text import lines
from sandbox.spec import Workspace
from sandbox.workspace.git import gitkeep, hostgit
from sandbox.workspace.git.gitfacts import Checkout

MAX_PACK = 8 << 30


class Incoming:
    """The host's repository as it would be with the sandbox's objects."""

    def __init__(self, workspace: Workspace, checkout: Checkout, directory: Path) -> None:
        self.workspace, self.checkout, self.directory = workspace, checkout, directory
        self.repo = checkout.repo

    def git(self, *args: str, stdin: str | IO[bytes] = "", index: Path | None = None) -> str:
        env = {"GIT_OBJECT_DIRECTORY": str(self.directory)}
        env |= {"GIT_INDEX_FILE": str(index)} if index else {}
        data = os.fsencode(stdin) if isinstance(stdin, str) else stdin
        return os.fsdecode(hostgit.git(self.repo, *args, stdin=data, env=env)).rstrip("\n")

    def contains(self, tip: str, commit: str) -> bool:
        return not self.git("rev-list", "-1", commit, f"^{tip}")

    def receive(self, pack: IO[bytes], tips: Collection[str]) -> None:
        """Bundles and `git fetch` are no use here: some versions skip the checks for them."""
        partial = any(key.endswith(".promisor") for key in self.checkout.config)
        try:
            check = "--fsck-objects" if partial else "--strict"  # which also demands each blob
            self.git("index-pack", "--stdin", check, f"--max-input-size={MAX_PACK}", stdin=pack)
            kinds = self.git("cat-file", "--batch-check=%(objecttype)", stdin=lines(tips))
            if set(kinds.split("\n")) != {"commit"}:
                raise hostgit.GitError("Some of its commits are missing.", "")
            promised = ["--missing=allow-promisor"] if partial else []
            walk = ("rev-list", "--objects", "--quiet", *promised, "--stdin", "--not", "--all")
            self.git(*walk, stdin=lines(tips))
        except hostgit.GitError as error:
            raise SandboxError(
                f"The sandbox's commits failed git's checks, so none was taken. {error.problem}",
                "Look at them with `git fsck` in `sandbox shell`.",
            ) from None

    def admit(self) -> None:
        """A pack counts from the moment that its index is there."""
        packs = self.repo.common_dir / "objects/pack"
        for pack in (self.directory / "pack").glob("pack-*.pack"):
            if nofollow.read(pack.parent, pack.name, 12)[8:] != bytes(4):  # the number of objects
                packs.mkdir(exist_ok=True)
                for name in (pack.name, f"{pack.stem}.idx"):
                    if not (packs / name).exists():
                        gitkeep.place(pack.parent, name, packs / name)


@contextmanager
def quarantine(workspace: Workspace, checkout: Checkout) -> Iterator[Incoming]:
    name = "git/quarantine"
    nofollow.remove(workspace.slot, name)
    directory = store.make_dir(workspace.slot / name / "pack").parent
    objects = checkout.repo.common_dir / "objects"
    store.write(directory / "info/alternates", os.fsencode(f"{objects}\n"))
    try:
        yield Incoming(workspace, checkout, directory)
    finally:
        nofollow.remove(workspace.slot, name)


def take_lfs(workspace: Workspace, checkout: Checkout, staging: Path) -> None:
    """Copy the LFS objects that the host lacks, if each is what its name says."""
    private = checkout.private(workspace)
    common = checkout.repo.common_dir
    targets = [
        common / n for n in _lfs_objects(private, "lfs/objects") if not (common / n).exists()
    ]
    for target in targets:
        copy = staging / target.name  # it cannot change between the check and the use
        gitkeep.place(private, str(target.relative_to(common)), copy)
        with open(copy, "rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != target.name:
                raise SandboxError(
                    f"The sandbox's LFS object {target.name} is damaged, so no commit was taken.",
                    "Run `git lfs fsck` in `sandbox shell`.",
                )
    for target in targets:
        target.parent.mkdir(parents=True, exist_ok=True)
        gitkeep.place(staging, target.name, target)


def _lfs_objects(private: Path, folder: str) -> Iterator[str]:
    names = []
    with suppress(OSError), nofollow.directory(private, folder) as descriptor:
        names = os.listdir(descriptor)
    for path in (f"{folder}/{name}" for name in names):
        if re.fullmatch(r"lfs/objects/([0-9a-f]{2})/([0-9a-f]{2})/\1\2[0-9a-f]{60}", path):
            yield path
        elif re.fullmatch(r"lfs/objects(/[0-9a-f]{2}){1,2}", path):
            yield from _lfs_objects(private, path)
