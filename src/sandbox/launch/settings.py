"""Where a command applies and with which settings. No engine is asked."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sandbox import agents
from sandbox.config.document import Node
from sandbox.config.layers import KEYS, Layers, Setting
from sandbox.config.schema import Config, MountSpec
from sandbox.config.values import one_of
from sandbox.errors import SandboxError
from sandbox.launch import host as machine
from sandbox.launch.options import Options
from sandbox.sources import real
from sandbox.spec import Host, Workspace
from sandbox.text import printable
from sandbox.workspace.discover import discover


class Scope(NamedTuple):
    host: Host
    workspace: Workspace
    config: Config
    origins: Mapping[str, str]  # by dotted key, for each setting that is not a default


def start_of(options: Options) -> Path:
    try:
        return real(os.path.expanduser(options.dir or "."))
    except FileNotFoundError:
        raise SandboxError(
            "The current directory has been deleted.",
            "Change into another, or name one with --dir.",
        ) from None


def locate(options: Options) -> tuple[Host, Workspace]:
    """For commands that must work whatever the config files hold."""
    host = machine.observe()
    cwd = start_of(options)
    try:
        os.close(os.open(f"{cwd}/.", os.O_DIRECTORY))  # the dot needs the right to search, too
    except OSError as error:
        shut = isinstance(error, PermissionError)
        raise SandboxError(
            f"Cannot work in {printable(options.dir or 'this directory')}: {error.strerror}.",
            "If a run did that, use `sandbox undo` from the top of the project, or `chmod u+rwx`."
            if shut
            else "Change into a project, or name one with --dir.",
        ) from None
    workspace = discover(cwd, host, options.isolated)
    return machine.distrust_path(host, workspace.root), workspace


def scope(options: Options) -> Scope:
    host, workspace = locate(options)
    layers = all_layers(host, workspace, options)
    return Scope(host, workspace, layers.config(), layers.origins)


def anywhere(options: Options) -> tuple[Host, Config]:
    """For commands that need no workspace, and heed its file when there is one."""
    layers = layers_anywhere(options)
    return layers.host, layers.config()


def layers_anywhere(options: Options) -> Layers:
    return all_layers(*locate_if_any(options), options)


def locate_if_any(options: Options) -> tuple[Host, Workspace | None]:
    try:
        return locate(options)
    except SandboxError:
        if options.dir:
            raise
        return machine.observe(), None


def all_layers(host: Host, workspace: Workspace | None, options: Options) -> Layers:
    layers = user_layers(host)
    if workspace:
        layers.add_trusted_workspace_file(workspace)
    add_overrides(layers, options)
    return layers


def user_layers(host: Host) -> Layers:
    is_agent = one_of(agents.names())
    layers = Layers(host, {"agent": is_agent, "siblings": is_agent})
    layers.add_user_file()
    return layers


def add_overrides(layers: Layers, options: Options) -> None:
    """Variables, then flags."""
    cwd = start_of(options)
    layers.add_variables(cwd)
    if options.clean:
        shares = [key for key in KEYS if key.startswith("share.")]
        dropped = {key: None if key == "share.ssh_dir" else False for key in shares}
        layers.apply(Setting(key, value, "--clean") for key, value in dropped.items())
        layers.apply(Setting(key, (), "--clean") for key in ("mounts", "tools", "pass_env"))
        if layers.values["auth"] == "mount":
            layers.add("auth", "none", "--clean", cwd)
    for flag, key, text in (
        ("--agent", "agent", options.agent),
        ("--engine", "engine", options.engine),
        ("--runtime", "runtime", options.runtime),
        ("--image", "image.name", options.image),
        ("--full", "image.flavor", "full" if options.full else None),
        ("--network", "network.mode", options.network),
        ("--read-only", "workspace.read_only", "true" if options.read_only else None),
        *(("--publish", "network.publish", port) for port in options.publish),
        *(("--host-port", "network.host_ports", port) for port in options.host_port),
    ):
        if text is not None:
            layers.add(key, text, flag, cwd, adds=True)
    for flag, paths in (("--rw", options.rw), ("--ro", options.ro)):
        for path in (layers.reader(cwd).value(Node(text, flag), Path, "a path") for text in paths):
            layers.apply([Setting("mounts", (MountSpec(path, path, flag == "--rw"),), flag, True)])
    for entry in options.env:
        name, equals, text = entry.partition("=")
        if not equals and name not in layers.host.environ:
            raise SandboxError(
                f"--env {printable(name)}: that variable is not set.",
                "Export it first, or write --env NAME=VALUE.",
            )
        value = text if equals else layers.host.environ[name]
        layers.add("env", {name: Node(value, "--env")}, "--env", cwd)
