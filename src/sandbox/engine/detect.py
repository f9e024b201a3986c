"""Finding an engine that works, and what it can do.

`info` takes about as long as a whole run, so its answer is kept until the machine restarts, the
program or its settings change, or a start fails.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from shutil import which
from typing import Any

from sandbox import store
from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.spec import Engine, Host
from sandbox.text import printable

LIMITS = ("memory", "cpus", "pids")
SETTINGS = ("DOCKER_", "CONTAINER_", "CONTAINERS_", "PODMAN_")
OLDEST = {"podman": (4, 3), "docker": (20, 10), "apple": (1, 0)}
KEPT_FOR = 24 * 3600


def read_podman(program: str, info: Mapping[str, Any], host: Host) -> Engine:
    facts = info["host"]
    rootless, cgroups = facts["security"]["rootless"], facts["cgroupVersion"]
    controllers = facts.get("cgroupControllers") or ()
    if rootless and cgroups == "v1":  # Podman warns, drops every limit and runs
        controllers = ()
    return Engine(
        kind="podman",
        program=program,
        version=info["version"]["Version"],
        rootless=rootless,
        remote=facts["serviceIsRemote"],
        limits=tuple(name for name in LIMITS if name.replace("cpus", "cpu") in controllers),
        runtimes=(facts["ociRuntime"]["name"],),
        storage=info["store"]["graphDriverName"],
        cgroups=cgroups,
        socket=(facts.get("remoteSocket") or {}).get("path", "").removeprefix("unix://"),
        image_index=""
        if facts["serviceIsRemote"]
        else "{graphRoot}/{graphDriverName}-images/images.json".format_map(info["store"]),
    )


def read_docker(program: str, info: Mapping[str, Any], host: Host) -> Engine:
    address = host.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    supported = (info["MemoryLimit"], info["CpuCfsQuota"], info["PidsLimit"])
    return Engine(
        kind="docker",
        program=program,
        version=info["ServerVersion"],
        rootless="name=rootless" in (info["SecurityOptions"] or ()),
        remote=host.system != "linux"
        or not address.startswith("unix://")
        or "Docker Desktop" in info["OperatingSystem"]
        or info["KernelVersion"] != os.uname().release,
        limits=tuple(
            name
            for name, held in zip(LIMITS, supported, strict=True)
            if held and info["CgroupDriver"] != "none"
        ),
        runtimes=tuple(info["Runtimes"]),
        storage=info["Driver"],
        cgroups=f"v{info.get('CgroupVersion', 1)}",
        socket=address.removeprefix("unix://"),
    )


# In order of preference: the program, how to ask it, and how to read the answer.
PROBES: dict[str, tuple[str, tuple[str, ...], Callable[[str, Any, Host], Engine]]] = {
    "podman": ("podman", ("info", "--format=json"), read_podman),
    "docker": ("docker", ("info", "--format={{json .}}"), read_docker),
}


def detect(host: Host, config: Config) -> Engine:
    path = host.environ.get("PATH")
    kinds = [kind for kind in PROBES if config.engine in ("auto", kind)]
    programs = {kind: found for kind in kinds if (found := which(PROBES[kind][0], path=path))}
    if not programs:
        raise SandboxError(
            f"No container engine: found no {' or '.join(kinds)} on PATH.",
            "Install Podman or Docker; `make install` can do it for you.",
        )
    cache = memory(host) / f"{signature(host, programs)}.json"
    if known := store.load(cache):
        engine = Engine._make(tuple(x) if isinstance(x, list) else x for x in known["engine"])
    if not known or not 0 <= time.time() - known["time"] < KEPT_FOR:
        engine = first_working(host, programs)
        store.save(cache, {"engine": engine, "time": time.time()})
    if engine.kind == "podman" and not engine.remote:  # it runs whichever is installed
        wanted = ("runc", "crun", config.runtime)
        found_runtimes = (name for name in wanted if name != "auto" and which(name, path=path))
        engine = engine._replace(runtimes=tuple(dict.fromkeys((*engine.runtimes, *found_runtimes))))
    return engine


def first_working(host: Host, programs: Mapping[str, str]) -> Engine:
    from sandbox.engine.calls import invoke

    causes = []
    for kind, program in programs.items():
        _, question, read = PROBES[kind]
        answer = invoke(program, *question, timeout=60)
        try:
            info = json.loads(answer.stdout)
            # Docker's client reports an unreachable daemon inside the answer, with status 0.
            errors = info.get("ServerErrors")
            if answer.returncode == 0 and not errors:
                return read(program, info, host)
        except (ValueError, KeyError, TypeError, AttributeError):
            errors = None
        lines = errors or answer.stderr.strip().splitlines() or ["its `info` is not readable"]
        causes.append(f"{kind}: {printable(lines[-1])}")
    raise SandboxError(
        "No container engine works.\n" + "\n".join(f"  {cause}" for cause in causes),
        f"Start the engine, or repair it until `{next(iter(programs))} info` succeeds.",
    )


def version_of(engine: Engine) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", engine.version)[:2]))


def memory(host: Host) -> Path:
    """Where we note what the engine told us."""
    return host.dirs.cache / "engine"


def forget(host: Host) -> None:
    for note in memory(host).glob("*.json"):
        note.unlink(missing_ok=True)


def signature(host: Host, programs: Mapping[str, str]) -> str:
    """Changes whenever the engine's answer may have."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    files: tuple[str | Path, ...] = (
        *programs.values(),
        host.home / ".docker/config.json",
        host.home / ".config/containers",
    )
    return store.digest(
        repr(
            (
                Engine._fields,
                host.uid,
                boot.read_text() if host.system == "linux" else "",
                [(file, os.stat(file).st_mtime_ns) for file in files if os.path.exists(file)],
                sorted(item for item in host.environ.items() if item[0].startswith(SETTINGS)),
            )
        )
    )
