"""Finding what the user asked to share: mounts, tools, SSH and the engine's socket."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from shutil import which

from sandbox.config.schema import Config
from sandbox.config.values import in_home
from sandbox.errors import SandboxError
from sandbox.plan.env import INSIDE_TOOLS
from sandbox.plan.facts import Extras
from sandbox.sources import real, resolve, within
from sandbox.spec import INSIDE, INSIDE_HOME, Engine, Host, Mount, Workspace
from sandbox.text import printable


def observe(host: Host, engine: Engine, workspace: Workspace, config: Config) -> Extras:
    untrusted = [workspace.root, host.dirs.state]
    untrusted += [real(spec.source) for spec in config.mounts if spec.writable]

    def share(path: Path, target: Path, reason: str, writable: bool = False) -> Mount:
        mount = Mount(resolve(path, untrusted), target, writable, reason)
        check(host, mount)
        return mount

    mounts = [share(m.source, m.target, "you asked for it", m.writable) for m in config.mounts]
    if config.share.ssh_dir:
        mounts.append(share(config.share.ssh_dir, INSIDE_HOME / ".ssh", "share.ssh_dir"))
    tools = [
        share(source, target, f"the tool {printable(name)}")
        for name in config.tools
        for source, target in tool_paths(host, name, untrusted)
    ]
    env, groups = {}, []
    if (config.share.ssh_agent or config.share.engine_socket) and engine.remote:
        raise SandboxError(
            "Cannot share a socket with an engine that runs in a VM.",
            "Turn off share.ssh_agent and share.engine_socket.",
        )
    if config.share.ssh_agent:
        if not (address := host.environ.get("SSH_AUTH_SOCK")):
            raise SandboxError(
                "share.ssh_agent is on, but SSH_AUTH_SOCK is not set.",
                "Start ssh-agent, or turn the setting off.",
            )
        tools.append(share(Path(address).absolute(), INSIDE / "ssh-agent.sock", "share.ssh_agent"))
        env["SSH_AUTH_SOCK"] = str(tools[-1].target)
    if config.share.engine_socket:
        if not os.path.exists(engine.socket):
            raise SandboxError(
                f"share.engine_socket is on, but there is no socket at {engine.socket}.",
                "Start it (`systemctl --user start podman.socket`), or turn the setting off.",
            )
        tools.append(share(Path(engine.socket), INSIDE / "engine.sock", "share.engine_socket"))
        env["DOCKER_HOST"] = env["CONTAINER_HOST"] = f"unix://{tools[-1].target}"
        groups = [] if engine.rootless else [os.stat(engine.socket).st_gid]
    return Extras(tuple(mounts), tuple(tools), env, tuple(groups))


def check(host: Host, mount: Mount) -> None:
    """Refuse a mount that is missing, or through which a sandbox could change its next run."""
    source = printable(mount.source)
    if not mount.source.exists():
        raise SandboxError(
            f"Cannot mount {source}: it does not exist.",
            "Create it, or drop the mount; `sandbox config show` says where it is set.",
        )
    if within(mount.source, host.dirs.state):
        raise SandboxError(
            f"Cannot mount {source}: it is part of sandbox's own state.", "Mount a copy instead."
        )
    for own in (*host.dirs, Path(sys.prefix).resolve()) if mount.writable else ():
        if within(own, mount.source) or within(mount.source, own):
            raise SandboxError(
                f"Cannot mount {source} writable: it overlaps sandbox's own {printable(own)}.",
                "Mount it read-only, or choose a narrower directory.",
            )


def tool_paths(host: Host, name: str, untrusted: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Source and target of the executable and, for a uv or pipx tool, of what it runs on."""
    if host.system != "linux":
        raise SandboxError(
            f"The tool {printable(name)} is not built for Linux, so it cannot run inside.",
            "Take it out of `tools`, and install it with `sandbox shell`.",
        )
    found = which(in_home(name, host.home), path=host.environ.get("PATH"))
    if not found:
        raise SandboxError(
            f"The tool {printable(name)} is not an executable on PATH.",
            "Install it, or take it out of `tools`.",
        )
    program = resolve(Path(found).absolute(), untrusted)
    yield program, INSIDE_TOOLS / Path(found).name
    venv = program.parent.parent
    if not (venv / "pyvenv.cfg").is_file():
        return
    yield venv, venv
    python = venv / "bin/python"
    prefix = resolve(python, untrusted).parent.parent
    if within(prefix, "/usr") or within(host.home / ".local", prefix):
        raise SandboxError(
            f"The tool {printable(name)} runs on the system's Python, which cannot be shared.",
            "Reinstall it with `uv tool install --reinstall --managed-python`, "
            "or install it inside with `sandbox run -- uv tool install`.",
        )
    yield prefix, prefix
    # uv points the environment at a link that is named for the minor version.
    if python.is_symlink() and (named := python.readlink().parent.parent).resolve() == prefix:
        yield prefix, named
