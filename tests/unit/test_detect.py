"""Detection and calls, against programs that replay what real engines answered.

The files in engine_answers are captured. Other set-ups are those with the fields changed that the
engine's documentation names; Apple's answers follow its documentation and source.
"""

import json
import os
import shlex
from pathlib import Path

import pytest
from machines import HOST, LIMITS

from sandbox.config.schema import Config
from sandbox.engine import calls
from sandbox.engine.detect import detect, forget
from sandbox.errors import SandboxError
from sandbox.launch.doctor import limits_finding
from sandbox.plan.runtime import select
from sandbox.spec import Dirs


def captured(name):
    return json.loads((Path(__file__).parent / "engine_answers" / f"{name}.json").read_text())


class Machine:
    def __init__(self, root):
        self.root = root
        self.host = HOST._replace(home=root, dirs=Dirs(*[root] * 3), environ={"PATH": str(root)})

    def install(self, name, answers):
        """`answers` are by the start of the arguments. Anything else fails."""
        cases = "".join(
            f"'{start}'*) printf %s {shlex.quote(text)};;\n" for start, text in answers.items()
        )
        (self.root / name).write_text(
            f'#!/bin/sh\necho "$*" >> {self.root}/asked\n'
            f'case "$*" in\n{cases}*) echo "{name} is down" >&2; exit 1;;\nesac\n'
        )
        (self.root / name).chmod(0o755)

    def podman(self, name="podman-5.8", program="podman", **changes):
        info = captured(name)
        info["host"] |= changes
        self.install(program, {"info": json.dumps(info)})

    def docker(self, address="unix:///run/d.sock", **changes):
        info = captured("docker-20.10") | {"KernelVersion": os.uname().release} | changes
        self.install("docker", {"info": json.dumps(info), "context inspect": f"{address}\n"})

    def apple(self, answers):
        self.host = self.host._replace(system="darwin")
        version = "container CLI version 1.2.2 (build: release, commit: 0123456)"
        self.install("container", {"--version": version, **answers})

    def detect(self, **settings):
        return detect(self.host, Config(**settings))

    def asked(self):
        return (self.root / "asked").read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("name", "rootless", "remote", "limits"),
    [
        ("podman-4.3", True, False, ()),
        ("podman-4.3-rootful", False, False, LIMITS),
        ("podman-4.3-remote", True, True, ()),
        ("podman-5.8", True, False, ()),
    ],
)
def test_podman(machine, name, rootless, remote, limits):
    machine.podman(name)
    engine = machine.detect()
    assert (engine.rootless, engine.remote, engine.limits) == (rootless, remote, limits)
    assert engine.image_index == ("" if remote else "/srv/store/overlay-images/images.json")


def test_only_delegated_controllers_count(machine):
    machine.podman(cgroupVersion="v2", cgroupControllers=["memory", "pids"])
    assert machine.detect().limits == ("memory", "pids")


def test_on_wsl_without_controllers_runc_runs_and_doctor_explains(machine):
    machine.podman("podman-4.3")
    machine.install("runc", {})
    engine = machine.detect()
    assert select(machine.host._replace(wsl=True), engine, Config()) == "runc"
    finding = limits_finding(engine, Config())
    assert finding.status == "warn" and ".wslconfig" in finding.fix


def test_a_docker_that_is_podman_is_treated_as_podman(machine):
    machine.podman(program="docker")
    assert machine.detect(engine="docker").kind == "podman"


def test_docker_has_the_socket_of_its_context(machine):
    machine.docker("unix:///run/user/1234/docker.sock")
    engine = machine.detect()
    assert (engine.kind, engine.rootless, engine.remote) == ("docker", False, False)
    assert (engine.socket, engine.limits) == ("/run/user/1234/docker.sock", LIMITS)


def test_dockers_client_has_a_version_of_its_own(machine):
    machine.docker()
    engine = machine.detect()
    assert (engine.client, engine.version[:5]) == ("28.2.2", "20.10")


