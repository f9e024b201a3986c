"""Finding an engine that works, and what it can do.

`info` takes about as long as a whole run, so its answer is kept until the machine restarts, the
program or its settings change, or a start fails.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from shutil import which

from sandbox import store
from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.spec import Engine, Host
from sandbox.text import printable

PROGRAMS = {"podman": "podman", "docker": "docker", "apple": "container"}  # the first is preferred
OLDEST = {"podman": (4, 3), "docker": (20, 10), "apple": (1, 2, 2)}
SETTINGS = ("DOCKER_", "CONTAINER_", "CONTAINERS_", "PODMAN_", "XDG_DATA_HOME", "XDG_RUNTIME_DIR")
PODMAN_FILES = ("containers.conf", "containers.conf.d", "storage.conf", "podman-connections.json")
KEPT_FOR = 24 * 3600


def detect(host: Host, config: Config) -> Engine:
    path = host.environ.get("PATH")
    if config.engine == "apple" and host.system != "darwin":
        raise SandboxError("Apple's container runs only on macOS.", "Set `engine: auto`.")
    kinds = [kind for kind in PROGRAMS if kind != "apple" or host.system == "darwin"]
    kinds = [kind for kind in kinds if config.engine in ("auto", kind)]
    programs = {kind: found for kind in kinds if (found := which(PROGRAMS[kind], path=path))}
    if not programs:
        raise SandboxError(
            f"No container engine: found no {' or '.join(PROGRAMS[k] for k in kinds)} on PATH.",
            "Install Podman or Docker; `make install` can do it for you.",
        )
    cache = memory(host) / f"{signature(host, programs)}.json"
    if not (engine := recall(cache)):
        engine = first_working(host, programs)
        store.save(cache, {"engine": engine, "daemon": daemon(engine), "time": time.time()})
    if engine.kind == "podman" and not engine.remote:  # it runs whichever is installed
        wanted = ("runc", "crun", config.runtime)
        found_runtimes = (name for name in wanted if name != "auto" and which(name, path=path))
        engine = engine._replace(runtimes=tuple(dict.fromkeys((*engine.runtimes, *found_runtimes))))
    return engine


def recall(cache: Path) -> Engine | None:
    known = store.load(cache)
    if not known or not 0 <= time.time() - known["time"] < KEPT_FOR:
        return None
    engine = Engine._make(tuple(x) if isinstance(x, list) else x for x in known["engine"])
    return engine if known["daemon"] == daemon(engine) else None


def daemon(engine: Engine) -> int:
    """Changes when another daemon takes Docker's socket. Root inside may then be the real root."""
    return changed(engine.socket) if engine.kind == "docker" else 0


def changed(file: str | Path) -> int:
    try:
        return os.stat(file).st_ctime_ns
    except OSError:
        return 0


def first_working(host: Host, programs: Mapping[str, str]) -> Engine:
    from sandbox.engine.probes import probe

    errors = {}
    for kind, program in programs.items():
        try:
            return recent_enough(probe(kind, program, host))
        except SandboxError as error:
            errors[kind] = error
    causes = "".join(f"\n  {kind}: {error.problem}" for kind, error in errors.items())
    raise SandboxError(f"No container engine works.{causes}", next(iter(errors.values())).fix)


def recent_enough(engine: Engine) -> Engine:
    if numbers(engine.version) < OLDEST[engine.kind]:
        oldest = ".".join(map(str, OLDEST[engine.kind]))
        raise SandboxError(
            f"version {printable(engine.version)} is too old", f"Upgrade it to {oldest} or later."
        )
    return engine


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", version)[:3]))


def takes_modules(engine: Engine) -> bool:
    """Whether a file of ours can overrule Podman's own settings."""
    return engine.kind == "podman" and not engine.remote and numbers(engine.version) >= (4, 9)


def memory(host: Host) -> Path:
    """Where we note what the engine told us."""
    return host.dirs.cache / "engine"


def forget(host: Host) -> None:
    for note in memory(host).glob("*.json"):
        note.unlink(missing_ok=True)


def signature(host: Host, programs: Mapping[str, str]) -> str:
    """Changes whenever the engine's answer may have."""
    boot, settings = Path("/proc/sys/kernel/random/boot_id"), host.config_home
    files: tuple[str | Path, ...] = (
        *programs.values(),
        f"{host.environ.get('DOCKER_CONFIG') or host.home / '.docker'}/config.json",
        "/etc/docker/daemon.json",
        f"{settings}/docker/daemon.json",
        *(f"{place}/containers/{name}" for place in ("/etc", settings) for name in PODMAN_FILES),
        host.environ.get("CONTAINERS_CONF", ""),
        host.environ.get("CONTAINERS_STORAGE_CONF", ""),
    )
    return store.digest(
        repr(
            (
                Engine._fields,
                host.uid,
                boot.read_text() if host.system == "linux" else "",
                [(file, stamp) for file in files if (stamp := changed(file))],
                sorted(item for item in host.environ.items() if item[0].startswith(SETTINGS)),
            )
        )
    )
