"""Submodules added in the sandbox, whose repositories git puts in the private directory."""

from __future__ import annotations

import os

from .git_repo import BASE, Private


def commits(repo: Private, isolated: bool) -> dict[str, int]:
    """By git directory, how many commits would be lost with the sandbox."""
    found = _added(repo)
    if isolated:  # its files go too, and `git status` is silent on a clone that was committed
        rows = repo.git("ls-files", "-z", "--stage").split("\0")
        links = (row.partition("\t")[2] for row in rows if row.startswith("160000 "))
        clones = (f"{repo.tree}/{link}/.git" for link in links)
        found += (c for c in clones if _is_git_dir(c) and not os.path.exists(f"{c}/{BASE}"))
    own = ("--exclude=refs/tags/*", "--all", "--not", "--remotes")
    counts = {  # one that git cannot read may hold some, and must not hold up the rest
        path: int(Private(path, repo.tree, repo.env).run("rev-list", "--count", *own)[1] or 1)
        for path in found
    }
    return {path: number for path, number in counts.items() if number}


def hand_over(repo: Private) -> None:
    """Move each into its own checkout, as an ordinary `.git`, where the host's git finds it."""
    import shutil

    for path in _added(repo):
        setting = ("config", "--file", f"{path}/config")
        tree = os.path.join(path, repo.git(*setting, "core.worktree", ok=(0, 1)))
        pointer = f"{os.path.normpath(tree)}/.git"
        leads_to = repo.run("rev-parse", "--resolve-git-dir", pointer)[1].rstrip("\n")
        if leads_to != path or not os.access(pointer, os.W_OK):
            continue
        # The original goes last, so whatever cuts this short, one whole copy is left.
        draft = f"{pointer}.draft"
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(path, draft, symlinks=True)
        repo.git("config", "--file", f"{draft}/config", "--unset", "core.worktree")
        os.unlink(pointer)
        os.rename(draft, pointer)
        shutil.rmtree(path)


def _added(repo: Private) -> list[str]:
    """The innermost first."""
    folders = os.walk(f"{repo.dir}/modules", topdown=False)
    return [folder for folder, _, files in folders if "HEAD" in files and _is_git_dir(folder)]


def _is_git_dir(path: str) -> bool:
    return all(os.path.exists(f"{path}/{name}") for name in ("HEAD", "objects", "refs"))
