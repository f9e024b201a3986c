"""Which paths in the user's checkout are to be protected, hidden or kept apart."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sandbox import nofollow, sources, store
from sandbox.config.schema import WORKSPACE_FILE, Config, WorkspaceRules
from sandbox.errors import SandboxError
from sandbox.spec import Host, Workspace
from sandbox.text import printable
from sandbox.workspace import tokens
from sandbox.workspace.git.hostview import HostView, is_blob
from sandbox.workspace.patterns import below, hides, join, lineage, matches, parent, under
from sandbox.workspace.survey import Survey

HOOKS = "the host's git hooks"
TOKENS = "a nested repository's tokens"

# The signs that a directory of dependencies is about to be made: a manifest at the root, or a
# lock file at any depth. The packages of a monorepo have manifests, but install beside its lock.
_MANIFESTS = {
    "package.json": "node_modules",
    "pyproject.toml": ".venv",
    "requirements.txt": ".venv",
    "setup.py": ".venv",
}
_LOCKS = {
    "bun.lock": "node_modules",
    "package-lock.json": "node_modules",
    "pnpm-lock.yaml": "node_modules",
    "yarn.lock": "node_modules",
    "poetry.lock": ".venv",
    "uv.lock": ".venv",
}
_MAX_EXPECTED = 16  # test fixtures can hold hundreds of lock files


class Place(NamedTuple):
    path: str  # relative to the root, with no link in it
    is_dir: bool
    reason: str


class GuardFacts(NamedTuple):
    protected: tuple[Place, ...] = ()
    hidden: tuple[Place, ...] = ()
    private: tuple[str, ...] = ()
    vacant: tuple[Place, ...] = ()  # empty or missing, and host git would run what appeared there
    watched: tuple[str, ...] = ()  # every name by which the host reaches a protected path
    scrubbed: Mapping[str, str] = {}  # what to show in place of some of the hidden files
    secrets: Mapping[str, str] = {}  # for `remember`
    survey: Survey | None = None
    view: HostView | None = None


def protected_patterns(rules: WorkspaceRules) -> list[str]:
    """They count from the root, and our own file is always among them."""
    return [f"/{pattern}" for pattern in (WORKSPACE_FILE, *rules.protect)]


def observe(host: Host, workspace: Workspace, config: Config) -> GuardFacts:
    rules = config.workspace
    view = HostView(host, workspace)
    git_dirs = git_paths(workspace)
    protect = protected_patterns(rules)
    names = (*protect, *rules.hide, *rules.private, *_MANIFESTS, *_LOCKS, *git_dirs, ".git", "HEAD")
    survey = Survey(workspace, names)

    def is_private(path: str) -> bool:
        return matches(path, rules.private) and not view.tracked(path)

    found, closed = survey.look(lambda path: path in git_dirs or is_private(path))
    if "" in closed:
        raise SandboxError(
            f"Cannot list {printable(workspace.root)}.",
            "Give yourself access with `chmod u+rwx`.",
        )
    secrets = dict(_secrets(workspace, view, found, closed, rules))
    hidden = [Place(p, stat.S_ISDIR(_mode(workspace, p)), "workspace.hide") for p in secrets]
    hidden += (Place(path, True, "cannot be searched for secrets") for path in closed if rules.hide)
    once = [path for path, name in once_hidden(workspace).items() if name == TOKENS]
    scrubbed, reflogs = (
        tokens.find(workspace, view, found, closed, once) if rules.hide else ({}, [])
    )
    hidden += (Place(path, False, TOKENS) for path in scrubbed)
    hidden = _outermost(hidden, git_dirs)
    unseen = git_dirs | {place.path for place in hidden}
    # Git has to write its reflogs, so they cannot be hidden.
    private = [
        path
        for path in sorted({*filter(is_private, _dependencies(workspace, found, rules)), *reflogs})
        if not under(path, unseen)
    ]
    unseen.update(private)

    named = [path for path in found if matches(path, protect)]
    wanted = [(workspace.root / path, None, "workspace.protect") for path in named]
    tops = ["", *filter(view.is_submodule, (parent(p) for p in found if p.endswith("/.git")))]
    for_git = [(path, True, HOOKS) for top in tops for path in view.hooks(top)]
    for_git += [
        (path, False, "the host's git settings") for top in tops for path in view.includes(top)
    ]
    protected, vacant = [], []
    watched: set[str] = set()
    for name, is_dir, reason in [*wanted, *(for_git if rules.protect else ())]:
        # A link may pick another path that the sandbox sees anyway, and nothing else.
        path = below(workspace.root, sources.real(name))
        watched.update((below(workspace.root, os.path.normpath(name)), path))
        if not path or ".git" in path.split("/"):
            continue
        mode = _mode(workspace, path)
        if is_dir is not None and _is_vacant(workspace, path):
            vacant.append(Place(path, stat.S_ISDIR(mode) if mode else is_dir, reason))
            # A directory on the way that does not exist cannot be held in place, only covered.
            way = (step for step in lineage(parent(path)) if _is_vacant(workspace, step))
            vacant += (Place(step, True, reason) for step in way)
        elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            protected.append(Place(path, stat.S_ISDIR(mode), reason))
    protected = _outermost(protected, unseen)
    return GuardFacts(
        protected=tuple(protected),
        hidden=tuple(hidden),
        private=tuple(private),
        vacant=tuple(_outermost(vacant, unseen | {place.path for place in protected})),
        watched=tuple(sorted(watched - {""})),
        scrubbed={place.path: scrubbed[place.path] for place in hidden if place.path in scrubbed},
        secrets=dict.fromkeys(scrubbed, TOKENS) | secrets,
        survey=survey,
        view=view,
    )


def git_paths(workspace: Workspace) -> set[str]:
    """Where the repository's own directories lie in the checkout."""
    if not workspace.repo:
        return set()
    return {".git", *(below(workspace.root, path) for path in workspace.repo)} - {""}


