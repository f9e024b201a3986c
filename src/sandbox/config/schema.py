"""Every setting, with its type and its default."""

from pathlib import Path
from typing import Literal, NamedTuple

NetworkMode = Literal["off", "strict", "practical", "open", "host"]  # tightest first
UNFILTERED = ("open", "host")  # the modes that go round the gateway
WORKSPACE_FILE = ".sandbox.yaml"


class MountSpec(NamedTuple):
    source: Path  # absolute, links not yet resolved
    target: Path
    writable: bool


class Image(NamedTuple):
    flavor: Literal["minimal", "full"] = "minimal"
    name: str | None = None
    base: str | None = None
    packages: tuple[str, ...] = ()
    ca_certs: tuple[Path, ...] = ()


class Share(NamedTuple):
    skills: bool = True
    prompts: bool = True
    settings: bool = True
    git_identity: bool = True
    ssh_dir: Path | None = None
    ssh_agent: bool = False
    engine_socket: bool = False


class WorkspaceRules(NamedTuple):
    read_only: bool = False
    protect: tuple[str, ...] = (
        "AGENTS.md",
        ".agents",
        ".claude",
        ".codex",
        ".devcontainer",
        ".envrc",
        ".husky",
        ".idea",
        ".mcp.json",
        ".opencode",
        ".vscode",
        "opencode.json",
        "opencode.jsonc",
    )
    hide: tuple[str, ...] = (".env", ".env.*")
    private: tuple[str, ...] = (".venv", "node_modules")


class Network(NamedTuple):
    mode: NetworkMode = "practical"
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    host_ports: tuple[int, ...] = ()
    publish: tuple[int, ...] = ()


class Resources(NamedTuple):
    memory: str | None = "10g"
    cpus: float | None = None
    pids: int | None = 4096


class Audit(NamedTuple):
    commands: bool = False
    args: Literal["none", "full"] = "full"
    exclude: tuple[str, ...] = ()
    fail_closed: bool = False


class Config(NamedTuple):
    agent: str = "codex"
    engine: Literal["auto", "podman", "docker", "apple"] = "auto"
    runtime: str = "auto"
    link: Literal["auto", "socket", "stdio"] = "auto"
    image: Image = Image()
    mounts: tuple[MountSpec, ...] = ()
    tools: tuple[str, ...] = ()
    env: dict[str, str] = {}  # noqa: RUF012 (replaced, never changed in place)
    pass_env: tuple[str, ...] = ()
    auth: Literal["none", "broker", "mount"] = "broker"
    share: Share = Share()
    git: Literal["readonly", "private"] = "private"
    workspace: WorkspaceRules = WorkspaceRules()
    network: Network = Network()
    dns: tuple[str, ...] = ("45.90.28.212", "45.90.30.212", "1.1.1.1", "8.8.8.8")  # or ("host",)
    resources: Resources = Resources()
    audit: Audit = Audit()
    siblings: tuple[str, ...] = ()
