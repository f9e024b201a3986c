"""Git's share of a plan. Whatever it mounts from the host's git directory is read-only."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.guest.git_text import quoted
from sandbox.sources import within
from sandbox.spec import INSIDE_FILES, File, Guard, Mount, Part
from sandbox.workspace.git.gitfacts import KEEP_INSIDE, Checkout, below_host

if TYPE_CHECKING:
    from sandbox.plan.facts import Facts

ENV = {"GIT_CONFIG_SYSTEM": str(INSIDE_FILES / "gitconfig")}

_ABOUT = {
    "shared": "a private git directory; `sandbox pull` brings its commits over",
    "isolated": "an isolated checkout; `sandbox pull` brings its commits over",
    "readonly": "the host's git directory, read-only",
}
_TELL = {
    "shared": "Git works as usual, but on a private `.git`. The user sees your files at once, and "
    "gets your commits, branches and stashes by running `sandbox pull`. When the user's branch "
    "moves, yours follows it and your commits go to `refs/saved/`. Git leaves read-only and hidden "
    "paths alone, so it may speak of a sparse checkout: do not turn that off. Uncommitted changes "
    "may be the user's. Remotes carry no credentials.",
    "isolated": "This is your own copy of the user's checkout, without its ignored files. The user "
    "gets only what you commit, by running `sandbox pull`, so commit your work before you finish. "
    "Remotes carry no credentials.",
    "readonly": "The git directory is read-only: `git status`, `diff` and `log` work, but you "
    "cannot stage, commit or switch branches. Leave your changes in the files.",
}


def part(facts: Facts, config: Config) -> Part:
    git, workspace = facts.git, facts.workspace
    private = config.git == "private"
    if workspace.isolated and not (workspace.repo and private):
        raise SandboxError(
            "An isolated checkout hands its work back as commits, and "
            + ("`git` is set to readonly." if workspace.repo else "this is not a git repository."),
            "Leave out --isolated, or "
            + ("set `git: private`." if workspace.repo else "run `git init` first."),
        )
    artifacts = "/tmp/\n" if git.checkouts and not (private or git.checkouts[0].tracks_tmp) else ""
    files = [
        File("gitconfig", _config(facts), "git's identity and defaults"),
        File("gitignore", f"{artifacts}{git.ignores}", "the user's ignore patterns"),
    ]
    if not git.checkouts:
        return Part(files=tuple(files), env=ENV)
    mounts = [mount for each in git.checkouts for mount in _objects(each, private)]
    if private:
        mounts.append(
            Mount(workspace.slot / "git/keep", KEEP_INSIDE, False, "objects kept from `git gc`")
        )
        for each in git.checkouts:
            inside = each.inside(workspace)
            mounts.append(Mount(each.private(workspace), inside, True, "a private git directory"))
            if each.by_pointer(workspace):
                pointer = workspace.root / each.path / ".git"
                reason = "leads to the private git directory"
                files.append(File(f"git-{each.key}", f"gitdir: {inside}\n", reason, pointer))
    else:
        mounts += _whole(git.git_paths)
    mode = "readonly" if not private else "isolated" if workspace.isolated else "shared"
    return Part(
        mounts=tuple(mounts),
        guards=(
            *(Guard(*place, private, "the host's git directory") for place in git.git_paths),
            *(Guard(path, False, False, "leads the host's git") for path in git.pointers),
            *(Guard(path, True, False, "a submodule, not checked out") for path in git.unfilled),
        ),
        files=tuple(files),
        env=ENV,
        instructions=(_TELL[mode],),
        about={"git": _ABOUT[mode]},
    )


def _objects(checkout: Checkout, private: bool) -> Iterator[Mount]:
    for source, named, absolute in checkout.objects:
        target = below_host(named) if private and not absolute else named
        if private or not within(source, checkout.repo.common_dir):
            yield Mount(source, target, False, "the host's git objects")
    if checkout.lfs and private:  # git-lfs looks beside each directory that git borrows from
        target = below_host(checkout.repo.common_dir / "lfs/objects")
        yield Mount(checkout.lfs, target, False, "the host's LFS objects")


def _whole(places: tuple[tuple[Path, bool], ...]) -> Iterator[Mount]:
    shown: list[Path] = []
    for path, _ in places:
        if not any(within(path, other) for other in shown):
            shown.append(path)
            yield Mount(path, path, False, "the host's git directory")


def _config(facts: Facts) -> str:
    git, engine = facts.git, facts.engine
    rows = [
        "[include]\npath = /etc/gitconfig",
        f"[user]\nname = {quoted(git.name or 'sandbox')}",
        f"email = {quoted(git.email or 'sandbox@localhost')}",
        "[safe]\ndirectory = *",  # engines in a VM show the user's files as somebody else's
        "[gc]\nauto = 0\n[maintenance]\nauto = false",
        f"[core]\nexcludesFile = {INSIDE_FILES}/gitignore",
        "untrackedCache = false",  # the one in the host's index is for another system
    ]
    # Where owners or inodes differ from those in the host's index, git would read every file.
    if facts.workspace.isolated or engine.remote or (engine.kind == "docker" and engine.rootless):
        rows.append("checkStat = minimal\ntrustctime = false")
    return "\n".join(rows) + "\n"
