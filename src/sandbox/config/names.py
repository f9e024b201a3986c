"""The name of an isolated checkout, which becomes part of a path and of a ref."""

import re

ADVICE = "Use up to 40 letters, digits, - and _, starting with a letter or digit."


def is_isolated_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", text, re.ASCII))
