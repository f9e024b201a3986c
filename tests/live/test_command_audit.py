import json

from support import TIMEOUT

STATIC = "$(realpath $(command -v codex))"  # built against musl, with no loader


def execs(sandbox):
    records = map(json.loads, sandbox("log", "--json").stdout.splitlines())
    return [record for record in records if record["event"] == "exec"]


def test_every_exec_is_logged_with_argv_directory_and_pid(sandbox):
    assert sandbox.sh("/bin/echo off") == "off\n" and not execs(sandbox)
    sandbox.config(audit={"commands": True, "exclude": ["real*"]})
    by_descriptor = "import os; os.execve(os.open('/bin/echo', 0), ['e', 'by-fd'], {})"
    seen = sandbox.sh(
        f'env -i {STATIC} --version >&2; python3 -c "{by_descriptor}"; '
        "cd /tmp; echo $$; exec printf '%s\\n' 'two words' $'\\e[2J'"
    ).split("\n")
    records = execs(sandbox)
    names = [record["path"].rpartition("/")[2] for record in records]
    assert names == ["bash", "env", "codex", "python3", "echo", "printf"]
    assert records[4]["argv"] == ["e", "by-fd"]
    last = records[-1]
    assert (last["pid"], last["cwd"], last["argv"][2]) == (int(seen[1]), "/tmp", "two words")
    assert "\x1b" not in sandbox("log").stdout


def test_arguments_can_be_left_out_and_a_hidden_exec_refused(sandbox):
    hiding = (
        "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.execv('/bin/echo', ['echo', 'ran'])"
    )
    script = f'/bin/true hunter2; python3 -c "{hiding}" 2>/dev/null || echo refused'
    sandbox.config(audit={"commands": True, "args": "none"})
    assert sandbox.sh(script) == "ran\n"
    assert execs(sandbox)[-1]["unreadable"] and "hunter2" not in json.dumps(execs(sandbox))
    sandbox.config(audit={"commands": True, "fail_closed": True})
    sandbox.init_repo()
    assert sandbox.sh(f"{script}; git log --format=%s") == "refused\nFirst commit\n"


def test_fail_closed_stops_commands_when_the_log_cannot_be_written(sandbox):
    sandbox.config(audit={"commands": True, "fail_closed": True})
    script = "/bin/echo first; read; /bin/echo second || echo refused"
    process = sandbox.popen("run", "bash", "-c", script, stdin=-1)
    assert process.stdout.readline() == "first\n"
    [log] = sandbox.state.glob("workspaces/*/logs/*/0.jsonl")
    log.chmod(0o400)
    assert process.communicate("\n", timeout=TIMEOUT)[0] == "refused\n"
