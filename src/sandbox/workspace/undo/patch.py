"""A change as a unified diff in git's format."""

from __future__ import annotations

import os
import stat
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import NamedTuple

from sandbox.text import count, printable
from sandbox.workspace.undo import summary
from sandbox.workspace.undo.objects import Change, Entry, Objects, is_dir

MAX_TEXT = 8 << 20
_MAX_PAIRS = 1_000_000  # of lines that difflib may compare with each other in one stretch


class Patch(NamedTuple):
    header: list[str]  # safe to print
    hunks: list[str]  # as the files have them: see `spelled_out`
    remark: str = ""  # why there are no hunks


def patches(change: Change, objects: Objects, *, withheld: bool = False) -> list[Patch]:
    """Two if the type changed: git's format has that as a deletion and an addition."""
    path, old, new = change
    halves = [change]
    if old and new and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        halves = [Change(path, old, None), Change(path, None, new)]
    return [_patch(half, objects, withheld) for half in halves]


def spelled_out(line: str) -> str:
    return line if line.isprintable() else "\t".join(map(printable, line.split("\t")))


def _patch(change: Change, objects: Objects, withheld: bool) -> Patch:
    path, old, new = change
    entry = new or old
    assert entry

    def mention(remark: str) -> Patch:
        """With a header, `git apply` would take it for an empty file."""
        modes = ""
        if old and new and old.mode != new.mode:
            modes = f", mode {stat.S_IMODE(old.mode):o} to {stat.S_IMODE(new.mode):o}"
        name = printable(summary.label(change))
        return Patch([f"# {summary.status(change)}: {name} ({remark}{modes})"], [], remark)

    if withheld:
        return mention("not shown: workspace.hide")
    if gap := (old and old.gap) or entry.gap:
        return mention(f"not in the snapshot: {gap}")
    if is_dir(entry):
        return mention("git directory" if summary.repository(path) else "directory")
    if stat.S_ISFIFO(entry.mode):
        return mention("named pipe")
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = [f"diff --git {a} {b}"]
    if not (old and new):
        header.append(f"{'new' if new else 'deleted'} file mode {_mode(entry)}")
    elif old.mode != new.mode:
        header += [f"old mode {_mode(old)}", f"new mode {_mode(new)}"]
    if old and new and old.key == new.key:
        return Patch(header, [])
    before, after = (objects.get(side.key) if side else b"" for side in (old, new))
    if b"\0" in before or b"\0" in after or max(len(before), len(after)) > MAX_TEXT:
        kind = "binary" if b"\0" in before or b"\0" in after else "too large to show"
        sizes = (count(len(data), "byte") for data, side in ((before, old), (after, new)) if side)
        return mention(f"{kind}, {' to '.join(sizes)}")
    if body := list(hunks(before, after)):
        end = "\t" if " " in path else ""  # or `patch` ends the name at the space
        header.append(f"--- {a + end if old else '/dev/null'}")
        header.append(f"+++ {b + end if new else '/dev/null'}")
    return Patch(header, body)


def _quoted(name: str) -> str:
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(name)) + '"'


def _mode(entry: Entry) -> str:
    return f"{stat.S_IFLNK if stat.S_ISLNK(entry.mode) else entry.mode:06o}"


def hunks(before: bytes, after: bytes) -> Iterator[str]:
    old, new = _lines(before), _lines(after)
    for group in _Matcher(old, new).get_grouped_opcodes():
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from _marked(" " if tag == "equal" else "-", old[old_from:old_to])
            if tag != "equal":
                yield from _marked("+", new[new_from:new_to])


def _lines(data: bytes) -> list[str]:
    *whole, rest = data.decode(errors="surrogateescape").split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])


def _span(start: int, stop: int) -> str:
    return f"{start + 1}" if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def _marked(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        text = line.removesuffix("\n")
        yield sign + text
        if text == line:
            yield "\\ No newline at end of file"


class _Matcher(SequenceMatcher[str]):
    """Difflib takes minutes over a long file with many changes, so it gets only the stretches
    between lines that occur once on each side, as in patience diff."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        i = j = 0
        ends = len(self._old), len(self._new)
        for next_i, next_j in [*_anchors(self._old, self._new), ends]:
            found = _between(self._old[i:next_i], self._new[j:next_j])
            runs = [(i + a, j + b, size) for a, b, size in found]
            for a, b, size in [*runs, (next_i, next_j, int((next_i, next_j) != ends))]:
                if blocks and (a, b) == (
                    blocks[-1].a + blocks[-1].size,
                    blocks[-1].b + blocks[-1].size,
                ):
                    blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + size)
                elif size:
                    blocks.append(Match(a, b, size))
            i, j = next_i + 1, next_j + 1
        return [*blocks, Match(*ends, 0)]


def _between(old: list[str], new: list[str]) -> list[tuple[int, int, int]]:
    shorter = min(len(old), len(new))
    if not shorter:
        return []
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[~n] != new[~n]), shorter - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    middle = []
    if 0 < len(left) * len(right) <= _MAX_PAIRS:
        middle = SequenceMatcher(None, left, right).get_matching_blocks()
    return [
        (0, 0, head),
        *((head + a, head + b, size) for a, b, size in middle),
        (len(old) - tail, len(new) - tail, tail),
    ]


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest sequence of unique lines that both sides have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    piles: list[int] = []
    earlier: dict[int, tuple[int, int]] = {}  # by place in `new`: the place in `old`, the last one
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            pile = bisect(piles, j)
            earlier[j] = i, piles[pile - 1] if pile else -1
            piles[pile : pile + 1] = [j]
    found = []
    last = piles[-1] if piles else -1
    while last >= 0:
        found.append((earlier[last][0], last))
        last = earlier[last][1]
    return found[::-1]
