"""A change as a unified diff that is safe to print."""

from __future__ import annotations

import stat
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import NamedTuple

from sandbox.text import printable
from sandbox.workspace.objects import Change, Entry, Objects, is_dir

MAX_TEXT = 8 << 20
_MAX_PAIRS = 1_000_000  # of lines that difflib may compare with each other in one stretch


class Patch(NamedTuple):
    header: list[str]
    hunks: list[str]
    remark: str = ""  # why there are no hunks

    def tally(self, sign: str) -> int:
        return sum(line[0] == sign for line in self.hunks)

    def lines(self) -> list[str]:
        return [*self.header, *self.hunks, *([f"({self.remark})"] if self.remark else [])]


def patch(change: Change, objects: Objects, *, withheld: bool = False) -> Patch:
    path, old, new = printable(change.path or "."), change.old, change.new
    header = [f"diff --git a/{path} b/{path}"]
    if old and new and old.mode != new.mode:
        header += [f"old mode {old.mode:06o}", f"new mode {new.mode:06o}"]
    elif old and not new:
        header.append(f"deleted file mode {old.mode:06o}")
    elif new and not old:
        header.append(f"new file mode {new.mode:06o}")
    sides = [entry for entry in (old, new) if entry]
    if withheld:
        return Patch(header, [], "not shown: workspace.hide")
    if gap := next((entry.gap for entry in sides if entry.gap), ""):
        return Patch(header, [], f"not in the snapshot: {gap}")
    if all(map(is_dir, sides)):
        return Patch(header, [], "git directory" if f"/{path}".endswith("/.git") else "directory")
    if old and new and old.key == new.key:
        return Patch(header, [])
    before, after = _content(old, objects), _content(new, objects)
    if b"\0" in before or b"\0" in after or max(len(before), len(after)) > MAX_TEXT:
        return Patch(header, [], f"binary or large: {len(before):,} to {len(after):,} bytes")
    if body := list(hunks(before, after)):
        header += [f"--- {f'a/{path}' if old else '/dev/null'}"]
        header += [f"+++ {f'b/{path}' if new else '/dev/null'}"]
    return Patch(header, body)


def hunks(before: bytes, after: bytes) -> Iterator[str]:
    old, new = _lines(before), _lines(after)
    for group in _Matcher(old, new).get_grouped_opcodes():
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from _marked(" " if tag == "equal" else "-", old[old_from:old_to])
            if tag != "equal":
                yield from _marked("+", new[new_from:new_to])


def _content(entry: Entry | None, objects: Objects) -> bytes:
    has_one = entry and stat.S_IFMT(entry.mode) in (stat.S_IFREG, stat.S_IFLNK)
    return objects.get(entry.key) if entry and has_one else b""


def _lines(data: bytes) -> list[str]:
    *whole, rest = data.decode(errors="surrogateescape").split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])


def _span(start: int, stop: int) -> str:
    return f"{start + 1}" if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def _marked(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        text = line.removesuffix("\n")
        yield sign + (text if text.isprintable() else "\t".join(map(printable, text.split("\t"))))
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
