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

# Not "Containerfile": a Podman 4.3 service prefers a file of that name in its own directory.
RECIPE = "sandbox-stage"
STEP = r"(?i)step \d+/\d+"
# What the builders say about themselves, which would push the cause of a failure out of view.
BOOKKEEPING = (
    r"--+(>|$)|(> )?\[[\w /]+\]|\d+ \||sha256:|DONE|CACHED|transferring|Removing intermediate"
    rf"|{RECIPE}:|.*(/bin/sh -c|building at STEP)"
)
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
            RECIPE: recipe,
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
            f"--file={context / RECIPE}",
            f"--tag={step.tag}",
            f"--label={label}",
            *(["--no-cache"] if builder.fresh else []),
            *engine_options(builder, settings),
            *(f"--build-arg={name}={value}" for name, value in args.items()),
            scratch,
        ]
        follow(builder, step.title, command, {"FTP_PROXY": settings})


def engine_options(builder: Builder, settings: str) -> list[str]:
    """See data/build/online for why the settings travel in FTP_PROXY."""
    if builder.engine.kind == "apple":
        # It documents no way to take a value from the environment, and its builder has only 2 GB.
        if re.search(r"@|:_(auth|password)|/t/", settings):
            raise SandboxError(
                "Apple's container cannot build with the login of your mirror or proxy: "
                "it would be visible on a command line.",
                "Build the image with Podman or Docker, push it, and set `image.name`.",
            )
        return ["--progress=plain", "--memory=4g", f"--build-arg=FTP_PROXY={settings}"]
    # The host's network reaches what the user reaches, a proxy on localhost included.
    options = ["--network=host", "--force-rm", "--build-arg=FTP_PROXY"]
    if builder.engine.kind == "podman":
        of_a_run = podman_options(builder)
        options += [flag for flag in of_a_run if flag.startswith(("--runtime=", "--ulimit="))]
    return options


def podman_options(builder: Builder) -> list[str]:
    runtime = [f"--runtime={builder.runtime}"] if builder.runtime else []
    return runtime + argv.podman_options(builder.engine, builder.host)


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
            *podman_options(builder),
            "--entrypoint=true",
            name,
        ]
        fix = "Check the disk space, and run `sandbox doctor`."
        follow(builder, "Preparing the image for your user", command, fix=fix)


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
    """Without colours, step numbers and times, a quoted command and the password of an address."""
    noise = r"\x1b\[[0-9;]*m|^#\d+ (\d+\.\d+ )?| for \[/bin/sh -c .*\](?=: )"
    plain = re.sub(noise, "", line).strip()
    return printable(re.sub(r"://[^/\s]*@", "://", plain))
