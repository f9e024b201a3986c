"""Setting up the home at start: links to what this run shares, and values in the agents' JSON.

Several sandboxes may use one home at once. Links therefore lead to paths that each container
fills in its own way, and ours are only cleared away while no other sandbox is running.
"""

from __future__ import annotations

import fcntl
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOME = "/var/sandbox/home"
OURS = ".sandbox"  # the record of what we did, and whatever stood in a link's way
VERSION = 1


def apply(setup: dict[str, Any], home: str = HOME) -> None:
    try:
        os.makedirs(f"{home}/{OURS}", exist_ok=True)
        turn = os.open(f"{home}/{OURS}", os.O_RDONLY)
        try:
            fcntl.flock(turn, fcntl.LOCK_EX)
            update(setup, home, alone=join(home))
        finally:
            os.close(turn)
    except OSError as error:  # the agent may have broken its home, and a shell must still start
        print(f"sandbox: cannot set up the home: {error}", file=sys.stderr)


def join(home: str) -> bool:
    """Mark the home as in use for as long as this process lives. True if nobody else has."""
    descriptor = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    except BlockingIOError:
        return False
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def update(setup: dict[str, Any], home: str, alone: bool) -> None:
    path = f"{home}/{OURS}/home.json"
    stored = load(path)
    last = stored if stored.get("version") == VERSION else {}
    links, seeds = dict(last.get("links", {})), dict(last.get("seeds", {}))
    for place in links.keys() - setup["links"].keys() if alone else ():
        if target_of(f"{home}/{place}") == links.pop(place):
            os.unlink(f"{home}/{place}")
    for place, target in setup["links"].items():
        link(home, place, target)
    for place, values in setup["seeds"].items():
        current = load(f"{home}/{place}")
        save(f"{home}/{place}", merge(current, seeds.get(place, {}), values), current)
    record = {"links": links | setup["links"], "seeds": seeds | setup["seeds"]}
    save(path, {"version": VERSION, **record}, stored)


def target_of(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def link(home: str, place: str, target: str) -> None:
    path = f"{home}/{place}"
    if target_of(path) == target:
        return
    if os.path.islink(path):
        os.unlink(path)
    elif os.path.exists(path):
        os.rename(
            path, f"{home}/{OURS}/{place.replace('/', '-').lstrip('.')}.{os.urandom(3).hex()}"
        )
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.symlink(target, path)


def merge(current: dict[str, Any], old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Apply the change from `old` to `new`. What was changed inside stays, until the host's is."""
    result = dict(current)
    for key in old.keys() | new.keys():
        mine, before, now = current.get(key), old.get(key, {}), new.get(key, {})
        if isinstance(mine, dict) and isinstance(before, dict) and isinstance(now, dict):
            result[key] = merge(mine, before, now)
            if key not in new and not result[key]:
                del result[key]
        elif key not in new:
            if key in current and mine == before:
                del result[key]
        elif key not in current or key not in old or before != now:
            result[key] = now
    return result


def load(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            value = json.load(file)
    except (FileNotFoundError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def save(path: str, value: dict[str, Any], current: dict[str, Any]) -> None:
    if value != current:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.draft", "w", encoding="utf-8") as file:
            json.dump(value, file, indent=2)
        os.replace(f"{path}.draft", path)
