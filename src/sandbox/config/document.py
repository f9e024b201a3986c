"""YAML text to a tree of strings that remember where they stood.

Scalars are not typed here, so `007`, `no` and `1.10` reach a string setting as they were typed.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from sandbox.errors import SandboxError
from sandbox.text import printable

MAX_BYTES = 128 * 1024


class Node(NamedTuple):
    value: str | list[Node] | dict[str, Node]
    where: str  # file and line, a variable or a flag
    null: bool = False
    cut: bool = False  # unquoted text that ends at a `#word`, which YAML takes for a comment


def parse(data: bytes, name: str) -> Node:
    """`data` may be UTF-8 or UTF-16, with or without a byte order mark."""
    import yaml

    name = printable(name)
    if len(data) > MAX_BYTES:
        raise SandboxError(f"{name} is larger than {MAX_BYTES // 1024} KiB.", "Shorten it.")
    seen: dict[int, Node] = {}  # an alias is converted once, however often it is used
    hash_word = re.compile(r"[ \t]+#[^\s\0]")

    def convert(node: Any, line: int) -> Node:
        if id(node) not in seen:
            where = f"{name}:{line + 1}"
            if node.tag.startswith("!"):
                raise SandboxError(
                    f"{where}: YAML reads {printable(node.tag)} as a tag.", "Put it in quotes."
                )
            end, unquoted = node.end_mark, isinstance(node, yaml.ScalarNode) and not node.style
            cut = unquoted and bool(hash_word.match(end.buffer, end.pointer))
            seen[id(node)] = Node(content(node), where, node.tag.endswith(":null"), cut)
        return seen[id(node)]

    def content(node: Any) -> str | list[Node] | dict[str, Node]:
        if isinstance(node, yaml.ScalarNode):
            # JSON, which is YAML too, writes an emoji as two escapes.
            return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, item.start_mark.line) for item in node.value]
        entries: dict[str, Node] = {}
        for key, value in node.value:
            where = f"{name}:{key.start_mark.line + 1}"
            if not isinstance(key.value, str):
                raise SandboxError(f"{where}: a key must be a plain word.", "Quote the text.")
            if key.value in entries:
                raise SandboxError(
                    f"{where}: `{printable(key.value)}` is given twice.", "Merge the two."
                )
            entries[key.value] = convert(value, key.start_mark.line)
        return entries

    try:
        root = yaml.compose(data, yaml.SafeLoader)
        return Node("", name, null=True) if root is None else convert(root, root.start_mark.line)
    except RecursionError:
        raise SandboxError(f"{name} is nested too deeply.", "Flatten it.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Correct that line; text that holds `: `, `#` or a leading `*` needs quotes."
        if "'\\t'" in str(error.problem):
            fix = "YAML does not allow tabs here: use spaces."
        raise SandboxError(
            f"{name}:{line}: invalid YAML: {printable(error.problem)}.", fix
        ) from None
    except (ValueError, OverflowError):
        raise SandboxError(
            f"{name} has a \\u escape that is no character.", "Correct it, or use single quotes."
        ) from None
    except yaml.YAMLError:
        raise SandboxError(
            f"{name} is not UTF-8 text, or holds a control character.", "Save it as UTF-8."
        ) from None