def remember(workspace: Workspace, facts: GuardFacts) -> None:
    """Keep what `observe` learned. It writes nothing itself, for the sake of `plan`."""
    save_caches(facts)
    if facts.secrets != once_hidden(workspace):
        store.save(workspace.store / "hidden.json", {"secrets": facts.secrets})


def save_caches(facts: GuardFacts) -> None:
    for cache in (facts.survey, facts.view):
        if cache:
            cache.save()


def once_hidden(workspace: Workspace) -> Mapping[str, str]:
    record = store.load(workspace.store / "hidden.json")
    return dict(record["secrets"]) if record else {}


def _secrets(
    workspace: Workspace, view: HostView, found: list[str], closed: list[str], rules: WorkspaceRules
) -> Iterator[tuple[str, str]]:
    """Each path to hide, with the name that a pattern matched, which may be a link to it.

    A sandbox can delete such a link, or commit a file under a hidden one's name. So what was
    hidden last time stays so, until the pattern goes or git holds the very same bytes.
    """
    own = [pattern for pattern in rules.hide if pattern not in WorkspaceRules().hide]
    once = {path: name for path, name in once_hidden(workspace).items() if hides(name, rules.hide)}
    named = {
        below(workspace.root, sources.real(workspace.root / name)): name
        for name in found
        if hides(name, rules.hide)
    }
    for path, name in (named | once).items():
        mode = _mode(workspace, path) if path else 0
        if not mode or stat.S_ISLNK(mode):
            hide = path in once and under(parent(path), closed)
        elif hides(path, own):  # only the default patterns pass over what is tracked
            hide = True
        elif stat.S_ISDIR(mode):
            # Not through a link, or a sandbox could have us hide whole directories of source.
            hide = path in once or (hides(path, rules.hide) and not view.tracked(path))
        else:
            tracked = view.tracked(path)
            hide = not tracked or (path in once and not is_blob(workspace, path, tracked))
        if hide:
            yield path, name


def _dependencies(workspace: Workspace, found: list[str], rules: WorkspaceRules) -> Iterable[str]:
    """The directories that exist under a private name, and those that an install would make."""
    yield from (
        path
        for path in found
        if matches(path, rules.private) and stat.S_ISDIR(_mode(workspace, path))
    )
    if rules.read_only:
        return
    expected = [_MANIFESTS[path] for path in found if path in _MANIFESTS]
    for path in sorted(found, key=lambda path: path.count("/")):
        if made := _LOCKS.get(path.rpartition("/")[2]):
            expected.append(join(parent(path), made))
    for path in list(dict.fromkeys(expected))[:_MAX_EXPECTED]:
        mode = _mode(workspace, path)  # another run may have made its mount point since the survey
        if stat.S_ISDIR(mode) or (not mode and os.access(workspace.root / parent(path), os.W_OK)):
            yield path


def _mode(workspace: Workspace, path: str) -> int:
    """Zero if there is nothing there, or if the way there leads through a link."""
    directory, _, name = path.rpartition("/")
    try:
        with nofollow.directory(workspace.root, directory) as descriptor:
            return os.lstat(name, dir_fd=descriptor).st_mode
    except OSError:
        return 0


def _is_vacant(workspace: Workspace, path: str) -> bool:
    """Empty counts as missing, so that our own mount point does not change the next plan."""
    try:
        if stat.S_ISDIR(_mode(workspace, path)):
            with nofollow.directory(workspace.root, path) as directory:
                return not os.listdir(directory)
        return not nofollow.read(workspace.root, path, 1)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _outermost(places: list[Place], unseen: set[str]) -> list[Place]:
    by_path = {place.path: place for place in places}
    return [
        place
        for path, place in sorted(by_path.items())
        if not under(path, unseen) and not under(parent(path), by_path)
    ]
