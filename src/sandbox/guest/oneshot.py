"""`sandbox exec` in each agent's own words. Run as a script, it is `sandbox` inside a sandbox."""

from __future__ import annotations

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn

USAGE = "sandbox --agent NAME exec [--json] PROMPT"


def one_shot(
    spelling: Mapping[str, Sequence[str]], args: Sequence[str], resume: bool = False
) -> list[str]:
    """`spelling` has the words to `start` with and to `resume`, and for options that differ."""
    end = args.index("--") if "--" in args else len(args)
    options = {word: own for word, own in spelling.items() if word.startswith("-")}
    return [
        *spelling["start"],
        *(spelling["resume"] if resume else ()),
        *(own for word in args[:end] for own in options.get(word, (word,))),
        *args[end:],
    ]


def fail(problem: str, fix: str) -> NoReturn:
    print(f"sandbox: {problem}\n{fix}", file=sys.stderr)
    sys.exit(125)


def main(table: str, *args: str) -> None:
    with open(table, encoding="utf-8") as file:
        agents = json.load(file)
    name, words = next(iter(agents)), list(args)
    if words and words[0].startswith("--agent="):
        words[:1] = words[0].split("=", 1)
    if words[:1] == ["--agent"] and words[1:]:
        _, name, *words = words
    if words[:1] not in (["exec"], ["e"]):
        fail("This is the inside of a sandbox, where only one command works.", f"Usage: {USAGE}")
    if name not in agents:
        fail(
            f"This sandbox has no agent {name!r} and no credential for it.",
            "Ask the user to add it to `siblings` in their sandbox config.",
        )
    if agents[name]["problem"]:
        fail(*agents[name]["problem"])
    argv = one_shot(agents[name]["spelling"], words[1:])
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        fail(f"Cannot start {name}: {error.strerror}.", "Ask the user to add it to the image.")


if __name__ == "__main__":
    main(*sys.argv[1:])
