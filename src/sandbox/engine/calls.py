"""The few engine calls that we make besides `run`."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any

from sandbox.errors import SandboxError
from sandbox.spec import Engine


def invoke(program: str, *args: str, timeout: float = 120) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [program, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            cwd="/",
        )
    except subprocess.TimeoutExpired:
        name = os.path.basename(program)
        raise SandboxError(
            f"`{name} {args[0]}` gave no answer in {timeout:g} s.", f"Restart {name} and try again."
        ) from None


def call(engine: Engine, *args: str) -> subprocess.CompletedProcess[str]:
    return invoke(engine.program, *args)


def records(engine: Engine, *args: str) -> list[dict[str, Any]]:
    """An answer of Apple's `container`, which has neither templates nor filters."""
    answer = call(engine, *args)
    return [] if answer.returncode else list(json.loads(answer.stdout))


def remove(engine: Engine, name: str) -> None:
    """Kill and delete a container, if it still exists."""
    call(engine, "kill", name)  # Podman's `rm --force` would first wait for a clean stop
    call(engine, "rm", "--force", *([] if engine.kind == "apple" else ["--volumes"]), name)


def labelled(engine: Engine, labels: dict[str, str]) -> list[str]:
    """The names of the containers that carry all these labels, running or not."""
    if engine.kind == "apple":
        found = (one["configuration"] for one in records(engine, "list", "--all", "--format=json"))
        return [one["id"] for one in found if labels.items() <= one["labels"].items()]
    filters = [f"--filter=label={name}={value}" for name, value in labels.items()]
    return call(engine, "ps", "--all", "--format={{.Names}}", *filters).stdout.split()


def image_id(engine: Engine, image: str) -> str:
    """Empty if there is no such image."""
    if engine.kind == "apple":
        found = records(engine, "image", "inspect", "--", image)
        return found[0]["configuration"]["descriptor"]["digest"] if found else ""
    return call(engine, "image", "inspect", "--format={{.Id}}", "--", image).stdout.strip()


def image_of(engine: Engine, container: str) -> str:
    """Its image's id. Empty if there is no such container."""
    if engine.kind == "apple":
        found = records(engine, "inspect", container)
        return found[0]["configuration"]["image"]["descriptor"]["digest"] if found else ""
    return call(engine, "container", "inspect", "--format={{.Image}}", container).stdout.strip()
