"""A command behaves as it would without us, in a fresh sandbox and in one that it joins."""

import os
import random
import signal
import subprocess
import termios

import pexpect
import pytest
from engines import containers, start
from support import TIMEOUT, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(params=["fresh", "joined"])
def sandbox(sandbox, request):
    if request.param == "joined":
        sandbox("up")
    return sandbox


@pytest.mark.rootful
def test_binary_pipes_and_exit_status(sandbox):
    data = random.Random(0).randbytes(8 << 20)
    script = "cat /dev/stdin; echo oops > /dev/stderr; exit 7"
    result = sandbox("run", "sh", "-c", script, input=data, text=False, check=False)
    assert (result.returncode, result.stderr, result.stdout == data) == (7, b"oops\n", True)
    for argv, status in ((["absent"], 127), (["/etc"], 126), (["sh", "-c", "kill $$"], 143)):
        assert sandbox("run", *argv, check=False).returncode == status


def test_output_keeps_its_order_and_is_never_lost_quietly(sandbox):
    script = "for n in 1 2 3; do echo out$n; echo err$n >&2; done"
    merged = sandbox.popen("run", "sh", "-c", script, stderr=subprocess.STDOUT).stdout.read()
    assert merged.split() == ["out1", "err1", "out2", "err2", "out3", "err3"]
    with open("/dev/full", "w") as full:
        process = sandbox.popen("run", "echo", "lost", stdout=full)
    assert process.wait(TIMEOUT) == 125 and "No space" in process.stderr.read()


def test_a_reader_that_leaves_ends_the_writer_and_unread_input_is_no_obstacle(sandbox):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        process = sandbox.popen("run", "yes", stdin=endless.stdout)
        assert process.stdout.readline() == "y\n"
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (128 + signal.SIGPIPE, "")
        endless.kill()


def test_terminal_size_keys_and_colours(sandbox):
    shell = sandbox.spawn("shell", "--norc", dimensions=(50, 132))
    shell.expect(r"\$ ")
    shell.sendline("stty size; tput colors")
    shell.expect(r"50 132\s+256")
    shell.setwinsize(30, 100)
    shell.sendline("until [ \"$(stty size)\" = '30 100' ]; do sleep .05; done; echo re$((1))sized")
    shell.expect("re1sized")
    shell.sendline("stty raw; echo r$((2))w; head -c2 | od -An -tx1; stty sane")
    shell.expect("r2w")
    shell.send("\x10\x11")  # the engines' own detach sequence
    shell.expect("10 11")
    shell.sendline("sh -c 'echo s$((3))p; exec sleep 600'")
    shell.expect("s3p")
    shell.sendintr()
    shell.sendline("exit $?")
    shell.expect(pexpect.EOF)
    assert termios.tcgetattr(shell.child_fd)[3] & termios.ICANON
    assert shell.wait() == 130


def test_job_control_and_pipelines(sandbox):
    (sandbox.workspace / "ask").write_text(
        "echo asking; read word; echo got-$word; ls -l /proc/$$/fd"
    )
    place = {"cwd": sandbox.workspace, "env": sandbox.env | {"PS1": "host> "}}
    with pexpect.spawn("bash --norc", encoding="utf-8", timeout=TIMEOUT, **place) as shell:
        shell.sendline("sandbox run sh ask")
        shell.expect("asking")
        shell.sendcontrol("z")
        shell.expect("Stopped.*host> ")
        shell.sendline("fg")
        wait_until(lambda: not shell.getecho() and "sandbox" in foreground(shell))
        shell.send("on\r")
        shell.expect("got-on.*1 -> /dev/pts.*host> ")
        shell.sendline("sandbox run sh ask | cat")
        shell.expect("asking")
        shell.sendline("again")
        shell.expect("got-again.*0 -> .?pipe.*host> ")
        pager = "read; stty -F /dev/tty -icanon; echo pag$((1))ng; sleep 1; head -c3 /dev/tty"
        shell.sendline(f"sandbox run sh -c 'echo; sleep 2' | ({pager}; echo ' seen')")
        shell.expect("pag1ng")
        shell.send("key")
        shell.expect("keykey seen.*host> ")
        loop = "for n in 1 2; do sandbox run sh ask; done; echo went on"
        shell.sendline(f"bash -c '{loop}'; echo status $?")
        shell.expect("asking")
        shell.sendintr()
        shell.expect("host> ")
        assert "asking" not in shell.before and "went on" not in shell.before


def foreground(shell):
    with open(f"/proc/{os.tcgetpgrp(shell.child_fd)}/cmdline") as file:
        return file.read()


@pytest.mark.one_engine
def test_ctrl_c_leaves_the_gateway_running(sandbox, model):
    script = 'trap "curl -s -o /dev/null -w %{http_code} $0; exit" INT; echo set; '
    script += "while :; do sleep .05; done"  # a long sleep that starts just after the key misses it
    port = model.url.rpartition(":")[2]
    terminal = sandbox.spawn("--host-port", port, "run", "bash", "-c", script, model.url)
    terminal.expect("set\r")
    terminal.sendintr()
    terminal.expect("404")
    assert [request["path"] for request in model.requests()] == ["/"]


def test_signals_reach_the_command_which_may_survive_them(sandbox):
    script = "trap 'echo caught' INT; trap 'exit 9' TERM; echo set; while :; do sleep .05; done"
    process = start(sandbox, script)
    assert process.stdout.readline() == "set\n"
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "caught\n"
    process.terminate()
    assert process.wait(TIMEOUT) == 9


@pytest.mark.rootful
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_launcher(sandbox, number):
    before = containers(sandbox)
    daemon = f"sleep {random.randrange(10**8, 10**9)}"
    process = start(sandbox, f"(setsid nohup {daemon} &); sleep 600")

    def alive():
        return subprocess.run(["pgrep", "-fx", daemon], capture_output=True).stdout

    wait_until(alive)
    process.send_signal(number)
    assert process.wait(TIMEOUT) in (-number, 128 + number)
    wait_until(lambda: not alive() and containers(sandbox) == before)
