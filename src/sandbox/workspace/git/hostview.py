"""What the host's git says about paths in the checkout, remembered until its own files change.

Only the host's git directories are asked. No sandbox can write those.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow
from sandbox.errors import SandboxError
from sandbox.spec import Host, Repo, Workspace
from sandbox.workspace import discover, stamps
from sandbox.workspace.git.gitfacts import user_config
from sandbox.workspace.patterns import join, lineage, parent

_ABSENT = (0,)
_GITLINK = "160000"
_MAX_COMPARED = 1 << 20


class HostView:
    def __init__(self, host: Host, workspace: Workspace) -> None:
        self._host = host
        self._workspace = workspace
        self._file = workspace.store / "hostview"
        self._key = [str(workspace.repo), *user_config(host)]
        # A question's answer, after the stamps of the files that it came from.
        self._answers: dict[str, tuple[dict[str, stamps.Stamp], list[str]]] = (
            stamps.load(self._file, self._key) or {}
        )
        self._indexes: dict[Repo, str] = {}
        self._asked = False

    def tracked(self, path: str) -> str:
        """The object name of a tracked file, "/" for a directory that holds one, or ""."""
        return "".join(self._recall(f"tracked {path}", "", lambda repo: self._look_up(repo, path)))

    def is_submodule(self, path: str) -> bool:
        """For a path that is a directory."""
        return self.tracked(path) not in ("", "/")

    def hooks(self, top: str) -> list[Path]:
        """The directories that a checkout takes hooks from, and each hook that is a link."""
        named = self._recall(f"hooks {top}", top, lambda repo: self._hook_directories(repo, top))
        places = list(map(Path, named))
        # Husky's `_` holds only stubs, which run the scripts beside it.
        places += [place.parent for place in places if place.name == "_"]
        for directory in named:
            with suppress(OSError), os.scandir(directory) as entries:
                places += [Path(entry.path) for entry in entries if entry.is_symlink()]
        return places

    def includes(self, top: str) -> list[Path]:
        """The files that a checkout takes settings from, or would if they existed."""
        return list(map(Path, self._recall(f"includes {top}", top, self._config_files)))

    def save(self) -> None:
        if self._asked:
            current = {q: known for q, known in self._answers.items() if _hold(known[0])}
            stamps.save(self._file, self._key, current)
            self._asked = False

    def _recall(
        self, question: str, top: str, ask: Callable[[Repo], tuple[list[Path], list[str]]]
    ) -> list[str]:
        known = self._answers.get(question)
        if not self._workspace.repo or not known or not _hold(known[0]):
            repo = self._repo(top)
            if not repo:
                return []
            began = time.time_ns()
            files, answer = ask(repo)
            known = self._answers[question] = {str(f): _stamp(f, began) for f in files}, answer
            self._asked = True
        return known[1]

    def _repo(self, top: str) -> Repo | None:
        """The workspace's repository, or a submodule's."""
        if not top:
            return self._workspace.repo
        with suppress(SandboxError):  # a .git that we would not follow
            return discover.repository(self._workspace.root / top, self._host.dirs)
        return None

    def _look_up(self, repo: Repo, path: str, top: str = "") -> tuple[list[Path], list[str]]:
        index, inner = repo.git_dir / "index", path.removeprefix(join(top, ""))
        if entry := self._entry(repo, f"{inner}\0"):
            return [index], [entry.split()[1]]
        if self._entry(repo, f"{inner}/"):
            return [index], ["/"]
        for step in lineage(parent(inner)):
            if self._entry(repo, f"{step}\0").startswith(_GITLINK):
                if not (module := self._repo(join(top, step))):
                    return [index, self._workspace.root / top / step], []
                files, answer = self._look_up(module, path, join(top, step))
                return [index, *files], answer
        return [index], []

    def _entry(self, repo: Repo, start: str) -> str:
        """The mode, object and stage of the first path with this start. Searching the listing
        takes a hundredth of the time that parsing it would."""
        from sandbox.workspace.git import hostgit

        if repo not in self._indexes:
            self._indexes[repo] = hostgit.line(repo, "ls-files", "-z", "--stage")
        listing, at = self._indexes[repo], 0
        while (at := listing.find(f"\t{start}", at + 1)) >= 0:
            entry = listing[listing.rfind("\0", 0, at) + 1 : at]
            if "\t" not in entry:  # or else the tab is part of a name
                return entry
        return ""

    def _config_files(self, repo: Repo) -> tuple[list[Path], list[str]]:
        from sandbox.workspace.git import hostgit

        files = [repo.common_dir / "config", repo.git_dir / "config.worktree"]
        files += [*map(Path, user_config(self._host)), *hostgit.sources(hostgit.settings(repo))]
        # HEAD decides `includeIf "onbranch:"`.
        return [*files, repo.git_dir / "HEAD"], sorted(set(map(str, files)))

    def _hook_directories(self, repo: Repo, top: str) -> tuple[list[Path], list[str]]:
        from sandbox.workspace.git import hostgit

        directories = [repo.common_dir / "hooks"] + [
            self._workspace.root / top / os.path.expanduser(setting.value)
            for setting in hostgit.settings(repo)
            if setting.key == "core.hookspath"
        ]
        return [*self.includes(top), repo.git_dir / "HEAD"], list(map(str, directories))


def _stamp(file: Path | str, began: int) -> stamps.Stamp:
    try:
        return stamps.settled(os.stat(file), began)
    except OSError:
        return _ABSENT


def _hold(files: dict[str, stamps.Stamp]) -> bool:
    now = time.time_ns()
    return all(stamp and _stamp(file, now) == stamp for file, stamp in files.items())


def is_blob(workspace: Workspace, path: str, name: str) -> bool:
    """Whether the file holds the very bytes that git knows by that name."""
    try:
        data = nofollow.read(workspace.root, path, _MAX_COMPARED)
    except OSError:
        return False
    blob = b"blob %d\0%b" % (len(data), data)
    return name in (hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest())
