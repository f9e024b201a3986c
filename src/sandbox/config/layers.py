"""The effective settings: defaults, the user's file, the workspace's, variables, then flags."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_origin

from sandbox import nofollow
from sandbox.config import document, trust
from sandbox.config.checks import CHECKS
from sandbox.config.document import Node
from sandbox.config.schema import WORKSPACE_FILE, Config
from sandbox.config.values import Reader, all_keys, is_section
from sandbox.errors import SandboxError
from sandbox.spec import Host, Workspace
from sandbox.text import printable

KEYS = all_keys(Config)
TREE_LISTS = ("workspace.protect", "workspace.hide", "workspace.private")
VARIABLES = {f"SANDBOX_{key.replace('.', '_').upper()}": key for key in KEYS if key != "env"} | {
    "SANDBOX_NETWORK": "network.mode",
    "SANDBOX_IMAGE": "image.name",
}


class Setting(NamedTuple):
    key: str
    value: Any
    where: str
    adds: bool = False  # to the list so far, instead of replacing it


class Loosening(NamedTuple):
    key: str
    old: Any
    new: Any


class Layers:
    """Settings by dotted key, and where each was last set."""

    def __init__(self, host: Host, checks: Mapping[str, Callable[[Any], Any]]) -> None:
        """`checks` are for the keys whose valid values a higher package knows."""
        self.host = host
        self.checks = {**CHECKS, **checks}
        self.values = flatten(Config())
        self.origins: dict[str, str] = {}

    def reader(self, base: Path) -> Reader:
        return Reader(base, self.host.home, self.checks)

    def apply(self, settings: Iterable[Setting]) -> None:
        for key, value, where, adds in settings:
            old = self.values[key]
            if key == "env":
                value = old | value
            elif isinstance(value, tuple):
                value = (*old, *value) if adds or key == "network.block" else value
                if key in TREE_LISTS:
                    value = [x for x in value if not x.startswith("!") and f"!{x}" not in value]
                value = tuple(dict.fromkeys(value))
            if key == "dns" and (not value or ("host" in value and len(value) > 1)):
                raise SandboxError(f"{where}: dns is not usable.", "List addresses, or say `host`.")
            if (adds or key in ("env", "network.block")) and old and self.origins.get(key) != where:
                where = f"{self.origins.get(key, 'default')}, {where}"
            self.values[key], self.origins[key] = value, where

    def file_settings(self, path: Path, content: bytes) -> Iterator[Setting]:
        if content:
            for field in self.reader(path.parent).fields(
                document.parse(content, str(path)), Config
            ):
                yield Setting(*field)

    def add_user_file(self) -> None:
        path = user_file(self.host)
        try:
            with path.open("rb") as file:
                content = file.read(document.MAX_BYTES + 1)
        except FileNotFoundError:
            refuse_yml(path)
            return
        self.apply(self.file_settings(path, content))

    def add_workspace_file(self, workspace: Workspace, content: bytes) -> list[Loosening]:
        """Returns what it loosens; the caller decides whether that is acceptable."""
        before = dict(self.values)
        self.apply(
            # Naming one more file to hide must not reveal the others.
            setting._replace(adds=setting.key in TREE_LISTS and bool(setting.value))
            for setting in self.file_settings(workspace.root / WORKSPACE_FILE, content)
        )
        return [
            Loosening(key, old, self.values[key])
            for key, old in before.items()
            if trust.loosens(key, old, self.values[key])
        ]

    def add_trusted_workspace_file(self, workspace: Workspace) -> None:
        content = workspace_file(workspace)
        loosened = self.add_workspace_file(workspace, content)
        if loosened and not trust.is_trusted(workspace, content):
            raise SandboxError(
                f"{printable(workspace.root / WORKSPACE_FILE)} loosens the sandbox "
                f"({', '.join(change.key for change in loosened)}) and is not trusted.",
                "Read it, then run `sandbox trust`; or delete those settings.",
            )

    def add_variables(self, cwd: Path) -> None:
        """Other tools use the prefix too, so a name that is not ours is left alone."""
        for name, text in sorted(self.host.environ.items()):
            if name.startswith("SANDBOX_ENV_"):
                self.add("env", {name.removeprefix("SANDBOX_ENV_"): Node(text, name)}, name, cwd)
            elif text and name.startswith("SANDBOX_MOUNT_"):
                self.add("mounts", text, name, cwd, adds=True)
            elif text and name in VARIABLES:
                key = VARIABLES[name]
                items = [Node(item.strip(), name) for item in text.split(",") if item.strip()]
                self.add(key, items if get_origin(KEYS[key]) is tuple else text, name, cwd)

    def add(self, key: str, text: Any, where: str, cwd: Path, *, adds: bool = False) -> None:
        """One setting from a variable or a flag."""
        value = self.reader(cwd).value(
            Node(text, where, text == "null" and not adds), KEYS[key], key
        )
        self.apply([Setting(key, value, where, adds)])

    def config(self) -> Config:
        def build(schema: Any, prefix: str) -> Any:
            return schema._make(
                build(kind, f"{prefix}{name}.") if is_section(kind) else self.values[prefix + name]
                for name, kind in schema.__annotations__.items()
            )

        config: Config = build(Config, "")
        return config


def flatten(section: Any, prefix: str = "") -> dict[str, Any]:
    """The value of each setting, by dotted key."""
    values: dict[str, Any] = {}
    for name, value in section._asdict().items():
        values |= (
            flatten(value, f"{prefix}{name}.") if is_section(value) else {prefix + name: value}
        )
    return values


def user_file(host: Host) -> Path:
    return host.dirs.config / "config.yaml"


def refuse_yml(missing: Path) -> None:
    """Passing over the other spelling would run with less protection than the user wrote down."""
    if os.path.lexists(other := missing.with_suffix(".yml")):
        raise SandboxError(
            f"{printable(other)} is not read: the file's name is {missing.name}.",
            f"Rename it. If it is another program's, create an empty {missing.name}.",
        )


def workspace_file(workspace: Workspace) -> bytes:
    """Its content; empty if there is none."""
    try:
        return nofollow.read(workspace.root, WORKSPACE_FILE, document.MAX_BYTES + 1)
    except FileNotFoundError:
        refuse_yml(workspace.root / WORKSPACE_FILE)
        return b""
    except OSError as error:
        path = workspace.root / WORKSPACE_FILE
        cause = "it is a link" if os.path.islink(path) else error.strerror or "it is not a file"
        raise SandboxError(
            f"Cannot read {printable(path)}: {cause}.", "Make it an ordinary, readable file."
        ) from None
