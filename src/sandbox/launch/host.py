"""Observing the machine that we run on."""

from __future__ import annotations

import os
import pwd
import resource
import sys
from pathlib import Path

import platformdirs

from sandbox.sources import real, within
from sandbox.spec import Dirs, Host

# crun refuses to run exactly when this file is not empty.
HYBRID_CONTROLLERS = Path("/sys/fs/cgroup/unified/cgroup.controllers")
PID_MAX = Path("/proc/sys/kernel/pid_max")


def observe() -> Host:
    ours = platformdirs.PlatformDirs("sandbox")
    config, state = ours.user_config_dir, ours.user_state_dir
    # On macOS the two are one directory, and only the state must be kept from every mount.
    dirs = (config, f"{state}/state" if state == config else state, ours.user_cache_dir)
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = "user"
    defaults = Host._field_defaults
    # As root, Podman lowers its own limit on processes to this, and then cannot grant more.
    pids = int(PID_MAX.read_text()) if PID_MAX.exists() else defaults["max_processes"]
    return Host(
        uid=os.getuid(),
        gid=os.getgid(),
        user=user,
        home=real(Path.home()),
        dirs=Dirs(*(real(path) for path in dirs)),
        environ=dict(os.environ),
        system=sys.platform,
        wsl="microsoft" in os.uname().release.lower(),
        hybrid_cgroups=HYBRID_CONTROLLERS.exists() and bool(HYBRID_CONTROLLERS.read_text().strip()),
        max_open_files=hard_limit(resource.RLIMIT_NOFILE, defaults["max_open_files"]),
        max_processes=hard_limit(resource.RLIMIT_NPROC, pids),
    )


def hard_limit(kind: int, most: int) -> int:
    limit = resource.getrlimit(kind)[1]
    return most if limit == resource.RLIM_INFINITY else min(limit, most)


def distrust_path(host: Host, root: Path) -> Host:
    """Take the workspace off PATH, for us and our children.

    With a virtual environment active, `git` or `podman` could otherwise be a sandbox's file.
    """
    os.environ["PATH"] = os.pathsep.join(
        entry
        for entry in os.get_exec_path()
        if os.path.isabs(entry)
        and not within(entry, root)
        and not within(os.path.realpath(entry), root)
    )
    return host._replace(environ={**host.environ, "PATH": os.environ["PATH"]})
