"""Runs the benchmarks and prints their tables. `benchmarks/run` calls this."""

import sys
import tempfile
from pathlib import Path

import commands
import network
import startup
import transfers

SECTIONS = {
    "start": startup.start,
    "large": startup.large,
    "light": startup.light,
    "memory": startup.memory,
    "network": lambda scratch, peers: network.report(network.measure(str(peers / "srt"))),
    "transfers": transfers.transfers,
    "commands": commands.commands,
}

if __name__ == "__main__":
    peers, *wanted = sys.argv[1:]
    if unknown := set(wanted) - set(SECTIONS):
        sys.exit(f"No section {unknown.pop()}. Choose from: {', '.join(SECTIONS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in wanted or SECTIONS:
            print(f"## {name}\n\n{SECTIONS[name](Path(scratch), Path(peers))}\n", flush=True)
