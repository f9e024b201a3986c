"""Nodes to typed values, led by the annotations of a named tuple."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from sandbox.config.document import Node
from sandbox.config.schema import MountSpec
from sandbox.errors import SandboxError
from sandbox.spec import INSIDE_HOME
from sandbox.text import printable

BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class Reader(NamedTuple):
    base: Path  # what relative paths start from
    home: Path
    # By dotted key: takes each scalar (or each name of a mapping) and returns its normal form,
    # or raises ValueError with advice.
    checks: Mapping[str, Callable[[Any], Any]] = {}

    def fields(self, node: Node, schema: Any, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
        """The dotted key, value and place of each setting given, through nested sections."""
        types = schema.__annotations__
        example = f"{next(iter(types))}: ..."
        for name, child in self.mapping(node, prefix.rstrip(".") or "the file", example).items():
            section, dot, rest = name.partition(".")
            if dot and is_section(types.get(section)):  # as `config show` spells it
                name, child = section, Node({rest: child}, child.where)
            key = prefix + name
            if name not in types:
                raise unknown("key", key, [*all_keys(schema, prefix)], child.where)
            if is_section(types[name]):
                yield from self.fields(child, types[name], f"{key}.")
            elif not child.null or NoneType in get_args(types[name]):
                yield key, self.value(child, types[name], key), child.where

    def mapping(self, node: Node, key: str, example: str) -> dict[str, Node]:
        if node.null:
            return {}
        if not isinstance(node.value, dict):
            raise SandboxError(
                f"{node.where}: {key} must hold `key: value` pairs.",
                f"Write it like `{example}`, with a space after the colon.",
            )
        return node.value

    def value(self, node: Node, kind: Any, key: str) -> Any:
        origin, arguments = get_origin(kind), get_args(kind)
        if NoneType in arguments:
            return None if node.null else self.value(node, arguments[0], key)
        if origin is tuple:
            items = node.value if isinstance(node.value, list) else [node]
            return tuple(self.value(item, arguments[0], key) for item in items if not item.null)
        if origin is dict:
            return {
                self.value(Node(name, child.where), str, key): self.text(child, f"{key}.{name}")
                for name, child in self.mapping(node, key, "NAME: value").items()
            }
        text = self.text(node, key)
        try:
            value = self.scalar(text, kind)
            return self.checks[key](value) if key in self.checks else value
        except ValueError as advice:
            raise SandboxError(
                f"{node.where}: `{printable(text[:200])}` is not valid for {key}.",
                printable(advice),
            ) from None

    def text(self, node: Node, key: str) -> str:
        if not isinstance(node.value, str) or "\0" in node.value:
            raise SandboxError(
                f"{node.where}: {printable(key)} takes plain text here.",
                "Give a single value, in quotes if it holds `: ` or brackets.",
            )
        return node.value

    def scalar(self, text: str, kind: Any) -> Any:
        if get_origin(kind) is Literal:
            return one_of(get_args(kind))(text)
        if kind is bool:
            if text.lower() not in BOOLEANS:
                raise ValueError("Use true or false.")
            return BOOLEANS[text.lower()]
        if kind in (int, float):
            if not re.fullmatch(r"[0-9]{1,12}" if kind is int else r"[0-9]{0,6}\.?[0-9]+", text):
                raise ValueError("Use a whole number." if kind is int else "Use a number.")
            return kind(text)
        if not text.strip():
            raise ValueError("It cannot be empty.")
        if kind is Path:
            return self.path(text)
        return self.mount(text) if kind is MountSpec else text

    def path(self, text: str) -> Path:
        return Path(os.path.normpath(self.base / in_home(text, self.home)))

    def mount(self, text: str) -> MountSpec:
        """`SOURCE[:TARGET][:ro|rw]`. Only a colon before `/` or `~` starts a target."""
        paths = re.sub(r":r[ow]\Z", "", text)
        source, *targets = re.split(r":(?=[/~])", paths)
        if not source or len(targets) > 1:
            raise ValueError("Write SOURCE, SOURCE:rw or SOURCE:/TARGET:rw.")
        target = in_home(targets[0], INSIDE_HOME) if targets else self.path(source)
        if not target.is_absolute():
            raise ValueError("A target starts with / or ~/.")
        target = Path("/", os.path.normpath(target).lstrip("/"))
        return MountSpec(self.path(source), target, text.endswith(":rw"))


def in_home(text: str, home: Path) -> Path:
    return home / text[1:].lstrip("/") if text == "~" or text.startswith("~/") else Path(text)


def is_section(kind: Any) -> bool:
    return hasattr(kind, "_fields")


def all_keys(schema: Any, prefix: str = "") -> dict[str, Any]:
    """The type of each setting, by dotted key."""
    keys: dict[str, Any] = {}
    for name, kind in schema.__annotations__.items():
        keys |= all_keys(kind, f"{prefix}{name}.") if is_section(kind) else {prefix + name: kind}
    return keys


def one_of(choices: Iterable[str]) -> Callable[[str], str]:
    def check(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"Use one of: {', '.join(choices)}.")
        return text.lower()

    return check


def unknown(what: str, name: str, known: list[str], where: str) -> SandboxError:
    from difflib import get_close_matches

    sections = [key.rpartition(".")[0] for key in known if "." in key]
    close = [key for key in known if key.endswith(f".{name}")]
    close += get_close_matches(name[:100], known + sections, n=1)
    return SandboxError(
        f"{where}: unknown {what} `{printable(name[:100])}`.",
        f"Did you mean `{close[0]}`?" if close else f"The {what}s are: {', '.join(known)}.",
    )
