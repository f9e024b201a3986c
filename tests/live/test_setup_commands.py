import json
import subprocess

import pytest
from engines import containers, refusal
from support import wait_until


def findings(sandbox, *options, status):
    result = sandbox(*options, "doctor", "--json", check=False, cwd=sandbox.home)
    found = json.loads(result.stdout)
    assert result.returncode == status, found
    assert all(finding["fix"] for finding in found if finding["status"] != "ok")
    return {finding["check"]: finding["status"] for finding in found}


@pytest.mark.rootful
def test_doctor_passes_a_working_set_up_and_leaves_nothing(sandbox, model):
    found = findings(sandbox, status=0)
    for check in ("config", "engine", "runtime", "storage", "image", "credentials", "link"):
        assert found[check] == "ok"
    assert not list(sandbox.state.glob("workspaces/*"))
    wait_until(lambda: not containers(sandbox))


def test_doctor_names_each_fault(sandbox):
    found = findings(sandbox, "--image", "localhost/absent", status=1)
    assert (found["image"], found["credentials"]) == ("fail", "fail")
    sandbox.config(agnet="claude")
    found = findings(sandbox, status=1)
    assert (found["config"], found["link"]) == ("fail", "ok")


@pytest.mark.parametrize("args", [[], ["--global"]])
def test_init_writes_a_usable_file_and_never_overwrites_one(sandbox, args):
    sandbox("init", *args)
    path = sandbox("config", "path", *([] if args else ["--workspace"])).stdout.strip()
    assert sandbox.sh("echo ran") == "ran\n"
    with open(path, "w") as file:
        file.write("network: {mode: strict}\n")
    assert "exists" in refusal(sandbox, "init", *args)
    shown = json.loads(sandbox("--read-only", "config", "show", "--json").stdout)
    assert shown["network.mode"] == {"value": "strict", "origin": f"{path}:1"}
    assert shown["workspace.read_only"] == {"value": True, "origin": "--read-only"}
    assert shown["git"] == {"value": "private", "origin": "default"}


@pytest.mark.one_engine
def test_completion(sandbox):
    script = """eval "$(sandbox completion bash)"
        COMP_WORDS=(sandbox "$@"); COMP_CWORD=$#
        _sandbox_completion sandbox; echo ${COMPREPLY[*]}"""
    for words, offered in (("und", "undo"), ("cron hi", "history"), ("--network st", "strict")):
        command = ["bash", "-c", script, "-", *words.split()]
        done = subprocess.run(command, env=sandbox.env, capture_output=True, text=True)
        assert done.stdout.split() == [offered]
    assert "compdef" in sandbox("completion", "zsh").stdout
    assert "complete --no-files" in sandbox("completion", "fish").stdout


@pytest.mark.one_engine
def test_output_that_cannot_be_written_is_an_error_and_closed_streams_are_none(sandbox):
    def shell(script):
        place = {"cwd": sandbox.workspace, "env": sandbox.env}
        return subprocess.run(["bash", "-c", script], capture_output=True, text=True, **place)

    done = shell("sandbox run touch a <&- >&- 2>&- && sandbox diff >&- && sandbox ls --json >&-")
    assert (done.returncode, done.stderr) == (0, "")
    full = shell("sandbox ls --json > /dev/full")
    assert full.returncode == 125 and "No space" in full.stderr
    stopped = shell('sandbox up; mkdir d; cd d; rmdir "$PWD"; sandbox stop --all')
    assert "stopped 1 sandbox" in stopped.stderr
