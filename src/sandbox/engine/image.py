"""Which image the settings ask for. Every run asks, so building it lives in `build`."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from sandbox import agents, store
from sandbox.config.schema import Config
from sandbox.engine import certs
from sandbox.errors import SandboxError
from sandbox.spec import Engine, Host
from sandbox.text import printable

REPOSITORY = "localhost/sandbox"
DATA = Path(__file__).parent.parent / "data"


def name(config: Config) -> str:
    return config.image.name or tag(config, agents_in(config))


def agents_in(config: Config) -> tuple[str, ...]:
    return (config.agent, *sorted(set(config.siblings) - {config.agent}))


def tag(config: Config, held: tuple[str, ...]) -> str:
    """The name of the image that has these agents. It changes with anything that goes into it,
    except the variables of a build, which later runs do not have."""
    image = config.image
    words = (*(["full"] if image.flavor == "full" else []), *held) or ("core",)
    inputs = (
        recipe(),
        image.base,
        [agents.get(agent).version for agent in held],
        sorted(set(image.packages)),
        certs.extra_pem(config, {}),
    )
    return f"{REPOSITORY}:{'-'.join(words)}-{store.digest(repr(inputs), 4)}"


def scripts() -> list[Path]:
    return [DATA / "build" / name for name in sorted(os.listdir(DATA / "build"))]


def recipe() -> str:
    return store.digest(b"".join(map(Path.read_bytes, (DATA / "Containerfile", *scripts()))))


def exists(engine: Engine, name: str) -> bool:
    from sandbox.engine.calls import image_id

    return bool(image_id(engine, name))


def ensure(
    engine: Engine,
    host: Host,
    config: Config,
    say: Callable[[str], None],
    runtime: str | None = None,
) -> None:
    """Build the image if it is missing and the first build has been made."""
    from sandbox.engine import build
    from sandbox.engine.builder import Builder

    if exists(engine, name(config)):
        return
    if config.image.name:
        raise SandboxError(
            f"{engine.kind} has no image named {printable(config.image.name)}.",
            "Check the name, or fetch it with `sandbox image pull`.",
        )
    if not build.built(engine):
        raise SandboxError(
            f"The sandbox image has not been built for {engine.kind}.",
            "Run `sandbox image build`. It takes about two minutes.",
        )
    say("These settings need an image that is not built yet. This happens once.")
    build.complete(Builder(engine, host, runtime, say), config)
