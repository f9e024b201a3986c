"""Bringing a sandbox's commits, branches and stashes to the host."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandbox import store
from sandbox.errors import SandboxError
from sandbox.launch import git, git_link, lifecycle
from sandbox.sources import within
from sandbox.text import count, printable
from sandbox.workspace import nested
from sandbox.workspace.discover import command, distrust, exposed
from sandbox.workspace.git import gitfacts, gitstate, gitwork
from sandbox.workspace.git.gitfacts import Checkout
from sandbox.workspace.guards import git_paths, protected_patterns
from sandbox.workspace.patterns import below, hides, lineage, matches, under
from sandbox.workspace.pull import apply, plan, report
from sandbox.workspace.pull.objects import quarantine

if TYPE_CHECKING:
    from sandbox.launch.box import Box
    from sandbox.launch.prepare import Launch
    from sandbox.launch.settings import Scope


def pull(scope: Scope, say: Callable[[str], None], *, merge: bool = False) -> Iterator[str]:
    """Yields a line for each thing that came over."""
    workspace = scope.workspace
    if not workspace.repo:
        raise SandboxError(
            f"{printable(workspace.root)} is not a git repository, so there is nothing to pull.",
            "The sandbox's changes are in your files already; `sandbox diff` shows them.",
        )
    if workspace.isolated and not workspace.tree.exists():
        raise SandboxError(
            f"There is no isolated checkout {workspace.isolated} here.", "`sandbox ls` lists them."
        )
    if workspace.isolated and merge:
        raise SandboxError(
            "--merge leaves files alone, and yours lack an isolated checkout's changes.",
            "Pull without it, then run the `git merge` that it names.",
        )
    came = None
    if gitwork.load(workspace):
        with git_link.in_step(scope, say) as (box, entries):
            for came in bring(box, entries, merge=merge):
                yield came
    for other in () if workspace.isolated else lifecycle.stored(scope.host.dirs):
        # The user may have meant an isolated checkout's, a superproject's, or this project's
        # from before it was moved.
        near = within(workspace.root, other.root) or not (came or lifecycle.is_there(other))
        if near and other.slot != workspace.slot and (work := git.waiting(other)):
            name = other.isolated or printable(other.root)
            say(f"the sandbox of {name} holds {work}: {lifecycle.how_to_pull(other)}")


def bring(box: Box, entries: git.Entries, *, merge: bool = False) -> Iterator[str]:
    """For a sandbox that is in step. Submodules come first, since commits above name theirs."""
    facts = box.launch.facts
    # The lock keeps isolated checkouts that pull at once from racing for the same branch.
    with store.locked(facts.workspace.store / "pull.lock"):
        for checkout in reversed(facts.git.checkouts):
            if merge:
                _merge(box, checkout, entries)
            yield from _hand_over(box, checkout, entries)
            said = _one(box, checkout, entries[checkout.key])
            if said:
                _sync(box, checkout, entries)
            yield from (git_link.label(checkout) + line for line in said)
    present = {checkout.key for checkout in facts.git.checkouts}
    if rest := gitwork.describe(
        gitwork.unpulled(e) for k, e in entries.items() if k not in present
    ):
        box.say(f"{rest} in a submodule that you no longer have; check it out and pull again")
    for path, number in (m for k in present for m in gitwork.unpulled(entries[k]).modules.items()):
        save = f"run -- git --git-dir={shlex.quote(path)} --work-tree=. bundle create - --all"
        box.say(
            f"{count(number, 'commit')} stayed behind in a submodule that the sandbox added; "
            f"{printable(command(facts.workspace, f'{save} > saved.bundle'))} copies it out"
        )
    if dirty := sum(gitwork.unpulled(entries[key]).dirty for key in present):
        box.say(
            f"{count(dirty, 'uncommitted file')} stayed behind; commit in "
            f"{command(facts.workspace, 'shell')} and pull again, or copy from "
            f"{printable(facts.workspace.tree)}"
        )


def _hand_over(box: Box, checkout: Checkout, entries: git.Entries) -> list[str]:
    """The `.git` of a submodule added inside leads nowhere here, which stops `git status`.

    Its repository becomes a nested one in the checkout, and is checked like any other such.
    """
    workspace, guards = box.launch.facts.workspace, box.launch.facts.guards
    modules = checkout.private(workspace) / "modules"
    if workspace.isolated or not guards.survey or not os.path.lexists(modules):
        return []
    safe = {*git_paths(workspace), *guards.private}
    before = nested.risks(workspace, guards.survey.look(safe.__contains__), safe)
    waited = sum(gitwork.unpulled(entries[checkout.key]).modules.values())
    try:
        git_link.ask(box, checkout, "hand over")
    except git_link.Refused as error:
        raise SandboxError(
            f"Cannot bring over a submodule that the sandbox added: {error}.",
            "Mend or remove it in `sandbox shell`.",
        ) from None
    finally:
        for note in nested.disarm(workspace, guards.survey, safe, before):
            box.say(note)
    _sync(box, checkout, entries)
    came = waited - sum(gitwork.unpulled(entries[checkout.key]).modules.values())
    return [f"{count(came, 'commit')} in new submodules"] if came > 0 else []


def _one(box: Box, checkout: Checkout, entry: dict[str, Any]) -> list[str]:
    workspace, work = box.launch.facts.workspace, gitwork.unpulled(entry)
    tips = sorted({*work.tips.values(), *(oid for oid, _ in work.stashes)})
    if work.switched and work.head[1]:
        tips.append(work.head[1])
    if not tips:
        return []
    _refuse_links(box.launch, checkout.repo.common_dir)
    had = {*gitstate.refs(checkout.repo)[0].values(), gitstate.head(checkout.repo)[1]} - {""}
    with quarantine(workspace, checkout) as incoming:
        with git_link.connected(box) as stream, stream.makefile("rb", buffering=0) as pack:
            git_link.send(box, stream, checkout, "pack", tips=tips, had=sorted(had))
            incoming.receive(pack, tips)  # type: ignore[arg-type]
        decided = plan.decide(workspace, incoming, work)
        said = report.outcome(workspace, incoming, decided, work)
        if said:
            said += report.flagged(incoming, tips, _guarded(box.launch))
            said += report.stale(incoming, decided, git.frozen(box.launch, checkout))
            apply.apply(workspace, incoming, decided)
    entry["pulled"] = [*entry.get("pulled", ()), *(work.tips.values() if said else ())]  # for undo
    entry["stashes_pulled"] = [*entry.get("stashes_pulled", ()), *(oid for oid, _ in work.stashes)]
    return said or (["its stashes are in your list already"] if work.stashes else [])


def _sync(box: Box, checkout: Checkout, entries: git.Entries) -> None:
    facts = box.launch.facts
    now = gitfacts.observe(facts.host, facts.workspace, box.launch.config).checkouts
    for problem in git_link.sync(box, [c for c in now if c.key == checkout.key], entries):
        box.say(problem)


def _merge(box: Box, checkout: Checkout, entries: git.Entries) -> None:
    """Merge drivers may run, so this happens inside; for the host it is then a fast-forward."""
    work = gitwork.unpulled(entries[checkout.key])
    tips = {
        name.removeprefix("refs/saved/"): tip
        for name, tip in work.tips.items()
        if work.head[0] and name != work.head[0] and plan.branch_of(name) == work.head[0]
    }
    if not tips:
        return
    try:
        git_link.ask(box, checkout, "merge", tips=tips)
    except git_link.Refused as error:
        raise SandboxError(
            f"{git_link.label(checkout)}Cannot merge without touching your files: {error}.",
            "Run `sandbox pull`, then `git stash -u`, then `git merge` with the ref that it names.",
        ) from None
    _sync(box, checkout, entries)


def _guarded(launch: Launch) -> Callable[[str], bool]:
    rules, root = launch.config.workspace, launch.facts.workspace.root
    protect = protected_patterns(rules)
    guards = {below(root, guard.path) for guard in launch.plan.guards}
    guards.update(launch.facts.guards.watched)
    return lambda path: (
        under(path, guards)
        or any(matches(step, protect) or hides(step, rules.hide) for step in lineage(path))
    )


def _refuse_links(launch: Launch, common_dir: Path) -> None:
    """Git writes through links, and a sandbox may have made this very repository."""
    dirs = launch.facts.host.dirs
    if exposed(common_dir / "config", dirs):
        for folder, directories, files in os.walk(common_dir):
            for path in (Path(folder, name) for name in (*directories, *files)):
                if path.is_symlink() and path.parent != common_dir / "hooks":
                    distrust(path, path.readlink(), dirs)
