import fcntl
import json
import os
import signal
import time

import pytest
from engines import containers, engine, refusal, running, start
from support import TIMEOUT, wait_until

from sandbox.launch import registry

DEEPER = "\nos.mkdir('d'); os.chdir('d')"
MARK = "ls /tmp/mark 2>/dev/null || echo fresh"
UNTIL_GO = "until [ -e go ]; do sleep .05; done"


def test_commands_join_a_kept_sandbox_until_it_is_stopped(sandbox):
    sandbox.init_repo()
    sandbox("up")
    assert "already up" in sandbox("up").stderr
    result = sandbox("--env", "A=1", "run", "sh", "-c", "touch /tmp/mark new; echo $A")
    assert result.stdout == "1\n" and "1 file" in result.stderr
    (sandbox.workspace / "sub").mkdir()
    seen = sandbox.sh(f"{MARK}; pwd; echo ${{A-unset}}", cwd=sandbox.workspace / "sub")
    assert seen.split() == ["/tmp/mark", f"{sandbox.workspace}/sub", "unset"]
    sandbox("undo", "--yes")
    assert not (sandbox.workspace / "new").exists()
    assert [run["name"] for run in running(sandbox)] == containers(sandbox) != []
    assert "stopped 1 sandbox" in sandbox("stop").stderr
    assert running(sandbox) == containers(sandbox) == []


def test_a_sandbox_that_no_longer_matches_is_not_joined(sandbox):
    guarded = sandbox.workspace / "AGENTS.md"
    guarded.write_text("one")
    sandbox("up")
    sandbox.sh("touch /tmp/mark")
    assert sandbox.sh(MARK, "--network", "off") == "fresh\n"
    assert sandbox.sh(MARK, env={"OPENAI_API_KEY": "another"}) == "fresh\n"
    assert sandbox.sh(MARK) == "/tmp/mark\n"
    (sandbox.workspace / "draft").write_text("two")
    (sandbox.workspace / "draft").rename(guarded)
    assert sandbox.sh(f"{MARK}; test ! -w AGENTS.md") == "fresh\n"
    [old] = running(sandbox)
    sandbox("up")
    [new] = running(sandbox)
    assert old["name"] != new["name"]


def test_a_sandbox_whose_mounts_or_network_are_stale_is_not_joined(sandbox):
    sandbox("up")
    sandbox.workspace.rename(sandbox.home / "old")
    sandbox.workspace.mkdir()
    sandbox.sh("touch made")
    assert (sandbox.workspace / "made").exists()
    sandbox("up")
    sandbox("run", "sh", "-c", "kill -9 $(pgrep --parent 1 --oldest); sleep 600", check=False)
    wait_until(lambda: not running(sandbox))
    assert sandbox.sh("getent hosts site.test").startswith("127.")


def test_stop_reaches_isolated_sandboxes_and_restores_the_terminal(sandbox):
    sandbox.init_repo()
    screen = sandbox.spawn("--isolated", "a", "run", "sh", "-c", "tput smcup; echo on; sleep 600")
    screen.expect("on\r")
    sandbox("--isolated", "b", "stop")
    assert running(sandbox)
    sandbox("stop")
    screen.expect(r"\x1b\[\?1047l.*was stopped")
    assert not containers(sandbox)


@pytest.mark.slow
def test_a_kept_sandbox_ends_when_idle_but_not_while_in_use(sandbox):
    up = sandbox.popen("up", "--idle", 3 / 60)
    [clients] = wait_until(lambda: list(sandbox.state.glob("run/*/clients")))
    with registry.hold(clients, fcntl.LOCK_SH):  # in use, however long the command takes to join
        assert up.wait(TIMEOUT) == 0, up.stderr.read()
        [kept] = running(sandbox)
        process = start(sandbox, f"sleep 4; echo done; {UNTIL_GO}")
    assert process.stdout.readline() == "done\n" and running(sandbox) == [kept]
    last_used = time.monotonic()
    (sandbox.workspace / "go").touch()
    assert process.wait(TIMEOUT) == 0
    wait_until(lambda: not running(sandbox))
    assert time.monotonic() - last_used > 2.9  # a file's clock lags a little
    wait_until(lambda: not containers(sandbox))


def test_a_replaced_image_is_not_joined_and_a_lost_one_is_named(sandbox):
    real, alias = json.loads(sandbox("plan", "--json").stdout)["image"], f"localhost/t{os.getpid()}"
    engine(sandbox, "tag", real, alias)
    sandbox.config(image={"name": alias})
    sandbox("up")
    sandbox.sh("touch /tmp/mark")
    other = json.loads(
        sandbox("--agent=claude", "plan", "--json", env={"XDG_CONFIG_HOME": "/no"}).stdout
    )
    engine(sandbox, "tag", other["image"], alias)
    assert sandbox.sh(MARK) == "fresh\n"
    sandbox("stop")
    engine(sandbox, "rmi", alias)
    assert "is gone" in refusal(sandbox, "run", "true")
    engine(sandbox, "tag", real, alias)
    assert sandbox.sh("echo back") == "back\n"


