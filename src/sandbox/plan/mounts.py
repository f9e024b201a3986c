"""The mount planner: wanted mounts and guards in, a table with no way round a guard out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.sources import within
from sandbox.spec import INSIDE, Guard, Mount
from sandbox.text import printable

PIN = "holds a guarded path in place"


def arrange(
    ours: Iterable[Mount],
    asked: Iterable[Mount],
    guards: Sequence[Guard],
    cover_file: Path,
    cover_dir: Path,
) -> tuple[Mount, ...]:
    """`asked` are the user's mounts. The covers stand in for hidden files and directories."""
    table = {mount.target: mount for mount in ours}
    for mount in {mount.target: mount for mount in asked}.values():
        add_asked(table, mount, guards)
    for target, mount in table.items():
        guard = mount.writable and guard_over(mount.source, guards)
        if guard:
            table[target] = mount._replace(writable=False, reason=f"{mount.reason}; {guard.reason}")
    # Outer guards go first, so that nothing below one is pinned writable.
    for guard in sorted(guards, key=lambda guard: (len(str(guard.path)), not guard.hidden)):
        cover = (cover_dir if guard.is_dir else cover_file) if guard.hidden else guard.path
        for mount in list(table.values()):
            if (mount.writable or guard.hidden) and within(guard.path, mount.source):
                enforce(table, mount, guard, cover)
    for mount in table.values():
        check_spelling(mount.source)
        check_spelling(mount.target)
    return tuple(sorted(table.values(), key=lambda mount: mount.target.parts))


def guard_over(path: Path, guards: Sequence[Guard]) -> Guard | None:
    return next((guard for guard in guards if within(path, guard.path)), None)


def add_asked(table: dict[Path, Mount], mount: Mount, guards: Sequence[Guard]) -> None:
    taken = table.get(mount.target)
    if taken and taken.source == mount.source:
        table[mount.target] = taken._replace(writable=taken.writable and mount.writable)
    elif taken and guard_over(mount.source, guards):
        pass  # `--rw .git`: the private git directory stays
    elif taken or within(mount.target, INSIDE) or within(INSIDE, mount.target):
        raise SandboxError(
            f"Cannot mount anything at {printable(mount.target)}: the sandbox uses that place.",
            "Choose another target, as in `mounts: [SOURCE:/TARGET]`.",
        )
    else:
        table[mount.target] = mount


def enforce(table: dict[Path, Mount], mount: Mount, guard: Guard, cover: Path) -> None:
    """Close the way from one mount down to a guarded path.

    Each directory on the way becomes a mount point too, because one that is not can be renamed
    and a fresh one put in its place.
    """
    source, target = mount.source, mount.target
    for name in guard.path.parts[len(source.parts) :]:
        source, target = source / name, target / name
        if target in table:  # another mount takes over here, and gets its own turn
            return
        if source == guard.path:
            table[target] = Mount(cover, target, False, guard.reason)
        elif mount.writable:
            table[target] = Mount(source, target, True, PIN)


def check_spelling(path: Path) -> None:
    text = str(path)
    if text != text.strip() or any(c < " " or "\ud800" <= c <= "\udfff" for c in text):
        raise SandboxError(
            f"Cannot mount '{printable(text)}': engines do not take a path that has a control "
            "character, ends in a space or is not UTF-8.",
            "Rename it.",
        )
