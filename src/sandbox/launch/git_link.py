"""Asking the guest to work on the private git directories. Its answers are not trusted."""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sandbox.errors import SandboxError
from sandbox.guest import wire
from sandbox.launch import git
from sandbox.plan.git import ENV
from sandbox.spec import Workspace
from sandbox.text import listed, printable
from sandbox.workspace.discover import command
from sandbox.workspace.git import gitkeep, gitstamps, gitstate, gitwork
from sandbox.workspace.git.gitfacts import Checkout

if TYPE_CHECKING:
    from sandbox.launch.box import Box
    from sandbox.launch.settings import Scope

MAX_ANSWER = 16 << 20


class Refused(Exception):
    """Git failed inside the sandbox."""


@contextmanager
def connected(box: Box) -> Iterator[socket.socket]:
    with box.dial({"op": "git", "env": ENV}) as stream, box.explained():
        yield stream


def send(box: Box, stream: socket.socket, checkout: Checkout, do: str, **job: object) -> None:
    workspace = box.launch.facts.workspace
    places = {
        "git_dir": str(checkout.inside(workspace)),
        "tree": str(workspace.root / checkout.path),
    }
    stream.sendall(wire.message({"do": do, "index": {}, **places, **job}))


def answer(stream: socket.socket) -> dict[str, Any]:
    said = wire.read_message(stream, MAX_ANSWER)
    if "error" in said:
        raise Refused(printable(str(said["error"])[:400]))
    return said


def ask(box: Box, checkout: Checkout, do: str, **job: object) -> None:
    with connected(box) as stream:
        send(box, stream, checkout, do, **job)
        answer(stream)


@contextmanager
def in_step(
    scope: Scope, say: Callable[[str], None] = lambda text: None
) -> Iterator[tuple[Box, git.Entries]]:
    """A sandbox whose work is freshly recorded, with other syncs locked out."""
    from sandbox.launch import session
    from sandbox.launch.prepare import prepare

    launch = prepare(scope._replace(config=scope.config._replace(git="private")))
    with session.opened(launch, say, kept_only=False) as box, gitwork.locked(scope.workspace):
        entries = gitwork.load(scope.workspace)
        problems = sync(box._replace(say=lambda text: None), launch.facts.git.checkouts, entries)
        if problems:
            raise SandboxError(problems[0], remedy(scope.workspace))
        yield box, entries


def sync(box: Box, checkouts: Sequence[Checkout], entries: git.Entries) -> list[str]:
    """Bring the checkouts in step and record their work. Returns what went wrong."""
    problems = []
    with connected(box) as stream:
        for checkout in checkouts:
            entry = entries.setdefault(checkout.key, {})
            entry["wanted"] = None
            try:
                _sync(box, stream, checkout, entry)
            except Refused as error:
                entry["private"] = None
                problems.append(f"{label(checkout)}the sandbox's git directory is broken: {error}")
    gitwork.save(box.launch.facts.workspace, entries)
    return problems


def survey(
    box: Box, checkouts: Sequence[Checkout], entries: git.Entries, before: git.Entries
) -> list[str]:
    """Record the work after a command. Returns warnings."""
    workspace, notes = box.launch.facts.workspace, []
    with connected(box) as stream:
        for checkout in checkouts:
            entry, earlier = entries.setdefault(checkout.key, {}), before.get(checkout.key, {})
            try:
                work = _report(box, stream, checkout, entry)
            except Refused:
                held = gitwork.describe([gitwork.unpulled(entry)])
                entry |= {"private": None, "work": None}
                notes.append(
                    f"{label(checkout)}the sandbox damaged its own git directory"
                    f"{held and f', which held {held}'}; yours is intact"
                )
                continue
            if workspace.isolated or work.tips == gitwork.unpulled(earlier).tips:
                continue
            if busy := gitstate.operation(checkout.repo):
                notes.append(f"{label(checkout)}your {busy} is still in progress on the host")
            elif not gitstamps.hold(earlier.get("host")) and (
                gitstate.head(checkout.repo)[0] not in (*earlier.get("head", ())[:1], work.head[0])
            ):
                notes.append(
                    f"{label(checkout)}you switched branches during the run, so its commits may "
                    "hold the difference; --isolated avoids that"
                )
    gitwork.save(workspace, entries)
    return notes


def remedy(workspace: Workspace) -> str:
    return (
        f"Mend it in {command(workspace, 'shell')}, or lose its work and start afresh with "
        f"{command(workspace, 'rm --force')}."
    )


def label(checkout: Checkout) -> str:
    return f"{printable(checkout.path)}: " if checkout.path else ""


def _sync(box: Box, stream: socket.socket, checkout: Checkout, entry: dict[str, Any]) -> None:
    launch, workspace = box.launch, box.launch.facts.workspace
    stamps = gitstate.stamps(checkout.repo)
    state = gitstate.read(workspace, checkout, git.frozen(launch, checkout))
    index = gitstate.index(checkout.repo)
    gitkeep.top_up(workspace, checkout)
    times = {name: mtime for name, (_, mtime) in index.items()}
    # An undo is tried once: if it failed now and ran later, it would drop the work done between.
    how = {"isolated": bool(workspace.isolated), "rewind": entry.pop("rewind", None)}
    send(box, stream, checkout, "sync", host=state, index=times, **how)
    for content, _ in index.values():
        stream.sendall(wire.frame(wire.STDIN, content))
    saved = answer(stream).get("saved")
    if saved and isinstance(saved, list):
        box.say(
            f"{label(checkout)}your branch moved and the sandbox follows; its own commits wait for "
            f"{command(workspace, 'pull')} as {listed([str(ref)[:200] for ref in saved])}"
        )
    work = _report(box, stream, checkout, entry)
    idle = not (work.tips or work.stashes or work.switched or work.busy or workspace.isolated)
    if idle and gitkeep.trim(workspace, checkout):
        send(box, stream, checkout, "forget")
        answer(stream)
        _report(box, stream, checkout, entry)  # git has touched what the stamps cover
    entry |= {"host": stamps, "head": state["head"], "wanted": git.wanted(launch, checkout)}


def _report(
    box: Box, stream: socket.socket, checkout: Checkout, entry: dict[str, Any]
) -> gitwork.Work:
    workspace = box.launch.facts.workspace
    stamps = gitwork.stamps(checkout.private(workspace))
    send(box, stream, checkout, "report", copied=entry.get("copied"))
    try:
        work = gitwork.parse(answer(stream))
    except ValueError:
        raise Refused("its answer makes no sense") from None
    entry |= {"private": stamps, "work": work._asdict(), "open": False}
    return work
