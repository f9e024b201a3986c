"""The frozen types that all packages share.

They are named tuples because a dataclass costs several times as much to define, and every
command pays for each definition at start-up.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

# Paths inside the container.
INSIDE = Path("/.sandbox")  # all of our machinery; users cannot mount here
INSIDE_FILES = INSIDE / "run"  # this run's generated files, read-only
INSIDE_HOME = Path("/var/sandbox/home")


class Dirs(NamedTuple):
    """Our own directories on the host."""

    config: Path
    state: Path
    cache: Path


class Host(NamedTuple):
    uid: int
    gid: int
    user: str
    home: Path
    dirs: Dirs
    environ: Mapping[str, str]
    system: str = "linux"  # as in `sys.platform`
    wsl: bool = False
    hybrid_cgroups: bool = False
    max_open_files: int = 1_048_576
    max_processes: int = 4_194_304

    @property
    def config_home(self) -> Path:
        """Where git, Podman and other programs look for the user's settings."""
        return Path(self.environ.get("XDG_CONFIG_HOME") or self.home / ".config")


class Engine(NamedTuple):
    kind: Literal["podman", "docker", "apple"]
    program: str  # an absolute path
    version: str
    rootless: bool
    remote: bool  # containers run in a VM or behind a service, not as our descendants' peers
    limits: tuple[str, ...]  # which of memory, cpus and pids it can hold
    runtimes: tuple[str, ...]  # the OCI runtimes that it can use
    storage: str = ""
    cgroups: str = ""
    socket: str = ""  # its API socket, for `share.engine_socket`
    image_index: str = ""  # a file that changes with any image, if we can see one
    client: str = ""  # the version of Docker's client, if it is recent enough to say


class Repo(NamedTuple):
    git_dir: Path
    common_dir: Path


class Workspace(NamedTuple):
    """Where the agent works. All paths are real paths."""

    root: Path
    cwd: Path
    repo: Repo | None
    store: Path  # what we keep for this root: policy, logs, trust and the slots
    isolated: str | None = None

    @property
    def slot(self) -> Path:
        """What we keep for one checkout, the user's or an isolated one."""
        return self.store / "isolated" / self.isolated if self.isolated else self.store / "main"

    @property
    def tree(self) -> Path:
        """The host directory that appears at `root` inside."""
        return self.slot / "tree" if self.isolated else self.root

    @property
    def home(self) -> Path:
        """The host directory that appears at `INSIDE_HOME`."""
        return self.slot / "home"


class Run(NamedTuple):
    """What sets one container apart from another with the same settings."""

    id: str
    dir: Path  # on the host, 0700, gone when the run ends
    token: str  # random; the stand-in for credentials, worthless outside this run
    port: int  # the broker's, on the container's loopback


class Mount(NamedTuple):
    source: Path
    target: Path
    writable: bool
    reason: str


class Guard(NamedTuple):
    """An existing host path that no mount may make writable, under any name.

    A hidden one is also covered wherever a mount of one of its parents would show it.
    """

    path: Path
    is_dir: bool
    hidden: bool
    reason: str


class File(NamedTuple):
    """A generated read-only file at `target`, or without one at `INSIDE_FILES / name`."""

    name: str
    content: str
    reason: str
    target: Path | None = None
    executable: bool = False


class Part(NamedTuple):
    """One feature's share of a plan."""

    mounts: tuple[Mount, ...] = ()
    guards: tuple[Guard, ...] = ()
    files: tuple[File, ...] = ()
    env: Mapping[str, str] = {}
    setup: Mapping[str, Any] = {}  # JSON for the guest, under a key of the feature's own
    instructions: tuple[str, ...] = ()  # Markdown bullets that tell the agent about it
    about: Mapping[str, str] = {}  # lines for `sandbox plan`, by heading; never a secret


class Plan(NamedTuple):
    """Everything that a container is made from."""

    name: str
    labels: Mapping[str, str]
    image: str
    runtime: str | None
    network: Literal["none", "engine", "host"]
    link: Literal["socket", "stdio"]
    user: tuple[int, int]  # uid and gid inside
    groups: tuple[int, ...]
    limits: Mapping[str, str]
    mounts: tuple[Mount, ...]  # parents before children
    guards: tuple[Guard, ...]
    files: tuple[File, ...]
    env: Mapping[str, str]  # sent over the link with each command, never to the engine
    about: Mapping[str, str]
