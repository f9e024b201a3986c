"""Finds out, before any command runs, whether Podman has mounted more than the plan asks for.

It adds the volumes of its own settings to every container. An old one, or a service, cannot be
told not to, and a service's settings cannot even be read from the host.
"""

from __future__ import annotations

import os
import re

# What Podman mounts by itself: anything at or below the first, and a tmpfs at each of the second
# if its settings make containers read-only.
TREES = ("/proc", "/sys", "/dev", "/etc", "/etc/localtime", "/run/.containerenv", "/run/secrets")
PLACES = ("/", "/run", "/tmp", "/var/tmp")


def check(targets: list[str]) -> None:
    expected = tuple(f"{os.path.realpath(path)}/" for path in (*targets, *TREES))
    for point in mount_points():
        if point not in PLACES and not f"{point}/".startswith(expected):
            raise SystemExit(
                f"Podman's own settings mount {point}, which the plan does not show. Take it out "
                "of containers.conf. If the sandbox needs it, list it in `mounts`."
            )


def mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        fields = [line.split(b" ")[4] for line in table]
    escape = re.compile(rb"\\([0-7]{3})")
    return [os.fsdecode(escape.sub(lambda m: bytes([int(m[1], 8)]), field)) for field in fields]