def test_rootless_docker_without_systemd_holds_no_limit(machine):
    machine.docker(SecurityOptions=["name=rootless"], CgroupDriver="none")
    engine = machine.detect()
    assert (engine.rootless, engine.limits) == (True, ())


@pytest.mark.parametrize(
    ("system", "changes"),
    [
        ("darwin", {}),
        ("linux", {"OperatingSystem": "Docker Desktop"}),
        ("linux", {"OperatingSystem": "Rancher Desktop WSL Distribution"}),
        ("linux", {"KernelVersion": "6.8.0-lima"}),
        ("linux", {"address": "ssh://builder"}),
    ],
)
def test_docker_in_a_vm_is_remote(machine, system, changes):
    machine.host = machine.host._replace(system=system)
    machine.docker(**changes)
    assert machine.detect().remote


def test_a_stronger_default_runtime_is_kept(machine):
    machine.docker(DefaultRuntime="runsc", Runtimes={"crun": {}, "runc": {}, "runsc": {}})
    assert select(machine.host, machine.detect(), Config()) is None


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"ServerVersion": "19.03.15"}, "docker: version 19.03.15 is too old"),
        ({"ServerVersion": "5.8.2"}, "leads to Podman"),
        ({"ServerErrors": ["Cannot connect\x1b[2J"]}, "docker: Cannot connect[^\x1b]*$"),
        ({"Runtimes": None}, "not readable"),
    ],
)
def test_an_engine_that_will_not_do_is_refused(machine, changes, complaint):
    machine.docker(**changes)
    with pytest.raises(SandboxError, match=complaint):
        machine.detect()


def test_a_broken_engine_gives_way_unless_it_was_asked_for(machine):
    machine.install("podman", {})
    machine.docker()
    assert machine.detect().kind == "docker"
    with pytest.raises(SandboxError, match="podman is down"):
        machine.detect(engine="podman")


@pytest.mark.parametrize(
    "file", [".docker/config.json", ".config/containers/podman-connections.json", "d.sock", None]
)
def test_the_answer_is_kept_until_something_changes(machine, file):
    machine.docker(f"unix://{machine.root}/d.sock")
    assert machine.detect() == machine.detect()
    once = machine.asked()
    assert len(once) == 2
    if file:
        (machine.root / file).parent.mkdir(parents=True, exist_ok=True)
        (machine.root / file).touch()
    else:
        forget(machine.host)
    machine.detect()
    assert machine.asked() == once * 2


def test_apple_is_looked_for_only_on_a_mac(machine):
    machine.apple({"system status": ""})
    engine = machine.detect()
    assert (engine.kind, engine.version, engine.remote) == ("apple", "1.2.2", True)
    assert select(machine.host, engine, Config()) is None
    machine.host = machine.host._replace(system="linux")
    with pytest.raises(SandboxError, match="found no podman or docker on PATH"):
        machine.detect()
    with pytest.raises(SandboxError, match="only on macOS"):
        machine.detect(engine="apple")


def test_apple_must_have_been_started(machine):
    machine.apple({})
    with pytest.raises(SandboxError) as caught:
        machine.detect()
    assert "container system start" in caught.value.fix


def test_apple_calls(machine):
    image = {"descriptor": {"digest": "sha256:ab"}}
    ours = {"configuration": {"id": "box", "labels": {"a": "1", "b": "2"}, "image": image}}
    other = {"configuration": {"id": "buildkit", "labels": {"a": "2"}}}
    machine.apple(
        {
            "system status": "",
            "list --all --format=json": json.dumps([ours, other]),
            "inspect box": json.dumps([ours]),
            "image inspect -- img": json.dumps([{"configuration": image}]),
        }
    )
    engine = machine.detect()
    assert calls.labelled(engine, {"a": "1"}) == ["box"]
    assert calls.image_of(engine, "box") == calls.image_id(engine, "img") == "sha256:ab"
    assert calls.image_of(engine, "gone") == calls.image_id(engine, "gone") == ""
    calls.remove(engine, "box")
    assert machine.asked()[-2:] == ["kill box", "rm --force box"]
