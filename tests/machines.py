"""Facts for tests of pure code."""

from pathlib import Path

from sandbox.spec import Dirs, Engine, Host

HOME = Path("/home/ada")
HOST = Host(1234, 1235, "ada", HOME, Dirs(HOME / "config", HOME / "state", HOME / "cache"), {})
LIMITS = ("memory", "cpus", "pids")
PODMAN = Engine("podman", "/bin/podman", "5.8.0", True, False, LIMITS, ("crun", "runc"))
DOCKER = Engine("docker", "/bin/docker", "28.0.0", False, False, LIMITS, ("runc",), client="28.0.0")
