"""Looking at a test's containers from outside."""

import json
import subprocess

from sandbox.engine.labels import labels
from sandbox.spec import Dirs


def engine(sandbox, *args):
    command = [sandbox.engine, *args]
    return subprocess.run(command, env=sandbox.env, capture_output=True, text=True).stdout


def containers(sandbox):
    [(name, value)] = labels(Dirs(None, sandbox.state, None)).items()
    listing = ("ps", "--all", "--format={{.Names}}", f"--filter=label={name}={value}")
    return engine(sandbox, *listing).split()


def running(sandbox):
    return [run for row in json.loads(sandbox("ls", "--json").stdout) for run in row["running"]]


def start(sandbox, script="sleep 600", *options):
    """Returns once the script has begun."""
    process = sandbox.popen(*options, "run", "--", "bash", "-c", f"echo ready; {script}")
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def refusal(sandbox, *args, **kwargs):
    """The message of a command that must fail in our own way."""
    result = sandbox(*args, check=False, **kwargs)
    assert (result.returncode, result.stdout) == (125, ""), result
    assert result.stderr.count("sandbox:") == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr
