"""Timing whole commands, taking turns so that a slow spell of the machine hits all alike."""

import os
import statistics
import subprocess
import time
from pathlib import Path

ENGINE = os.environ["SANDBOX_ENGINE"]
STATE = Path.home() / ".local/state/sandbox"


def run(*argv, cwd=None, env=None):
    done = subprocess.run(
        [*map(str, argv)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{argv} exited {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout


def settle():
    """Wait for the engine to clear the last container away, so that nobody else pays for it."""
    while any(b'"kept": false' in read(record) for record in STATE.glob("run/*/record.json")):
        time.sleep(0.01)


def read(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def seconds(*argv, **place):
    began = time.perf_counter()
    run(*argv, **place)
    taken = time.perf_counter() - began
    settle()
    return taken


def medians(contenders, rounds):
    """`contenders` maps names to functions that return seconds. One round first warms up."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, measure in contenders.items():
            times[name].append(measure())
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def table(headers, rows):
    lines = [headers, ["---", *["--:"] * (len(headers) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def ms(taken):
    return f"{taken * 1000:,.0f}"
