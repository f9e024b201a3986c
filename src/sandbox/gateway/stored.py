"""The rules that `sandbox policy` keeps, for one workspace or for all. Light to import."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox import store
from sandbox.errors import SandboxError
from sandbox.spec import Host, Workspace

Lists = dict[str, list[str]]  # `allow` and `block`


def paths(host: Host, workspace: Workspace) -> dict[str, Path]:
    """The files, by scope."""
    return {"global": host.dirs.state / "policy.json", "workspace": workspace.store / "policy.json"}


def load(path: Path) -> Lists:
    record = store.load(path)
    if record is None:
        return {"allow": [], "block": []}
    from sandbox.config import rules

    try:
        if all(isinstance(record[action], list) for action in ("allow", "block")):
            return {
                action: [rules.normalise(text) for text in record[action]]
                for action in ("allow", "block")
            }
    except (KeyError, TypeError, AttributeError, ValueError):
        pass
    raise SandboxError(f"{path} is damaged.", "Restore it, or delete it.")


@contextmanager
def editing(path: Path) -> Iterator[Lists]:
    with store.locked(path.with_suffix(".lock")):
        lists = load(path)
        yield lists
        store.save(path, lists, durable=True)
