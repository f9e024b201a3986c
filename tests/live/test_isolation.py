import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from engines import containers, engine, refusal, start


@pytest.mark.rootful
def test_only_the_workspace_is_there_and_its_files_are_the_users(sandbox):
    (sandbox.home / "secret").write_text("private")
    (sandbox.workspace.parent / "neighbour").write_text("private")
    (sandbox.workspace / "link").symlink_to(sandbox.home / "secret")
    seen = sandbox.sh(
        f"pwd; id -u; whoami; echo 42 > out; ls ..; test ! -e {sandbox.home}; test ! -e link"
    )
    assert seen.split() == [str(sandbox.workspace), str(os.getuid()), os.environ["USER"], "project"]
    made = (sandbox.workspace / "out").stat()
    assert (made.st_uid, made.st_gid) == (os.getuid(), os.getgid())


@pytest.mark.rootful
def test_no_privileges_and_the_limits_that_the_plan_promises(sandbox):
    sandbox.config(resources={"memory": "512m", "pids": 99})
    status, limits = sandbox.sh(
        "cat /proc/self/status; echo ===; cd /sys/fs/cgroup;"
        "cat pids.max memory.max pids/pids.max memory/memory.limit_in_bytes || true"
    ).split("===")
    fields = dict(line.split(":\t") for line in status.splitlines())
    assert {int(fields[key], 16) for key in ("CapEff", "CapPrm", "CapBnd")} == {0}
    assert fields["NoNewPrivs"] == "1"
    promised = json.loads(sandbox("plan", "--json").stdout)["limits"]
    assert (limits.split() == ["99", str(512 << 20)]) == ("cannot limit" not in promised)


@pytest.mark.rootful
def test_instructions_config_and_git_are_read_only_whatever_overlaps_them(sandbox):
    sandbox.init_repo()
    for name in ("AGENTS.md", ".sandbox.yaml"):
        (sandbox.workspace / name).write_text("# mine\n")
    sandbox.config(git="readonly", mounts=[f"{sandbox.workspace}:/alias:rw"])
    refused = sandbox.sh(
        """for top in . /alias; do
            touch $top/fine
            for path in AGENTS.md .sandbox.yaml .git/config .git/hooks/new; do
                (echo x >> $top/$path) 2>/dev/null || echo write
            done
            for path in AGENTS.md .git; do mv $top/$path $top/moved 2>/dev/null || echo move; done
        done""",
        *("--rw", ".git", "--rw", ".git/hooks"),
    )
    assert refused.split() == (["write"] * 4 + ["move"] * 2) * 2


def test_variables_reach_the_command_and_nothing_else(sandbox):
    sandbox.config(env={"A": "007"}, pass_env=["PASSED"])
    sandbox.env |= {"PASSED": "value-1", "SANDBOX_ENV_B": "value-2", "C": "value-3"}
    sandbox.env |= {"UNASKED": "value-4", "https_proxy": "http://me:value-5@127.0.0.1:1"}
    (sandbox.home / ".docker").mkdir()
    proxies = {"proxies": {"default": {"ftpProxy": "http://me:value-6@127.0.0.1:1"}}}
    (sandbox.home / ".docker/config.json").write_text(json.dumps(proxies))
    process = start(sandbox, "env; echo end; sleep 600", "--env", "C")
    inside = "".join(iter(process.stdout.readline, "end\n"))
    assert {"A=007", "PASSED=value-1", "B=value-2", "C=value-3"} <= set(inside.split())
    assert inside.count("value-") == 3
    [name] = containers(sandbox)
    inspected = engine(sandbox, "inspect", name)
    assert json.loads(inspected)[0]["HostConfig"]["LogConfig"]["Type"] == "none"
    shown = [sandbox("--env", "C", *args).stdout for args in (["plan"], ["config", "show"])]
    stored = [path.read_text("latin-1") for path in sandbox.state.rglob("*") if path.is_file()]
    assert not any("value-" in text for text in (inspected, *shown, *stored))


