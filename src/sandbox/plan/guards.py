"""The share of a plan that protects, hides and sets apart paths in the user's checkout."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sandbox import store
from sandbox.config.schema import Config
from sandbox.sources import within
from sandbox.spec import File, Guard, Mount, Part
from sandbox.text import listed
from sandbox.workspace.guards import HOOKS

if TYPE_CHECKING:
    from sandbox.plan.facts import Facts


def part(facts: Facts, config: Config) -> Part:
    found, workspace = facts.guards, facts.workspace
    root, read_only = workspace.root, config.workspace.read_only
    # A submodule's own `.git` is git's part to guard.
    hidden = [
        place
        for place in found.hidden
        if not any(within(root / place.path, path) for path, _ in facts.git.git_paths)
    ]
    guards = [
        Guard(root / place.path, place.is_dir, covered, place.reason)
        for covered, places in ((False, found.protected), (True, hidden))
        for place in places
    ]
    if workspace.isolated:  # the guards still hold if another mount shows the user's checkout
        return Part(guards=tuple(guards))
    vacant = () if read_only else found.vacant
    husky = any(p.path == ".husky" or p.reason == HOOKS for p in (*found.protected, *vacant))
    stand_ins = {place: "" for place in vacant if not place.is_dir}
    stand_ins |= {p: found.scrubbed[p.path] for p in hidden if p.path in found.scrubbed}
    return Part(
        guards=(*guards, *(Guard(root / p.path, p.is_dir, False, p.reason) for p in vacant)),
        mounts=(
            *(
                # Side by side, so that no source lies in a directory that a sandbox writes.
                Mount(
                    workspace.slot / "private" / store.digest(path),
                    root / path,
                    not read_only,
                    "workspace.private",
                )
                for path in found.private
            ),
            *(
                Mount(workspace.slot / "vacant", root / place.path, False, place.reason)
                for place in vacant
                if place.is_dir
            ),
        ),
        files=tuple(
            File(f"stand-in-{store.digest(place.path)}", text, place.reason, root / place.path)
            for place, text in stand_ins.items()
        ),
        # Husky rewrites its directory at every `npm install`, and fails the install if it cannot.
        env={"HUSKY": "0"} if husky else {},
        instructions=(
            *_bullet(
                (place.path for place in found.protected),
                "Read-only, because the user's own tools act on them: {}. "
                "If one should change, tell the user what to put there.",
            ),
            *_bullet(
                (place.path for place in hidden if place not in stand_ins),
                "Hidden, because they may hold secrets: {}. They are intact on the host. "
                "If you need a value, ask the user to pass it with `--env NAME`.",
            ),
            *_bullet(
                (place.path for place in hidden if place in stand_ins),
                "Read-only, and shown without the tokens that they hold: {}.",
            ),
            *_bullet(
                found.private,
                "The sandbox's own, apart from the host's and kept between runs: {}. They start "
                "empty, so install dependencies first. You can empty them but not remove them.",
            ),
        ),
    )


def _bullet(paths: Iterable[str], text: str) -> list[str]:
    names = [f"`{path}`" for path in paths]
    return [text.format(listed(names, 20))] if names else []
