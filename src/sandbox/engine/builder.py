"""Running the engine's builder on one stage of the Containerfile."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sandbox.engine import argv, image, mirrors
from sandbox.errors import SandboxError
from sandbox.spec import Engine, Host
from sandbox.text import printable

STEP = r"(?i)step \d+/\d+"
BOOKKEEPING = r"-+> |Removing intermediate container|The command '/bin/sh|Error: building at STEP"
REPORT_EVERY = 10  # seconds, when nothing shows each line
NOTICE = "sandbox: "  # starts a line of the build that the user should always see


class Builder(NamedTuple):
    engine: Engine
    host: Host
    runtime: str | None
    say: Callable[[str], None]
    show: Callable[[str], None] | None = None  # gets each line of output
    fresh: bool = False  # ignore the engine's cache of layers


class Step(NamedTuple):
    stage: str
    tag: str
    title: str
    args: Mapping[str, str] = {}
    pem: str = ""  # for the image to trust


def stages() -> dict[str, str]:
    """Each stage as a Containerfile of its own: Docker's classic builder cannot skip a stage."""
    head, *rest = re.split(r"^(?=FROM )", (image.DATA / "Containerfile").read_text(), flags=re.M)
    return {text.split()[3]: head + text for text in rest}


def run_step(builder: Builder, step: Step, parent: str, label: str, trust: str = "") -> None:
    """`trust` is PEM that only the build's own downloads trust."""
    engine, host = builder.engine, builder.host
    recipe = stages()[step.stage]
    declared = re.findall(r"^ARG (\w+)", recipe, re.MULTILINE)
    args = {"PARENT": parent, **{name: step.args[name] for name in declared if name in step.args}}
    settings = " ".join(
        f"{key}={shlex.quote(text)}" for key, text in mirrors.settings(host).items()
    )
    with tempfile.TemporaryDirectory(prefix="sandbox-build-") as scratch:
        context = Path(scratch)
        (context / "build").mkdir()
        for name, content in {
            "Containerfile": recipe,
            "extra.pem": step.pem,
            "build/host-ca.pem": mirrors.trusted(host) + trust,
            **{f"build/{script.name}": script.read_text() for script in image.scripts()},
        }.items():
            (context / name).write_text(content)
            (context / name).chmod(0o755)
            os.utime(context / name, (0, 0))  # some builders' caches look at the time
        command = [
            engine.program,
            "build",
            "--network=host",  # reaches what the user reaches, a proxy on localhost included
            "--force-rm",
            f"--file={context / 'Containerfile'}",
            f"--tag={step.tag}",
            f"--label={label}",
            *(["--no-cache"] if builder.fresh else []),
            *(podman_options(builder) if engine.kind == "podman" else []),
            *(f"--build-arg={name}={value}" for name, value in args.items()),
            "--build-arg=FTP_PROXY",  # see data/build/online
            scratch,
        ]
        follow(builder, step.title, command, {"FTP_PROXY": settings})


def podman_options(builder: Builder) -> list[str]:
    return [
        *([f"--runtime={builder.runtime}"] if builder.runtime else []),
        *(
            option
            for option in argv.podman_options(builder.engine, builder.host)
            if option.startswith("--ulimit")
        ),
    ]


def warm(builder: Builder, name: str) -> None:
    """Rootless Podman copies an image to the user's ids at its first run. Let that be now."""
    engine = builder.engine
    if engine.kind == "podman" and engine.rootless:
        command = [
            engine.program,
            "run",
            "--rm",
            "--pull=never",
            "--network=none",
            *([f"--runtime={builder.runtime}"] if builder.runtime else []),
            *argv.podman_options(engine, builder.host),
            "--entrypoint=true",
            name,
        ]
        follow(builder, "Preparing the image for your user", command)


def follow(
    builder: Builder,
    title: str,
    command: Sequence[str],
    env: Mapping[str, str] = {},
    fix: str = "Check the network, the disk space, and the names and versions that you asked for. "
    "If a proxy inspects TLS, set EXTRA_CA_CERT_PATH.",
) -> None:
    """Run a long command and report its progress. A failure shows its last lines."""
    builder.say(title)
    last: deque[str] = deque(maxlen=15)
    reported = time.monotonic()
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**builder.host.environ, **env},
        cwd="/",
        text=True,
        errors="replace",
    ) as process:
        for line in filter(None, map(presentable, process.stdout or ())):
            if re.match(STEP, line):
                last.clear()
            elif not re.match(BOOKKEEPING, line):
                last.append(line)
            if line.startswith(NOTICE):
                builder.say(line.removeprefix(NOTICE))
            elif builder.show:
                builder.show(line)
            elif time.monotonic() - reported > REPORT_EVERY and last:
                builder.say(f"  {last[-1][:70]}")
                reported = time.monotonic()
    if process.returncode:
        raise SandboxError("\n  ".join((f"{title} failed:", *last)), fix)


def presentable(line: str) -> str:
    """Without colours, and without the password of an address."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", line).strip()
    return printable(re.sub(r"://[^/\s]*@", "://", plain))
