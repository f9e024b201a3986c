"""A command that does nothing, beside the peers; commands that start no container; memory."""

import json
import os
import sys
from functools import partial
from pathlib import Path

import trees
from timing import ENGINE, medians, ms, run, seconds, table

ROUNDS, SANDBOXES = 21, 3
NOTHING = ("sandbox", "run", "--", "true")


def pair(scratch, name, **size):
    """Two equal repositories: one for fresh containers, one with a sandbox to join."""
    places = [trees.repository(scratch / f"{name}-{use}", **size) for use in ("fresh", "joined")]
    run("sandbox", "up", cwd=places[1])
    return places


def start(scratch, peers):
    fresh, joined = pair(scratch, "small", files=1000, refs=200)
    plan = json.loads(run("sandbox", "plan", "--json", cwd=fresh))
    options = [w for w in plan["argv"] if w.startswith(("--runtime", "--userns", "--ulimit"))]
    options.append("--network=none")
    srt = scratch / "srt.json"
    network = {"allowedDomains": [], "deniedDomains": []}
    filesystem = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    srt.write_text(json.dumps({"network": network, "filesystem": filesystem}))
    project = scratch / "devcontainer"
    project.mkdir()
    definition = {"image": plan["image"], "runArgs": options, "updateRemoteUserUID": False}
    (project / ".devcontainer.json").write_text(json.dumps(definition))
    place = ("--docker-path", ENGINE, "--workspace-folder", project)
    container = json.loads(run(peers / "devcontainer", "up", *place))["containerId"]
    commands = {
        "`srt true`": (fresh, peers / "srt", "--settings", srt, "true"),
        "`sandbox run -- true`, joined": (joined, *NOTHING),
        "`sandbox run -- true`, fresh": (fresh, *NOTHING),
        f"bare `{ENGINE} run`": (fresh, ENGINE, "run", "--rm", *options, plan["image"], "true"),
        "`devcontainer exec true`": (fresh, peers / "devcontainer", "exec", *place, "true"),
    }
    times = timed(commands)
    run(ENGINE, "kill", container)
    run("sandbox", "stop", "--all")
    return compared(times, "`srt true`")


def large(scratch, peers):
    small = pair(scratch, "base", files=1000, refs=200)
    big = pair(scratch, "large", files=100_000, refs=20_000)
    first = seconds(*NOTHING, cwd=big[0])
    commands = {place: (place, *NOTHING) for place in (*small, *big)}
    times = timed(commands | {"status": (big[0], "git", "status")}, rounds=9)
    run("sandbox", "stop", "--all")
    rows = [
        (use, ms(times[a]), ms(times[b]), f"{(times[b] - times[a]) / times['status']:.2f}")
        for use, a, b in zip(("fresh", "joined"), small, big, strict=True)
    ]
    headers = (
        "`sandbox run -- true`",
        "1,000 files, ms",
        "100,000 files, ms",
        "Added, in `git status`",
    )
    return (
        f"{table(headers, rows)}\n\n`git status` there takes {ms(times['status'])} ms. "
        f"The very first run there takes {first:.1f} s."
    )


def light(scratch, peers):
    place = trees.repository(scratch / "light", files=1000, refs=200)
    run(*NOTHING, cwd=place)
    base = '`python -c "import click"`'
    words = ("--version", "--help", "ls", "plan", "policy test site40.test")
    commands = {base: (place, sys.executable, "-c", "import click")}
    commands |= {f"`sandbox {text}`": (place, "sandbox", *text.split()) for text in words}
    return compared(timed(commands), base)


def memory(scratch, peers):
    """Several at once, because they share the pages of Python and of the engine."""
    rows = []
    for name, command in (("kept by `up`", "up"), ("running a command", "run sleep 60")):
        launchers = []
        for number in range(SANDBOXES):
            place = trees.repository(scratch / f"memory-{len(rows)}-{number}", files=1000, refs=200)
            script = f"sandbox {command} >/dev/null 2>&1 & echo $!; sleep 2"
            launchers.append(int(run("sh", "-c", script, cwd=place)))
        listed = json.loads(run("sandbox", "ls", "--json"))
        keepers = [box["pid"] for row in listed for box in row["running"]]
        engines = [int(run("pgrep", "-P", keeper)) for keeper in keepers]
        rows.append((name, megabytes(launchers + keepers), megabytes(engines)))
        run("sandbox", "stop", "--all")
    return table((f"Each of {SANDBOXES} sandboxes", "Ours, MB", "The engine's client, MB"), rows)


def megabytes(pids):
    """Proportional set size, so that pages that two processes share count once."""
    paths = [f"/proc/{pid}/smaps_rollup" for pid in pids]
    lines = [line for p in paths if os.path.exists(p) for line in Path(p).read_text().splitlines()]
    kilobytes = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return f"{kilobytes / 1000 / SANDBOXES:.0f}"


def timed(commands, rounds=ROUNDS):
    timers = {name: partial(seconds, *argv, cwd=cwd) for name, (cwd, *argv) in commands.items()}
    return medians(timers, rounds)


def compared(times, base):
    rows = [(name, ms(taken), f"{taken / times[base]:.2f}") for name, taken in times.items()]
    return table(("Command", "ms", f"Times {base}"), rows)
