"""A plan as the engine's command line."""

from __future__ import annotations

from sandbox.guest.wire import LINK_DIR
from sandbox.spec import INSIDE, Engine, Host, Mount, Plan

# -I -S: nothing in the workspace or the home is importable.
GUEST = ("-I", "-S", str(INSIDE / "guest"))

# Docker's client copies these from its own config, passwords included, unless each is given.
PROXY_VARIABLES = tuple(
    spell(f"{scheme}_proxy")
    for scheme in ("http", "https", "ftp", "no", "all")
    for spell in (str.lower, str.upper)
)
LIMIT_FLAGS = {"memory": "--memory", "cpus": "--cpus", "pids": "--pids-limit"}


def render(plan: Plan, engine: Engine, host: Host) -> list[str]:
    return [
        engine.program,
        "run",
        "--rm",
        "--pull=never",
        f"--name={plan.name}",
        *(f"--label={name}={value}" for name, value in plan.labels.items()),
        *([f"--runtime={plan.runtime}"] if plan.runtime else []),
        *(["--interactive", f"--tmpfs={LINK_DIR}:mode=1777"] if plan.link == "stdio" else []),
        "--log-driver=none",
        "--cap-drop=all",
        "--security-opt=no-new-privileges",
        "--security-opt=label=disable",  # the alternative is to relabel the user's files
        "--user={}:{}".format(*plan.user),
        *(f"--group-add={group}" for group in plan.groups),
        *(podman_options(engine, host) if engine.kind == "podman" else docker_options()),
        *(f"{LIMIT_FLAGS[name]}={value}" for name, value in plan.limits.items()),
        "--shm-size=1g",  # browsers crash in the default 64 MB
        *network_options(plan),
        *(f"--mount={mount_option(mount)}" for mount in plan.mounts),
        "--workdir=/",
        "--entrypoint=python3",
        plan.image,
        *GUEST,
    ]


def podman_options(engine: Engine, host: Host) -> list[str]:
    if engine.rootless:
        return ["--http-proxy=false", "--userns=keep-id"]
    # As root, Podman 4 rejects keep-id and asks for rlimits that the host may not allow.
    return [
        "--http-proxy=false",
        f"--ulimit=nofile={host.max_open_files}:{host.max_open_files}",
        f"--ulimit=nproc={host.max_processes}:{host.max_processes}",
    ]


def docker_options() -> list[str]:
    # Under userns-remap no uid inside would be the user's.
    return ["--userns=host", *(f"--env={name}=" for name in PROXY_VARIABLES)]


def network_options(plan: Plan) -> list[str]:
    if plan.network == "host":
        return ["--network=host"]
    return [
        *(["--network=none"] if plan.network == "none" else []),
        "--hostname=sandbox",
        "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
    ]


def mount_option(mount: Mount) -> str:
    """One CSV record, which unlike `-v` can hold any path."""
    import csv
    import io

    record = io.StringIO()
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    csv.writer(record, lineterminator="").writerow(
        fields + ([] if mount.writable else ["readonly"])
    )
    return record.getvalue()
