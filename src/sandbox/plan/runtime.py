"""Choosing the OCI runtime."""

from __future__ import annotations

from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.spec import Engine, Host


def select(host: Host, engine: Engine, config: Config) -> str | None:
    """The runtime to ask for, or None to leave the choice to the engine."""
    selectable = engine.kind == "docker" or (engine.kind == "podman" and not engine.remote)
    if config.runtime != "auto":
        if not selectable:
            raise SandboxError(
                f"Cannot use the runtime {config.runtime}: this engine does not let us choose one.",
                "Set `runtime: auto`, and choose it in the engine's own settings.",
            )
        if config.runtime not in engine.runtimes:
            raise SandboxError(
                f"The runtime {config.runtime} is not available to {engine.kind}.",
                f"Install it, or use one of: auto, {', '.join(engine.runtimes)}.",
            )
        return config.runtime
    # Somebody who made gVisor or Kata the default wants more isolation than we would choose.
    if engine.remote or engine.runtimes[0] not in ("runc", "crun"):
        return None
    wanted = "runc" if host.wsl or host.hybrid_cgroups else "crun"
    if wanted in engine.runtimes:
        return wanted
    if host.hybrid_cgroups:
        raise SandboxError(
            "This machine has hybrid cgroups, where crun cannot run, and runc is missing.",
            "Install runc.",
        )
    return None
