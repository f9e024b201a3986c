"""What an engine would let through, by default or by its own settings."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from engines import refusal
from support import wait_until

from sandbox.engine.detect import numbers

CLONE = """
import ctypes, os, threading
libc = ctypes.CDLL(None, use_errno=True)
clone = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
NEWUSER, SIGCHLD = 0x10000000, 17
print(libc.unshare(NEWUSER), ctypes.get_errno())
print(libc.syscall(clone, NEWUSER | SIGCHLD, 0, 0, 0, 0), ctypes.get_errno())
print(libc.syscall(435, 0, 0), ctypes.get_errno())
threading.Thread(target=print, args=["thread"]).start()
"""


@pytest.mark.rootful
def test_no_command_can_make_a_user_namespace(sandbox):
    lines = sandbox("run", "--", "python3", "-c", CLONE).stdout.splitlines()
    assert lines == ["-1 1", "-1 1", "-1 38", "thread"]


@pytest.mark.rootful
def test_a_read_only_mount_brings_no_writable_one_along(sandbox):
    """`tests/on` has mounted a file system of its own at /dev/shm."""
    marker = Path("/dev/shm", sandbox.home.parent.name)
    sandbox.config(mounts=["/dev:/outer"])
    script = f"echo started; touch /outer/shm/{marker.name}"
    result = sandbox("run", "--", "sh", "-c", script, check=False)
    assert not marker.exists()
    if os.environ["TEST_ENGINE"] in ("docker", "rootful"):
        assert result.stdout == "started\n" and "Read-only" in result.stderr
    else:  # without root, the kernel does not let the inner one be left out
        assert result.returncode == 125 and "outer" in result.stderr


@pytest.mark.one_engine
@pytest.mark.skipif("CONTAINER_HOST" in os.environ, reason="a service has settings of its own")
def test_podmans_settings_share_nothing_more(sandbox):
    (sandbox.home / "secrets").mkdir()
    (sandbox.home / "secrets/key").touch()
    settings = sandbox.home / ".config/containers"
    settings.mkdir(parents=True)
    (settings / "mounts.conf").write_text(f"{sandbox.home}/secrets:/run/secrets\n")
    earlier = Path(os.environ.get("CONTAINERS_CONF", os.devnull)).read_text()
    (settings / "ours.conf").write_text(
        f'{earlier}[containers]\ntz = "Asia/Tokyo"\nenv_host = true\ninit = true\n'
        'pidns = "host"\nipcns = "host"\nutsns = "host"\n'
    )
    sandbox.env |= {"CONTAINERS_CONF": str(settings / "ours.conf"), "SECRET": "hunter2"}
    if numbers(json.loads(sandbox("plan", "--json").stdout)["engine"]) >= (4, 9):
        with open(settings / "ours.conf", "a") as file:
            file.write('env = ["SECRET=listed", {append = true}]\n')
            file.write(f'volumes = ["{sandbox.home}/secrets:/run/secrets/volume"]\n')
    script = 'date "+%Z$SECRET"; echo /run/secrets/*; cat /proc/1/comm; readlink /proc/self/ns/ipc'
    *lines, ipc = sandbox.sh(script).splitlines()
    assert lines == ["JST", "/run/secrets/*", "sandbox-guest"]  # so the file was read
    assert ipc != os.readlink("/proc/self/ns/ipc")


@pytest.mark.one_engine
@pytest.mark.skipif("CONTAINER_HOST" in os.environ, reason="it starts a service of its own")
def test_a_volume_that_podman_cannot_leave_out_stops_the_start(sandbox):
    shared, ours, socket = sandbox.home / "shared", sandbox.home / "ours", sandbox.home / "socket"
    for directory in (shared, ours):
        directory.mkdir()
        (directory / directory.name).touch()
    earlier = Path(os.environ.get("CONTAINERS_CONF", os.devnull)).read_text()
    settings = sandbox.home / "service.conf"
    settings.write_text(f'{earlier}[containers]\nvolumes = ["{shared}:/mnt/a b"]\n')
    command = ["podman", "--runtime=runc", "system", "service", "--time=0", f"unix://{socket}"]
    with subprocess.Popen(command, env=os.environ | {"CONTAINERS_CONF": str(settings)}) as service:
        try:
            wait_until(socket.exists)
            remote = {"CONTAINER_HOST": f"unix://{socket}"}
            assert "mount /mnt/a b, which" in refusal(sandbox, "run", "echo", "ran", env=remote)
            sandbox.config(mounts=[f"{ours}:/mnt/a b"])
            assert sandbox.sh("ls '/mnt/a b'", env=remote) == "ours\n"
        finally:
            service.terminate()
