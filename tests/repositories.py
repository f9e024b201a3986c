"""Repositories in every shape that users have, made with the host's git."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

NEW_GIT = Path(sys.prefix) / "git/bin"  # from scripts/test-setup
SHAPES = {}


def contents(directory):
    """Every name and byte below a directory."""
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes()
        for path in directory.rglob("*")
    }


def commit(sandbox, name, text="text\n", cwd=None):
    path = (cwd or sandbox.workspace) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    sandbox.git("add", "--", name, cwd=cwd)
    sandbox.git("commit", "-qm", f"Write {name}", cwd=cwd)
    return sandbox.git("rev-parse", "HEAD", cwd=cwd).strip()


def use_new_git(sandbox):
    version = subprocess.check_output(["git", "version"], text=True).split()[2]
    if tuple(map(int, version.split(".")[:2])) >= (2, 48):
        return
    if not NEW_GIT.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Run `make test-setup` for git 2.48."
        )
    (sandbox.home / "bin").mkdir()
    (sandbox.home / "bin/git").symlink_to(NEW_GIT / "git")
    sandbox.env["PATH"] = f"{sandbox.home}/bin:{sandbox.env['PATH']}"


def shape(make):
    """Starting from the workspace with some history, returns the directory to run in."""
    SHAPES[make.__name__] = make
    return make


def clone(sandbox, *options, name="clone"):
    place = sandbox.workspace.parent / name
    sandbox.git("clone", "-q", *options, sandbox.workspace.as_uri(), place)
    return place


def fresh(sandbox, *options):
    place = sandbox.workspace.parent / "fresh"
    sandbox.git("init", "-qb", "main", *options, place)
    return place


@shape
def subdirectory(sandbox):
    sandbox.git("update-index", "--split-index")
    return sandbox.workspace / "src"


@shape
def worktree(sandbox):
    sandbox.git("worktree", "add", "-qb", "linked", "../a b:c")
    return sandbox.workspace.parent / "a b:c"


@shape
def relative_worktree(sandbox):
    use_new_git(sandbox)
    sandbox.git("worktree", "add", "-q", "--relative-paths", "../linked")
    return sandbox.workspace.parent / "linked"


@shape
def worktree_of_bare(sandbox):
    bare = clone(sandbox, "--bare", name="bare.git")
    sandbox.git("worktree", "add", "-q", "../linked", "main", cwd=bare)
    return bare.parent / "linked"


@shape
def worktree_inside_bare(sandbox):
    bare = clone(sandbox, "--bare", name="bare.git")
    sandbox.git("worktree", "add", "-q", "main", "main", cwd=bare)
    return bare / "main"


@shape
def separate_git_dir(sandbox):
    return clone(sandbox, f"--separate-git-dir={sandbox.workspace.parent}/apart.git")


@shape
def submodule(sandbox):
    top = fresh(sandbox)
    sandbox.git(
        "-c", "protocol.file.allow=always", "submodule", "add", sandbox.workspace, "lib", cwd=top
    )
    return top / "lib"


@shape
def shallow(sandbox):
    return clone(sandbox, "--depth=1")


@shape
def partial(sandbox):
    sandbox.git("config", "uploadpack.allowFilter", "true")
    return clone(sandbox, "--filter=blob:none", "--sparse")


@shape
def sparse(sandbox):
    sandbox.git("sparse-checkout", "set", "--sparse-index", "src")
    return sandbox.workspace / "src"


@shape
def alternates(sandbox):
    return clone(sandbox, f"--reference={sandbox.workspace}")


@shape
def detached(sandbox):
    sandbox.git("switch", "-q", "--detach")
    return sandbox.workspace


@shape
def sha256(sandbox):
    place = fresh(sandbox, "--object-format=sha256")
    commit(sandbox, "file", cwd=place)
    return place


@shape
def reftable(sandbox):
    use_new_git(sandbox)
    return clone(sandbox, "--ref-format=reftable")


@shape
def unborn(sandbox):
    return fresh(sandbox)
