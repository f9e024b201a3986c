"""Making a private git directory out of the host's state, with plain writes and no git."""

from __future__ import annotations

import os

from .git_repo import Private
from .git_text import lines, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Index = dict[str, tuple[bytes, int]]  # the index and its shared parts: content and mtime


def seed(repo: Private, host: dict[str, Any], index: Index) -> None:
    """Write whatever is missing, which after an `rm -rf` inside can be any part."""
    for name in ("refs/heads", "refs/tags", "objects/pack"):
        os.makedirs(f"{repo.dir}/{name}", exist_ok=True)
    if os.fsdecode(repo.read("objects/info/alternates")) != lines(host["alternates"]):
        repo.write("objects/info/alternates", lines(host["alternates"]))
    if not repo.has("config"):
        repo.write("config", _config(host["format"], host["config"]))
    if repo.has("HEAD"):
        return
    untouched = not repo.has("packed-refs") and not any(
        files for _, _, files in os.walk(f"{repo.dir}/refs")
    )
    base: dict[str, Any] = repo.base() | {"head": None, "staged": None, "files": {}, "frozen": []}
    if untouched:
        rows = (f"{oid} {name}" for name, oid in host["refs"].items())
        repo.write("packed-refs", lines(["# pack-refs with: sorted ", *rows]))
        base |= {key: host[key] for key in ("head", "staged", "refs", "config", "files")}
        base["pulled"] = [host["head"][1]]
    for name, text in host["files"].items():
        repo.write(name, text)
    take_index(repo, host, index)
    repo.set_base(base)
    take_head(repo, host["head"])


def take_head(repo: Private, head: list[str]) -> None:
    branch, commit = head
    repo.write("HEAD", f"ref: {branch}\n" if branch else f"{commit}\n")


def take_index(repo: Private, host: dict[str, Any], index: Index) -> None:
    """The mtime is kept because git judges by it which entries it can trust."""
    for name in sorted(index, reverse=True):
        repo.write(name, *index[name])
    if "index" not in index:
        repo.write("index", None)
    for name, text in host["merge"].items():
        repo.write(name, text)


def _config(object_format: str, settings: dict[str, list[str]]) -> str:
    own = {"core.repositoryformatversion": ["0"], "core.logallrefupdates": ["true"]}
    if object_format != "sha1":
        own |= {"core.repositoryformatversion": ["1"], "extensions.objectformat": [object_format]}
    sections: dict[str, list[str]] = {}
    for key, values in {**own, **settings}.items():
        section, _, name = key.rpartition(".")
        kind, dot, which = section.partition(".")
        rows = sections.setdefault(f"[{kind} {quoted(which)}]" if dot else f"[{kind}]", [])
        rows += [f"\t{name} = {quoted(value)}" for value in values]
    return lines(row for header, rows in sections.items() for row in (header, *rows))