def test_extra_mounts_have_their_own_access_and_never_show_our_state(sandbox):
    for name in ("data", "out", "keys"):
        (sandbox.home / name).mkdir()
        (sandbox.home / name / "file").write_text(f"{name}\n")
    sandbox.config(mounts=["~/data:/data", "~:/host"], share={"ssh_dir": "~/keys"})
    seen = sandbox.sh(
        f"cat /data/file ~/.ssh/file; touch {sandbox.home}/out/new; touch /data/new || echo ro;"
        "ls /host/.local/state/sandbox",
        *("--rw", sandbox.home / "out"),
    )
    assert seen.split() == ["data", "keys", "ro"] and (sandbox.home / "out/new").exists()
    assert sandbox.sh("ls -d /data ~ || true", "--clean").split() == ["/var/sandbox/home"]


@pytest.mark.one_engine
def test_a_mount_cannot_be_chosen_or_widened_from_inside(sandbox):
    sandbox.sh(f"ln -s {sandbox.home} data")
    assert "is a link" in refusal(sandbox, "--ro", "data", "run", "true")
    assert "sandbox's own" in refusal(sandbox, "--rw", sandbox.home, "run", "true")
    sandbox.sh("echo 'mounts: [/etc:/host]' > .sandbox.yaml")
    assert "sandbox trust" in refusal(sandbox, "run", "true")


