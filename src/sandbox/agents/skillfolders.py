"""Checking folders of skills, and copying them into a library. They come from strangers."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sandbox import nofollow, store
from sandbox.agents.userfiles import string
from sandbox.config import document
from sandbox.errors import SandboxError
from sandbox.sources import within
from sandbox.text import printable

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
# `description: Use when: ...` is not YAML, but it is common, and every agent reads it.
UNQUOTED = re.compile(r"""^([\w-]+:[ \t]+)(?![\s"'|>\[{])([^#\n]*: [^\r\n]*)""", re.MULTILINE)
MAX_FILES = 5000
MAX_BYTES = 100 << 20


class Skill(NamedTuple):
    name: str
    description: str
    folder: Path


def read(folder: Path) -> Skill:
    shown = printable(folder / "SKILL.md")
    real = inside(folder, folder / "SKILL.md")
    text = decoded(nofollow.read(real.parent, real.name, document.MAX_BYTES))
    front = re.match(r"(---[ \t]*\r?\n.*?\n)---[ \t]*(\r?\n|\Z)", text, re.DOTALL)
    head = front[1] if front else ""
    quoted = UNQUOTED.sub(lambda line: line[1] + json.dumps(line[2], ensure_ascii=False), head)
    fields = document.parse(quoted.encode(), shown).value
    nodes = fields if isinstance(fields, dict) else {}
    values = {key: node.value for key, node in nodes.items() if not node.null}
    name, description = string(values, "name"), string(values, "description")
    if not name or not description:
        raise SandboxError(
            f"{shown} has no front matter with a name and a description.",
            "Start it with the lines `---`, `name: ...`, `description: ...` and `---`.",
        )
    if not NAME.fullmatch(name):
        raise SandboxError(
            f"{shown}: '{printable(name[:80])}' cannot be a skill's name.",
            "Use up to 64 letters, digits and hyphens.",
        )
    return Skill(name, description, folder)


def decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def inside(folder: Path, path: Path) -> Path:
    """The real path, which must lie in the folder."""
    real = Path(os.path.realpath(path))
    if not within(real, os.path.realpath(folder)) or not real.exists():
        raise SandboxError(
            f"{printable(path)} is a link that leaves its folder or leads nowhere.",
            "Replace the link with a copy of what it should lead to.",
        )
    return real


def folders_in(path: Path) -> list[Path]:
    return sorted(skill.parent for skill in path.glob("[!.]*/SKILL.md"))


def find(path: Path) -> list[Skill]:
    """The skill at the path, or else those directly below it."""
    if os.path.lexists(path / "SKILL.md"):
        return [read(path)]
    found: dict[str, Skill] = {}
    for skill in (read(inside(path, folder)) for folder in folders_in(path)):
        if (other := found.setdefault(skill.name, skill)).folder != skill.folder:
            raise SandboxError(
                f"{printable(other.folder)} and {printable(skill.folder)} are both '{skill.name}'.",
                "Rename one, or import only the other.",
            )
    if not found:
        raise SandboxError(
            f"There is no SKILL.md in {printable(path)} or in a folder directly below it.",
            "Name a skill's folder, or a folder of them.",
        )
    return list(found.values())


def files(folder: Path, below: Path = Path()) -> Iterator[tuple[Path, Path]]:
    """Each file's place in the skill, and its real path. Links within the skill are followed."""
    here = inside(folder, folder / below)
    if here in (inside(folder, folder / parent) for parent in below.parents):
        raise SandboxError(f"{printable(folder / below)} is a loop of links.", "Remove it.")
    for name in sorted(set(os.listdir(here)) - {".git"}):
        real = inside(folder, here / name)
        yield below / name, real
        if real.is_dir():
            yield from files(folder, below / name)


def copy(skill: Skill, target: Path) -> None:
    root, room = skill.folder.resolve(), MAX_BYTES
    target.mkdir()
    for number, (place, real) in enumerate(files(root)):
        if real.is_dir():
            (target / place).mkdir()
        else:  # no link is followed here, so one that was swapped in since the check fails
            data = nofollow.read(root, real.relative_to(root), room + 1)
            room -= len(data)
            if place.name == "SKILL.md":  # Codex passes over one with a BOM or a stray byte
                data = decoded(data).encode()
            (target / place).write_bytes(data)
            (target / place).chmod(0o755 if os.access(real, os.X_OK) else 0o644)
        if number >= MAX_FILES or room < 0:
            raise SandboxError(
                f"The skill '{skill.name}' is over {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB.",
                "Take out what the agent does not need.",
            )


def install(skills: list[Skill], library: Path, *, replace: bool) -> None:
    """Nothing reaches the library until every skill has been copied whole."""
    if not replace and (taken := [s.name for s in skills if os.path.lexists(library / s.name)]):
        raise SandboxError(f"Already imported: {', '.join(taken)}.", "Add --force to replace.")
    with TemporaryDirectory(prefix=".skills-", dir=store.make_dir(library.parent)) as drafts:
        for skill in skills:
            copy(skill, Path(drafts, skill.name))
        store.make_dir(library)
        for skill in skills:
            if os.path.lexists(library / skill.name):
                shutil.move(library / skill.name, Path(drafts, f".{skill.name}"))
            shutil.move(Path(drafts, skill.name), library / skill.name)
