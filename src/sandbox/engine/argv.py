"""A plan as the engine's command line."""

from __future__ import annotations

from sandbox.engine import apple
from sandbox.engine.detect import numbers, takes_modules
from sandbox.engine.image import DATA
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
        *([f"--module={DATA / 'containers.conf'}"] if takes_modules(engine) else []),
        "run",
        "--rm",
        f"--name={plan.name}",
        *(f"--label={name}={value}" for name, value in plan.labels.items()),
        "--user={}:{}".format(*plan.user),
        *(apple.options(plan) if engine.kind == "apple" else options(plan, engine, host)),
        "--shm-size=1g",  # browsers crash in the default 64 MB
        "--workdir=/",
        "--entrypoint=python3",
        plan.image,
        *GUEST,
    ]


def options(plan: Plan, engine: Engine, host: Host) -> list[str]:
    """Podman's and Docker's. Some repeat a default, which the engine's own settings can change."""
    return [
        "--pull=never",
        *([f"--runtime={plan.runtime}"] if plan.runtime else []),
        *(["--interactive", f"--tmpfs={LINK_DIR}:mode=1777"] if plan.link == "stdio" else []),
        "--log-driver=none",
        "--init=false",
        "--no-healthcheck",
        "--ipc=private",
        "--cap-drop=all",
        "--security-opt=no-new-privileges",
        "--security-opt=label=disable",  # the alternative is to relabel the user's files
        *(f"--group-add={group}" for group in plan.groups),
        *(podman_options(engine, host) if engine.kind == "podman" else docker_options()),
        *(f"{LIMIT_FLAGS[name]}={value}" for name, value in plan.limits.items()),
        # Podman has a limit of its own.
        *(["--pids-limit=-1"] if "pids" in engine.limits and "pids" not in plan.limits else []),
        *network_options(plan),
        *(f"--mount={mount_option(mount, engine)}" for mount in plan.mounts),
    ]


def podman_options(engine: Engine, host: Host) -> list[str]:
    return [
        "--http-proxy=false",
        "--privileged=false",
        "--pid=private",
        "--uts=private",
        "--image-volume=ignore",
        # Fedora and RHEL list the host's subscription keys in mounts.conf.
        *([] if engine.remote else ["--env-host=false", "--default-mounts-file=/dev/null"]),
        *podman_user_options(engine, host),
    ]


def podman_user_options(engine: Engine, host: Host) -> list[str]:
    if engine.rootless:  # the user of a Podman machine need not have our ids
        return [f"--userns=keep-id:uid={host.uid},gid={host.gid}"]
    if engine.remote:
        return ["--userns=host"]
    # As root, Podman 4 rejects keep-id and asks for rlimits that the host may not allow.
    return [
        "--userns=host",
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


def mount_option(mount: Mount, engine: Engine) -> str:
    """One CSV record, which unlike `-v` can hold any path."""
    import csv
    import io

    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    if not mount.writable:  # a file system mounted below it would come along, still writable
        renamed = numbers(engine.client) >= (25,)  # it is the client that reads these names
        fields += ["readonly", "bind-recursive=disabled" if renamed else "bind-nonrecursive"]
    record = io.StringIO()
    csv.writer(record, lineterminator="").writerow(fields)
    return record.getvalue()