def test_tools_come_singly_with_the_python_that_they_need(sandbox):
    uv, scripts = sandbox.home / ".local/share/uv", sandbox.home / ".local/bin"
    # The layout of `uv tool install`, with a script standing in for a downloaded interpreter.
    files = {
        uv / "python/cpython-3.12.1/bin/python3.12": '#!/bin/sh\necho "managed python ran $1"',
        uv / "tools/count/bin/count": f"#!{uv}/tools/count/bin/python",
        uv / "tools/count/pyvenv.cfg": f"home = {uv}/python/cpython-3.12/bin",
        scripts / "plain": "#!/bin/sh\necho plain",
        scripts / "unasked": "#!/bin/sh",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
        path.chmod(0o755)
    (uv / "python/cpython-3.12").symlink_to("cpython-3.12.1")
    (uv / "tools/count/bin/python").symlink_to(uv / "python/cpython-3.12/bin/python3.12")
    (scripts / "count").symlink_to(uv / "tools/count/bin/count")
    sandbox.env["PATH"] = f"{scripts}:{sandbox.env['PATH']}"
    sandbox.config(tools=["count", "plain"])
    seen = sandbox.sh(f"count; plain; ! command -v unasked; test ! -e {scripts}")
    assert seen.splitlines() == ["managed python ran /.sandbox/tools/count", "plain"]


def test_the_ssh_agent_is_shared_only_when_asked_for(sandbox):
    address = str(sandbox.home / "agent")
    sandbox.env["SSH_AUTH_SOCK"] = address
    knock = "import os, socket; socket.socket(socket.AF_UNIX).connect(os.environ['SSH_AUTH_SOCK'])"
    with socket.create_server(address, family=socket.AF_UNIX):
        assert "KeyError" in sandbox("run", "python3", "-c", knock, check=False).stderr
        sandbox.config(share={"ssh_agent": True})
        if "CONTAINER_HOST" in sandbox.env:
            assert "VM" in refusal(sandbox, "run", "true")
        else:
            assert sandbox("run", "python3", "-c", knock).returncode == 0


@pytest.mark.one_engine
def test_a_program_in_the_workspace_is_never_run_on_the_host(sandbox):
    sandbox.init_repo()
    marker = sandbox.home / "ran"
    sandbox.sh(
        f"mkdir bin; for name in git {sandbox.engine}; do"
        f" printf '#!/bin/sh\\n: > {marker}\\n' > bin/$name; chmod +x bin/$name; done"
    )
    sandbox.git("commit", "--quiet", "--allow-empty", "--message=Moved")
    sandbox.env["PATH"] = f"{sandbox.workspace}/bin:bin:{sandbox.env['PATH']}"
    assert sandbox.sh("git log -1 --format=%s") == "Moved\n"
    (sandbox.workspace / ".sandbox.yaml").write_text("broken")
    sandbox("stop", "--all")
    assert "engine" in sandbox("doctor", check=False).stdout
    assert not marker.exists()


@pytest.mark.parametrize("name", ["a b.c:d,e\"f'g=é $x", "long" * 60])
def test_awkward_directory_names(sandbox, name):
    place = sandbox.workspace / name
    place.mkdir()
    sandbox.git("init", "--quiet", cwd=place)
    sandbox.env["XDG_STATE_HOME"] = str(sandbox.home / name)
    assert sandbox.sh("touch made; git rev-parse --show-toplevel", cwd=place) == f"{place}\n"
    assert (place / "made").exists()


@pytest.mark.one_engine
def test_each_workspace_has_a_lasting_home_of_its_own(sandbox):
    first, second = sandbox.workspace / "a_b", sandbox.workspace / "a/b"
    for place in (first, second):
        place.mkdir(parents=True)
    sandbox.sh("echo kept > ~/note; echo lost > /tmp/note", cwd=first)
    script = "echo ran; cat ~/note /tmp/note 2>/dev/null || true"
    assert sandbox.sh(script, "--dir", first).split() == ["ran", "kept"]
    assert sandbox.sh(script, cwd=second).split() == ["ran"]


@pytest.mark.one_engine
def test_artifacts_stay_out_of_git_status(sandbox):
    sandbox.init_repo()
    assert sandbox.sh("mkdir tmp; echo x > tmp/shot.png; git status --short") == ""
    assert (sandbox.workspace / "tmp/shot.png").exists() and sandbox.git("status", "--short") == ""


def test_mode_open_has_pinned_resolvers_and_mode_host_the_hosts_network(sandbox):
    if os.environ["TEST_ENGINE"] == "docker":  # rootless Podman would need /dev/net/tun
        sandbox.config(dns=["127.0.0.53", "127.0.0.54"])
        script = "grep nameserver /etc/resolv.conf; test ! -w /etc/resolv.conf"
        seen = sandbox.sh(script, "--network", "open")
        assert seen == "nameserver 127.0.0.53\nnameserver 127.0.0.54\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        knock = f"(: > /dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo open || echo shut"
        assert sandbox.sh(knock, "--network", "host") == "open\n"
        assert sandbox.sh(knock) == "shut\n"


def test_bad_set_ups_get_one_message_each(sandbox):
    assert "does not exist" in refusal(sandbox, "--ro", "/no/such", "run", "true")
    assert "no image named" in refusal(sandbox, "--image", "localhost/absent", "run", "true")
    assert "runtime absent" in refusal(sandbox, "--runtime", "absent", "run", "true")
    assert "home" in refusal(sandbox, "run", "true", cwd=sandbox.home)
    assert "Use one of" in refusal(sandbox, "--network", "wide", "run", "true")
    path = {"PATH": str(Path(sys.executable).parent)}
    assert "No container engine" in refusal(sandbox, "run", "true", env=path)
    dead = dict.fromkeys(("DOCKER_HOST", "CONTAINER_HOST"), f"unix://{sandbox.home}/absent")
    assert "No container engine works" in refusal(sandbox, "run", "true", env=dead)
    (sandbox.workspace / ".sandbox.yaml").write_text("agent: codex\nnetwrok: off\n")
    assert ".sandbox.yaml:2: unknown key" in refusal(sandbox, "run", "true")


@pytest.mark.one_engine
def test_plan_and_dry_run_agree_and_create_nothing(sandbox):
    sandbox.init_repo()
    plan = json.loads(sandbox("plan", "--json").stdout)
    assert all(m["reason"] and m["access"] in ("ro", "rw") for m in plan["mounts"])
    from_git = [m for m in plan["mounts"] if m["source"].startswith(f"{sandbox.workspace}/.git")]
    assert {m["access"] for m in from_git} == {"ro"}
    line = sandbox("--dry-run", "exec", "hello").stdout
    counted = subprocess.run(["sh", "-c", f"set -- {line}echo $#"], capture_output=True, text=True)
    assert int(counted.stdout) == len(plan["argv"])
    assert not sandbox.state.exists() and not containers(sandbox)
