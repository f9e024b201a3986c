"""Which changes loosen the sandbox, and the user's record of having accepted them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_args

from sandbox import store
from sandbox.config.checks import size_in_bytes
from sandbox.config.schema import NetworkMode
from sandbox.spec import Workspace

Test = Callable[[Any, Any], bool]


def ordered(*tightest_first: object) -> Test:
    return lambda old, new: tightest_first.index(new) < tightest_first.index(old)


def lower(measure: Callable[[Any], float]) -> Test:
    return lambda old, new: new is not None and (old is None or measure(new) <= measure(old))


def fewer(old: Any, new: Any) -> bool:
    return set(new) <= set(old)


def more(old: Any, new: Any) -> bool:
    return set(new) >= set(old)


def switched_off(old: Any, new: Any) -> bool:
    return not new


def switched_on(old: Any, new: Any) -> bool:
    return bool(new)


# Changes that need no trust. Any other does, so a new setting is safe until it is listed.
# `git` is absent because each mode gives something: `readonly` shows the repository's config.
TIGHTENS: dict[str, Test] = {
    "mounts": switched_off,  # dropping just one could uncover a writable one beneath it
    "tools": fewer,
    "env": lambda old, new: True,  # it acts inside only, where the workspace's code runs anyway
    "pass_env": fewer,
    "auth": ordered("none", "broker", "mount"),
    "share.skills": switched_off,
    "share.prompts": switched_off,
    "share.settings": switched_off,
    "share.git_identity": switched_off,
    "share.ssh_dir": switched_off,
    "share.ssh_agent": switched_off,
    "share.engine_socket": switched_off,
    "workspace.read_only": switched_on,
    "workspace.protect": more,
    "workspace.hide": more,
    "workspace.private": more,
    "network.mode": ordered(*get_args(NetworkMode)),
    "network.allow": fewer,
    "network.block": more,
    "network.host_ports": fewer,
    "network.publish": fewer,
    "resources.memory": lower(size_in_bytes),
    "resources.cpus": lower(float),
    "resources.pids": lower(float),
    "audit.commands": switched_on,
    "audit.exclude": fewer,
    "audit.fail_closed": switched_on,
    "siblings": fewer,
}


def loosens(key: str, old: Any, new: Any) -> bool:
    return old != new and not (key in TIGHTENS and TIGHTENS[key](old, new))


def is_trusted(workspace: Workspace, content: bytes) -> bool:
    return store.load(workspace.store / "trust.json") == {"blake2b": store.digest(content, 32)}


def record(workspace: Workspace, content: bytes) -> None:
    store.save(workspace.store / "trust.json", {"blake2b": store.digest(content, 32)})
