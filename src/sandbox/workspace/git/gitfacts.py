"""What the planner needs to know of the host's git, remembered until git's own files change."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sandbox import nofollow, store
from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.sources import real, within
from sandbox.spec import INSIDE, Host, Repo, Workspace
from sandbox.workspace import stamps
from sandbox.workspace.discover import distrust, named_path, repository
from sandbox.workspace.git import gitstamps
from sandbox.workspace.patterns import join

KEEP_INSIDE = INSIDE / "keep"

_MAX_ALTERNATE_DEPTH = 6  # git's own limit
_MAX_TEXT = 1 << 24


class Borrowed(NamedTuple):
    """A directory of objects that a repository reads."""

    source: Path
    named: Path  # where git looks for it
    absolute: bool  # whether it is named by an absolute path, rather than from the repository


class Checkout(NamedTuple):
    """The workspace's repository, or a submodule."""

    path: str  # below the root; empty for the top
    repo: Repo
    objects: tuple[Borrowed, ...]  # its own first
    lfs: Path | None
    format: str
    config: dict[str, list[str]]  # what a sandbox may see
    staged: str  # a digest of the index's entries
    tracks_tmp: bool

    @property
    def key(self) -> str:
        return f"module-{store.digest(self.path)}" if self.path else "top"

    def private(self, workspace: Workspace) -> Path:
        """The private git directory. A sandbox writes it, so the host runs no git there."""
        return workspace.slot / "git/private" / self.key

    def keep(self, workspace: Workspace) -> Path:
        return workspace.slot / "git/keep" / self.key

    def by_pointer(self, workspace: Workspace) -> bool:
        """Whether its `.git` is a file inside."""
        return not workspace.isolated and self.repo.git_dir != workspace.root / self.path / ".git"

    def inside(self, workspace: Workspace) -> Path:
        """Where the private git directory appears."""
        here = workspace.root / self.path / ".git"
        return INSIDE / "git" / self.key if self.by_pointer(workspace) else here


class GitFacts(NamedTuple):
    name: str = ""
    email: str = ""
    ignores: str = ""  # the user's global ignore patterns
    checkouts: tuple[Checkout, ...] = ()  # parents before their submodules
    git_paths: tuple[tuple[Path, bool], ...] = ()  # the host's git data, and if each is a directory
    pointers: tuple[Path, ...] = ()  # `.git` files in the tree
    unfilled: tuple[Path, ...] = ()  # the directories of submodules that are not checked out
    learned: tuple[object, dict[str, Any]] | None = None  # for `remember`


def observe(host: Host, workspace: Workspace, config: Config) -> GitFacts:
    cache = _Cache(host, workspace)
    checkouts: list[Checkout] = []
    unfilled = []
    pending = [("", workspace.repo)] if workspace.repo else []
    for path, repo in pending:
        known = cache.about(repo)
        lfs = repo.common_dir / "lfs/objects"
        checkouts.append(
            Checkout(
                path,
                repo,
                tuple(dict.fromkeys(_borrowed(host, repo))),
                _vouched(host, lfs, lfs, repo) if lfs.is_dir() else None,
                *(known[key] for key in ("format", "config", "staged", "tracks_tmp")),
            )
        )
        for link in known["gitlinks"]:
            folder = workspace.root / path / link
            if os.path.realpath(folder) != str(folder) or not folder.is_dir():
                continue
            if module := _module(host, folder):
                pending.append((join(path, link), module))
            else:
                unfilled.append(folder)
    # An isolated checkout has the submodules that it was copied with.
    settled = workspace.isolated and workspace.tree.exists()
    user = cache.about(workspace.repo)
    name, email = user["identity"] if config.share.git_identity else ("", "")
    return GitFacts(
        name=host.environ.get("SANDBOX_GIT_NAME") or name,
        email=host.environ.get("SANDBOX_GIT_EMAIL") or email,
        ignores=user["ignores"] if config.share.settings else "",
        checkouts=tuple(c for c in checkouts if not settled or c.private(workspace).exists()),
        git_paths=tuple(place for each in checkouts for place in _git_paths(workspace, each.repo)),
        pointers=tuple(sorted({p for each in checkouts for p in _pointers(workspace, each)})),
        unfilled=tuple(unfilled),
        learned=(cache.key, cache.known) if cache.asked else None,
    )


def remember(workspace: Workspace, facts: GitFacts) -> None:
    """Keep what `observe` learned. It writes nothing itself, for the sake of `plan`."""
    if facts.learned:
        stamps.save(workspace.store / "gitfacts", *facts.learned)


def user_config(host: Host) -> list[str]:
    """The files outside any repository that git takes settings from."""
    return [
        host.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
        host.environ.get("GIT_CONFIG_GLOBAL", f"{host.home}/.gitconfig"),
        f"{host.config_home}/git/config",
    ]


def below_host(path: Path) -> Path:
    """Where a host path appears inside. The whole path is kept, so relative ones still work."""
    return INSIDE / "host" / path.relative_to("/")


