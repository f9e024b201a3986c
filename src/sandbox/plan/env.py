"""The user inside the container, and the environment of their commands."""

from __future__ import annotations

import re
from pathlib import Path

from sandbox.config.schema import Config
from sandbox.spec import INSIDE, INSIDE_FILES, INSIDE_HOME, Engine, File, Host, Part

INSIDE_TOOLS = INSIDE / "tools"

# What programs need to draw as they would on the host.
TERMINAL = (
    "TERM",
    "COLORTERM",
    "COLORFGBG",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR_FORCE",
    "TZ",
)


def identity(host: Host, engine: Engine) -> tuple[int, int]:
    """The uid and gid whose files belong to the user on the host."""
    return (0, 0) if engine.kind == "docker" and engine.rootless else (host.uid, host.gid)


def part(host: Host, engine: Engine) -> Part:
    uid, gid = identity(host, engine)
    name = re.sub(r"[^\w.-]", "_", host.user) if uid else "root"
    users = {0: "root:x:0:0::/root:/bin/bash", 65534: "nobody:x:65534:65534::/:/usr/sbin/nologin"}
    users[uid] = f"{name}:x:{uid}:{gid}::{INSIDE_HOME}:/bin/bash"
    groups = {gid: f"{name}:x:{gid}:", 0: "root:x:0:", 65534: "nogroup:x:65534:"}
    return Part(
        files=(
            File("passwd", "\n".join([*users.values(), ""]), "your user", Path("/etc/passwd")),
            File("group", "\n".join([*groups.values(), ""]), "your group", Path("/etc/group")),
        ),
        env={
            **{key: host.environ[key] for key in TERMINAL if key in host.environ},
            "HOME": str(INSIDE_HOME),
            "USER": name,
            "LOGNAME": name,
            "SHELL": "/bin/bash",
            "NPM_CONFIG_PREFIX": str(INSIDE_HOME / ".local"),
            "NPM_CONFIG_UPDATE_NOTIFIER": "false",  # npm is part of the image
        },
        setup={"path": [f"{INSIDE_FILES}/bin", f"{INSIDE_HOME}/.local/bin", str(INSIDE_TOOLS)]},
    )


def chosen(host: Host, config: Config) -> dict[str, str]:
    """The variables that the user asked for."""
    return {key: host.environ[key] for key in config.pass_env if key in host.environ} | config.env