def test_shell_joins_a_running_command_and_stop_ends_all(sandbox):
    # A builtin saves, because the HUP that follows the TERM would end a program.
    script = "touch /tmp/mark; trap ': > saved; exit' TERM HUP; echo set; sleep 600 & wait"
    first = start(sandbox, script)
    assert first.stdout.readline() == "set\n"
    second = start(sandbox)
    assert len(containers(sandbox)) == 2
    second.kill()
    wait_until(lambda: len(running(sandbox)) == len(containers(sandbox)) == 1)
    assert sandbox("shell", "-c", MARK).stdout == "/tmp/mark\n"
    assert "sandbox stop" in refusal(sandbox, "rm")
    sandbox("stop")
    assert not containers(sandbox) and (sandbox.workspace / "saved").exists()
    assert first.wait(TIMEOUT) == 125 and "was stopped" in first.stderr.read()


@pytest.mark.one_engine
def test_rm_deletes_state_and_keeps_the_users_files(sandbox):
    sandbox.sh("touch mine ~/note; mkdir -p ~/locked/in; chmod 500 ~/locked")
    assert str(sandbox.workspace) in sandbox("ls").stdout
    sandbox("run", "python3", "-c", f"import os\nos.chdir(os.environ['HOME']){DEEPER * 1500}")
    sandbox("policy", "block", "site.test")
    sandbox("rm")
    assert "site.test" in sandbox("policy", "list").stdout
    assert json.loads(sandbox("ls", "--json").stdout) == []
    assert sandbox.sh("ls . ~/note 2>/dev/null || true").split() == [".:", "mine"]
    sandbox.workspace.rename(sandbox.home / "moved")
    sandbox("--dir", sandbox.workspace, "rm", cwd="/")
    assert [path.name for path in sandbox.state.glob("workspaces/*/*")] == ["policy.json"]


@pytest.mark.slow
def test_twenty_runs_at_once(sandbox):
    sandbox.init_repo()
    (sandbox.workspace / "package.json").write_text("{}")
    runs = [sandbox.popen("run", "touch", f"f{n}", f"node_modules/m{n}") for n in range(20)]
    assert [(run.wait(240), "Traceback" in run.stderr.read()) for run in runs] == [(0, False)] * 20
    made = {path.name for path in sandbox.workspace.iterdir()}
    assert made == {".git", "README.md", "package.json", *(f"f{n}" for n in range(20))}
    assert sandbox.sh("ls node_modules | wc -l") == "20\n"
    wait_until(lambda: not containers(sandbox))


@pytest.mark.parametrize("victim", ["keeper", "container", "relay"])
def test_a_killed_part_gives_one_message_and_loses_nothing(sandbox, victim):
    sandbox.init_repo()
    script = "echo work > file; git add file; git commit -qm Work; echo done; "
    process = start(
        sandbox, script + (f"{UNTIL_GO}; kill -9 $PPID; " * (victim == "relay")) + "sleep 600"
    )
    assert process.stdout.readline() == "done\n"
    if victim == "keeper":
        os.kill(running(sandbox)[0]["pid"], signal.SIGKILL)
    elif victim == "container":
        engine(sandbox, "kill", *containers(sandbox))
    else:
        (sandbox.workspace / "go").touch()
    assert process.wait(TIMEOUT) == 125
    message = process.stderr.read()
    assert victim in message and "Traceback" not in message
    wait_until(lambda: not containers(sandbox))
    assert "file" in sandbox("diff").stdout
    sandbox("pull")
    assert sandbox.git("log", "-1", "--format=%s") == "Work\n"
    wait_until(lambda: not list(sandbox.state.glob("run/*")))


@pytest.mark.parametrize("victim", ["launcher", "keeper"])
def test_a_kill_at_any_stage_of_the_start_leaves_nothing(sandbox, victim):
    sandbox.init_repo()
    (sandbox.workspace / "package.json").write_text("{}")
    for delay in (0, 0.02, 0.08, 0.2):
        known = set(sandbox.state.glob("run/*/record.json"))
        process = sandbox.popen("run", "sleep", "600")
        while not (new := set(sandbox.state.glob("run/*/record.json")) - known):
            assert process.poll() is None, process.stderr.read()
        time.sleep(delay)
        pid = process.pid
        while victim == "keeper" and not (pid := json.loads(min(new).read_text())["pid"]):
            pass
        os.kill(pid, signal.SIGKILL)
        assert process.wait(TIMEOUT) == (125 if victim == "keeper" else -signal.SIGKILL)
    assert sandbox.sh("sleep 1; git log --format=%s") == "First commit\n"
    wait_until(lambda: not containers(sandbox) and not list(sandbox.state.glob("run/*")))
    assert sandbox.git("status", "--short", "--ignored") == "?? package.json\n"
    assert not (sandbox.workspace / "node_modules").exists()