def text(directory: Path, name: str) -> str | None:
    """One of git's small files, or None."""
    try:
        return os.fsdecode(nofollow.read(directory, name, _MAX_TEXT))
    except OSError:
        return None


def _legible(value: str) -> str:
    return os.fsencode(value).decode("utf-8-sig", errors="replace")


def _module(host: Host, folder: Path) -> Repo | None:
    """A submodule with a `.git` that we would not follow counts as not checked out."""
    with suppress(SandboxError):
        return repository(folder, host.dirs)
    return None


def _git_paths(workspace: Workspace, repo: Repo) -> Iterator[tuple[Path, bool]]:
    if not within(workspace.root, repo.common_dir):
        yield repo.common_dir, True
        return
    for path in sorted(repo.common_dir.iterdir()):  # a worktree inside its bare repository
        if not within(workspace.root, path):
            yield path, path.is_dir()


def _pointers(workspace: Workspace, checkout: Checkout) -> Iterator[Path]:
    """Its own, and those of the host's other worktrees that lie in this one."""
    found = [workspace.root / checkout.path / ".git"]
    with suppress(OSError):
        linked = (checkout.repo.common_dir / "worktrees").iterdir()
        found += filter(None, (named_path(folder / "gitdir") for folder in linked))
    return (p for p in found if p.name == ".git" and within(p, workspace.root) and p.is_file())


def _borrowed(host: Host, repo: Repo) -> Iterator[Borrowed]:
    own = repo.common_dir / "objects"
    level = [Borrowed(_vouched(host, own, own, repo), own, False)]
    for _ in range(_MAX_ALTERNATE_DEPTH):
        yield from level
        level = [
            Borrowed(
                _vouched(host, source / "info/alternates", source / row, repo),
                Path(os.path.normpath(named / row)),
                absolute or row.startswith("/"),
            )
            for source, named, absolute in level
            for row in dict.fromkeys((text(source, "info/alternates") or "").splitlines())
            if row and not row.startswith("#") and os.path.isdir(source / row)
        ][:32]


def _vouched(host: Host, pointer: Path, path: Path, repo: Repo) -> Path:
    target = real(path)
    if not within(target, repo.common_dir):
        distrust(pointer, target, host.dirs)
    return target


class _Cache:
    def __init__(self, host: Host, workspace: Workspace) -> None:
        self.config_dir = host.config_home / "git"
        self.key = user_config(host)
        self.known: dict[str, Any] = stamps.load(workspace.store / "gitfacts", self.key) or {}
        self.asked = False

    def about(self, repo: Repo | None) -> dict[str, Any]:
        name = str(repo.git_dir) if repo else ""
        found: dict[str, Any] = {}
        for part, read in (("settings", self._settings), ("index", _index)):
            entry = self.known.get(f"{part} {name}")
            if not entry or not gitstamps.hold(entry[0]):
                entry = self.known[f"{part} {name}"] = read(repo)
                self.asked = True
            found |= entry[1]
        return found

    def _settings(self, repo: Repo | None) -> tuple[gitstamps.Stamps, dict[str, Any]]:
        from sandbox.workspace.git import gitconfig, hostgit

        files: list[Path | str] = [*self.key]
        if repo:  # HEAD decides `includeIf "onbranch:"`
            files += [repo.common_dir / "config", repo.git_dir / "config.worktree"]
            files += [repo.git_dir / "HEAD"]
        before = gitstamps.take(files)
        settings = hostgit.settings(repo) if repo or hostgit.installed() else []
        last = {key: value for _, key, value in settings}
        # Not the repository's choice of file: a sandbox may have made that repository.
        users = hostgit.settings(None) if repo and "core.excludesfile" in last else settings
        chosen = [value for _, key, value in users if key == "core.excludesfile"]
        ignore = Path(os.path.expanduser(chosen[-1])) if chosen else self.config_dir / "ignore"
        files += [ignore, *hostgit.sources(settings)]
        ignore = Path(os.path.realpath(ignore))
        return gitstamps.take([*files, *map(os.path.realpath, files)]) | before, {
            "identity": [_legible(last.get(key, "")) for key in ("user.name", "user.email")],
            "ignores": _legible(text(ignore.parent, ignore.name) or ""),
            "format": last.get("extensions.objectformat", "sha1"),
            "config": gitconfig.shared((key, value) for _, key, value in settings),
        }


def _index(repo: Repo | None) -> tuple[gitstamps.Stamps, dict[str, Any]]:
    if not repo:
        return {}, {}
    import re

    from sandbox.workspace.git import hostgit

    before = gitstamps.take([repo.git_dir / "index"])
    entries = b"\0" + hostgit.git(repo, "ls-files", "-z", "--stage", "-t")
    links = re.findall(rb"\0. 160000 \w+ \d\t([^\0]+)", entries)
    return before, {
        "staged": store.digest(entries, 16),
        "gitlinks": [os.fsdecode(link) for link in dict.fromkeys(links)],
        "tracks_tmp": b"\ttmp/" in entries,
    }
