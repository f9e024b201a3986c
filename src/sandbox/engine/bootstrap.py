"""The image that ours start from: pulled, or made from Debian's packages if no registry answers."""

from __future__ import annotations

import tempfile
from pathlib import Path
from shutil import which

from sandbox.engine import image, mirrors
from sandbox.engine.builder import Builder, follow
from sandbox.errors import SandboxError
from sandbox.text import printable

SUITE = "trixie"
OFFICIAL = f"debian:{SUITE}-slim"
BOOTSTRAPPED = f"{image.REPOSITORY}-base:{SUITE}"


def pull(builder: Builder, name: str) -> None:
    follow(
        builder,
        f"Pulling {printable(name)}",
        [builder.engine.program, "image", "pull", "--", name],
        fix="Check the name, the network, and that the engine is logged in to that registry.",
    )


def base(builder: Builder, chosen: str | None, registry: bool, trust: str) -> str:
    """The name of a base that the engine now has. Without `registry`, none is asked."""
    engine = builder.engine
    if chosen:
        if not image.exists(engine, chosen):
            pull(builder, chosen)
        return chosen
    for name in (OFFICIAL, BOOTSTRAPPED):
        if not builder.fresh and image.exists(engine, name):
            return name
    if registry:
        try:
            pull(builder, OFFICIAL)
            return OFFICIAL
        except SandboxError as error:
            builder.say(f"No image registry answered: {error.problem.splitlines()[-1].strip()}")
    if not which("apt-get", path=builder.host.environ.get("PATH")):
        raise SandboxError(
            f"Cannot get the base image {OFFICIAL}, and making one needs a system that has apt.",
            "Set `image.base` to a copy of it in a registry that you can reach.",
        )
    with tempfile.TemporaryDirectory(prefix="sandbox-base-") as scratch:
        Path(scratch, "ca.pem").write_text(mirrors.trusted(builder.host) + trust)
        follow(
            builder,
            f"Making a base image from Debian {SUITE}",
            ["sh", str(image.DATA / "bootstrap"), SUITE, scratch],
            mirrors.settings(builder.host),
        )
        command = [engine.program, "import", f"{scratch}/base.tar", BOOTSTRAPPED]
        follow(builder, "Importing it", command)
    return BOOTSTRAPPED
