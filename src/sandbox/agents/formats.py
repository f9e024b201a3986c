"""The agents' configuration formats, where the standard library stops short."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any


def load_toml(text: str) -> object:
    import tomllib

    return tomllib.loads(text)


def dump_toml(table: Mapping[str, Any]) -> str:
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in table.items())


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, str | bool):
        # TOML's strings are JSON's, less surrogate pairs and a bare DEL.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)  # a number, date or time


def load_jsonc(text: str) -> object:
    """JSON with comments and trailing commas. Positions in errors stay true."""

    def blank(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    # What is left open runs to the end, so that no part of the text is searched twice.
    for extra in (r"//[^\n]*|/\*.*?(?:\*/|\Z)", r",(?=\s*[]}])"):
        text = re.sub(rf'("(?:[^"\\]|\\.)*+"?)|{extra}', blank, text, flags=re.DOTALL)
    return json.loads(text)
