"""Showing text that a sandbox or a repository chose."""


def printable(text: object) -> str:
    """The text on one line, with each control or invisible character spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 file`, `2 files`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
