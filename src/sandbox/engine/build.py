"""Building the image that the settings ask for, reusing each stage that is already there.

`sandbox image build` decides the versions and the extra certificates, and records them. A build
on first use repeats them. Every image is labelled with the choices and recipe that it came from.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from sandbox import agents, store
from sandbox.config.schema import Config, Image
from sandbox.engine import bootstrap, certs, image
from sandbox.engine.builder import Builder, Step, run_step, stages, warm
from sandbox.engine.calls import call, records
from sandbox.errors import SandboxError
from sandbox.spec import Engine, Host
from sandbox.text import count, printable

LABEL = "sandbox.generation"
VERSION = r"[A-Za-z0-9][A-Za-z0-9.+-]*"


class Choices(NamedTuple):
    versions: Mapping[str, str] = {}  # by the name of the variable
    pem: str = ""
    refreshed: str = ""  # random; new with each `--fresh`

    @property
    def generation(self) -> str:
        pinned = [agents.get(name).version for name in agents.names()]
        return store.digest(
            repr((image.recipe(), pinned, sorted(self.versions.items()), *self[1:]))
        )


def recorded(host: Host) -> Choices:
    return Choices(**(store.load(host.dirs.state / certs.BUILD_RECORD) or {}))


def version_variable(agent: str) -> str:
    return f"{agent.upper()}_VERSION"


def check_versions(versions: Mapping[str, str]) -> None:
    known = {
        *map(version_variable, agents.names()),
        *re.findall(r"^ARG (\w+_VERSION)=", "".join(stages().values()), re.MULTILINE),
    }
    for name, value in versions.items():
        if name not in known or not re.fullmatch(VERSION, value):
            raise SandboxError(
                f"Cannot build with {printable(name)}={printable(value)}.",
                f"Give a version such as 1.2.3 for one of {', '.join(sorted(known))}.",
            )


def steps(config: Config, choices: Choices) -> list[Step]:
    """The stages in order. Each has the tag that settings which stop there would ask for."""
    wanted, held = config.image, image.agents_in(config)

    def tag(so_far: Image, held: tuple[str, ...] = ()) -> str:
        return image.tag(config._replace(image=so_far), held)

    so_far = Image(base=wanted.base)
    found = [Step("core", tag(so_far), "Installing the tools", choices.versions, choices.pem)]
    if wanted.flavor == "full":
        so_far = so_far._replace(flavor="full")
        found.append(Step("full", tag(so_far), "Installing the full toolset", choices.versions))
    for index, name in enumerate(held, 1):
        profile = agents.get(name)
        version = choices.versions.get(version_variable(name), profile.version)
        args = {"AGENT": name, "AGENT_PACKAGE": profile.package, "AGENT_VERSION": version}
        found.append(Step("agent", tag(so_far, held[:index]), f"Installing {name} {version}", args))
    if packages := " ".join(sorted(set(wanted.packages))):
        so_far = so_far._replace(packages=wanted.packages)
        title = f"Installing {packages}"
        found.append(Step("packages", tag(so_far, held), title, {"PACKAGES": packages}))
    if pem := certs.extra_pem(config, {}):
        found.append(Step("certificates", tag(wanted, held), "Adding your certificates", pem=pem))
    return found


def built(engine: Engine, generation: str | None = None) -> set[str]:
    """The names of our images: all, or those of one generation."""
    if engine.kind == "apple":
        names = [
            record["configuration"]["name"]
            for record in records(engine, "image", "list", "--format=json")
            for variant in record["variants"]
            if (made := (variant["config"].get("config", {}).get("Labels") or {}).get(LABEL))
            and generation in (None, made)
        ]
    else:
        only = f"--filter=label={LABEL}={generation}" if generation else f"--filter=label={LABEL}"
        names = call(engine, "images", only, "--format={{.Repository}}:{{.Tag}}").stdout.split()
    return {name for name in names if name.startswith(f"{image.REPOSITORY}:")}


@contextmanager
def alone(builder: Builder) -> Iterator[None]:
    lock = builder.host.dirs.state / "image.lock"
    with store.locked(lock, wait=False) as free:
        if free:
            yield
            return
    builder.say("Waiting for another build to finish")
    with store.locked(lock):
        yield


def make(builder: Builder, config: Config, choices: Choices, registry: bool = True) -> bool:
    """Build the stages that are missing or out of date. Returns whether there were any."""
    wanted = steps(config, choices)
    trust = choices.pem + certs.extra_pem(config, {})
    certs.verify(trust)
    current = built(builder.engine, choices.generation)
    done = max((at for at, step in enumerate(wanted, 1) if step.tag in current), default=0)
    parent = (
        wanted[done - 1].tag
        if done
        else bootstrap.base(builder, config.image.base, registry, trust)
    )
    for step in wanted[done:]:
        run_step(builder, step, parent, f"{LABEL}={choices.generation}", trust)
        parent = step.tag
    return done < len(wanted)


def complete(builder: Builder, config: Config) -> None:
    """A build on first use."""
    with alone(builder):
        if make(builder, config, recorded(builder.host)):
            warm(builder, image.name(config))


def rebuild(builder: Builder, config: Config, versions: Mapping[str, str], registry: bool) -> None:
    """A build that the user asked for. Images from other choices go, to be built again on use."""
    engine, host = builder.engine, builder.host
    check_versions(versions)
    with alone(builder):
        choices = recorded(host)._replace(versions=versions)
        if certs.VARIABLE in host.environ:
            choices = choices._replace(pem=certs.extra_pem(Config(), host.environ))
        elif kept := choices.pem.count("-BEGIN"):
            builder.say(f"Keeping {count(kept, 'extra CA')}; an empty {certs.VARIABLE} resets that")
        if builder.fresh:
            choices = choices._replace(refreshed=os.urandom(4).hex())
        make(builder, config, choices, registry)
        store.save(host.dirs.state / certs.BUILD_RECORD, choices._asdict())
        discard(engine, built(engine) - built(engine, choices.generation))
        warm(builder, image.name(config))


def discard(engine: Engine, names: set[str]) -> None:
    """The engine refuses to remove one that a container still uses, and the next build retries."""
    if names:
        call(engine, "image", "delete" if engine.kind == "apple" else "rm", *sorted(names))
    if engine.kind != "apple":  # its prune has no filter, and would take the user's images too
        call(engine, "image", "prune", "--force", f"--filter=label={LABEL}")
