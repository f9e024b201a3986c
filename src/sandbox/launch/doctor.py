"""Checks of the set-up. Each finding that is not well says how to fix it."""

from __future__ import annotations

import socket
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from sandbox import __version__
from sandbox.config.schema import Config, Network, Share
from sandbox.engine import build, detect, image
from sandbox.errors import SandboxError
from sandbox.gateway import upstream
from sandbox.launch import auth, lifecycle, session, settings
from sandbox.launch.options import Options
from sandbox.launch.prepare import prepare
from sandbox.plan import runtime
from sandbox.spec import Engine, Host
from sandbox.text import printable
from sandbox.workspace.discover import discover

SUBORDINATE_FILES = (Path("/etc/subuid"), Path("/etc/subgid"))
ECHO = "import socket, sys; socket.create_connection(('127.0.0.1', sys.argv[1])).sendall(b'hello')"


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


def attempt(check: str, work: Callable[[], str]) -> Finding:
    try:
        return Finding(check, "ok", work())
    except SandboxError as error:
        circular = "sandbox doctor" in error.fix
        fix = "Mend what the engine names, or choose another --engine." if circular else error.fix
        return Finding(check, "fail", error.problem, fix)


def examine(options: Options) -> Iterator[Finding]:
    """Goes as far as it can, so that one run names every independent fault."""
    host, project = settings.locate_if_any(options)
    config = Config()
    yield Finding("sandbox", "ok", __version__)
    try:
        layers = settings.layers_anywhere(options)
        host, config = layers.host, layers.config()
        yield Finding("config", "ok", f"{len(layers.origins)} set, the rest at their defaults")
    except SandboxError as error:
        yield Finding("config", "fail", error.problem, error.fix)
    yield from proxy_findings(host)
    detect.forget(host)
    try:
        engine = detect.detect(host, config)
    except SandboxError as error:
        yield Finding("engine", "fail", error.problem, error.fix)
        return
    findings = [
        engine_finding(engine),
        attempt("runtime", lambda: runtime.select(host, engine, config) or "the engine's default"),
        limits_finding(engine, config),
        storage_finding(engine),
        *subordinate_findings(host, engine),
        *wsl_findings(host, project.cwd if project else host.home),
        image_finding(engine, config),
    ]
    yield from findings
    if all(finding.status != "fail" for finding in findings if finding.check != "image"):
        parent = host.home if engine.remote else None  # some VMs share nothing else
        with tempfile.TemporaryDirectory(prefix=".sandbox-doctor-", dir=parent) as scratch:
            workspace = discover(Path(scratch).resolve(), host)
            scope = settings.Scope(host, workspace, config, {})
            try:
                yield attempt("credentials", lambda: try_credentials(scope))
                if findings[-1].status == "ok":
                    yield attempt("link", lambda: try_link(scope))
            finally:
                lifecycle.remove(host, workspace)


def engine_finding(engine: Engine) -> Finding:
    traits = ["rootless" if engine.rootless else "rootful", *(["remote"] if engine.remote else [])]
    detail = f"{engine.kind} {engine.version}, {', '.join(traits)}"
    return Finding("engine", "ok", detail)


def limits_finding(engine: Engine, config: Config) -> Finding:
    wanted = [name for name, value in config.resources._asdict().items() if value]
    groups = f"cgroups {engine.cgroups or 'unknown'}"
    if lost := [name for name in wanted if name not in engine.limits]:
        fix = "Delegate the controllers to your user: `Delegate=yes` in systemd's user@.service."
        if engine.cgroups == "v1":
            fix = (
                "Switch to cgroups v2: boot with `systemd.unified_cgroup_hierarchy=1`; on WSL, "
                "put `kernelCommandLine = cgroup_no_v1=all` under [wsl2] in .wslconfig."
            )
        return Finding("limits", "warn", f"{groups}: no limit on {' or '.join(lost)} holds", fix)
    return Finding("limits", "ok", f"{groups}: {', '.join(wanted) or 'none set'}")


def storage_finding(engine: Engine) -> Finding:
    if engine.storage != "vfs":
        return Finding("storage", "ok", engine.storage or "the engine's own")
    fix = 'Set "storage-driver": "overlay2" in daemon.json, and restart Docker.'
    if engine.kind == "podman":
        fix = (
            'Put `driver = "overlay"` under [storage] in ~/.config/containers/storage.conf, then '
            "run `podman system reset` (it deletes all images) and `sandbox image build`."
        )
    return Finding("storage", "warn", "vfs copies the whole image for every run", fix)


def subordinate_findings(host: Host, engine: Engine) -> Iterator[Finding]:
    if not engine.rootless or engine.remote:
        return
    owners = (f"{host.user}:", f"{host.uid}:")
    for path in SUBORDINATE_FILES:
        lines = path.read_text().splitlines() if path.exists() else []
        if not any(line.startswith(owners) for line in lines):
            yield Finding(
                "subordinate ids",
                "warn",  # they may come from a directory service instead
                f"{path} has none for {host.user}",
                "Run `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 "
                f"{host.user}`, then `podman system migrate`.",
            )
            return
    yield Finding("subordinate ids", "ok", "present")


def wsl_findings(host: Host, cwd: Path) -> Iterator[Finding]:
    if not host.wsl:
        return
    if cwd.parts[1:2] == ("mnt",) and len("".join(cwd.parts[2:3])) == 1:
        yield Finding(
            "wsl",
            "warn",
            "this directory is on a Windows drive, where file access is slow",
            "Keep the project in the Linux file system, such as under ~.",
        )
    else:
        yield Finding("wsl", "ok", "names are resolved on the host, except in mode open")


def proxy_findings(host: Host) -> Iterator[Finding]:
    for variable in ("HTTPS_PROXY", "HTTP_PROXY"):
        try:
            if proxy := upstream.named(host.environ, variable):
                yield Finding("proxy", "ok", f"{variable} names {proxy}")
        except OSError as error:
            yield Finding("proxy", "fail", str(error), "Name an HTTP proxy, or unset it.")


def image_finding(engine: Engine, config: Config) -> Finding:
    name = image.name(config)
    if image.exists(engine, name):
        return Finding("image", "ok", name)
    if not config.image.name and build.built(engine):
        return Finding(
            "image", "warn", f"{name} will be built on first use", "Or run `sandbox image build`."
        )
    verb = "pull" if config.image.name else "build"
    return Finding("image", "fail", f"{name} is missing", f"Run `sandbox image {verb}`.")


def try_credentials(scope: settings.Scope) -> str:
    launch = prepare(scope)
    auth.require(launch)
    return launch.plan.about["credentials"]


def try_link(scope: settings.Scope) -> str:
    """Start a sandbox, and have it reach a port of ours through the gateway."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        config = scope.config._replace(
            network=Network("off", host_ports=(port,)), auth="none", share=Share(), mounts=()
        )
        launch = prepare(scope._replace(config=config))
        with session.opened(launch) as box:
            result = box.capture(["python3", "-I", "-c", ECHO, str(port)])
            server.settimeout(5)
            try:
                with server.accept()[0] as stream:
                    arrived = stream.recv(5)
            except OSError:
                arrived = b""
    if arrived != b"hello":
        raise SandboxError(
            f"A sandbox started but did not reach the gateway. {printable(result.stderr[-200:])}",
            "Set `link: stdio` in your config.",
        )
    return f"a sandbox started and reached the gateway over the {launch.plan.link} link"
