"""Disks that are full, or that ignore case. Making one takes root."""

import errno
import os
import subprocess

import pytest
from engines import containers, refusal, start
from support import wait_until

pytestmark = pytest.mark.root_only


@pytest.fixture
def mount(sandbox):
    made = []

    def mount(*command):
        command[-1].mkdir(parents=True, exist_ok=True)
        subprocess.run(command, check=True)
        made.append(command[-1])

    yield mount
    for path in made:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill(directory, leaving=0):
    with open(directory / "filler", "wb", buffering=0) as file:
        with pytest.raises(OSError) as full:
            while True:
                file.write(bytes(1 << 16))
        assert full.value.errno == errno.ENOSPC
        file.truncate(max(0, file.tell() - leaving))


def test_a_state_disk_that_fills_at_any_stage_of_the_start(sandbox, mount):
    sandbox.init_repo()
    (sandbox.workspace / "draft").write_bytes(os.urandom(100_000))
    mount("mount", "-t", "tmpfs", "-o", "size=8m", "none", sandbox.state)
    statuses = []
    for kibibytes in (0, 8, 24, 48, 72, 96, 128, 192, 256, 1024):
        fill(sandbox.state, leaving=kibibytes << 10)
        result = sandbox("run", "echo", "ran", check=False)
        statuses.append(result.returncode)
        assert "Traceback" not in result.stderr
        assert result.returncode == 0 or "space" in result.stderr, result.stderr
        wait_until(lambda: not containers(sandbox) and not list(sandbox.state.glob("run/*")))
    assert (statuses[0], statuses[-1]) == (125, 0) and set(statuses) == {0, 125}
    (sandbox.state / "filler").unlink()
    assert sandbox.sh("rm draft; git log --format=%s; git status --short") == "First commit\n"
    sandbox("undo", "--yes")
    assert (sandbox.workspace / "draft").stat().st_size == 100_000


def test_a_state_disk_that_fills_during_a_run_loses_no_work(sandbox, mount):
    sandbox.init_repo()
    mount("mount", "-t", "tmpfs", "-o", "size=8m", "none", sandbox.state)
    script = "echo work > file; git add file; git commit -qm Work; rm README.md; echo done; "
    process = start(sandbox, f"{script}until [ -e go ]; do sleep .05; done")
    assert process.stdout.readline() == "done\n"
    fill(sandbox.state)
    (sandbox.workspace / "go").touch()
    message = process.stderr.read()
    assert process.wait() == 125 and "space" in message and "Traceback" not in message
    wait_until(lambda: not containers(sandbox))
    (sandbox.state / "filler").unlink()
    sandbox("pull")
    assert sandbox.git("log", "-1", "--format=%s") == "Work\n"
    sandbox("undo", "--yes")
    assert (sandbox.workspace / "README.md").exists()


def test_a_guard_that_has_a_second_spelling_stops_the_start(sandbox, mount):
    disk = sandbox.home / "disk"
    disk.write_bytes(bytes(8 << 20))
    subprocess.run(["mkntfs", "--quick", "--force", disk], check=True, capture_output=True)
    mount("lowntfs-3g", "-o", "ignore_case", disk, sandbox.workspace)
    assert sandbox.sh("echo x > file; cat FILE") == "x\n"
    (sandbox.workspace / ".env").write_text("SECRET=1\n")
    assert "ignores case" in refusal(sandbox, "run", "cat", ".ENV")
