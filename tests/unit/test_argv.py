import csv
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from machines import DOCKER, HOST, PODMAN

from sandbox.engine.argv import mount_option, render
from sandbox.plan.env import identity
from sandbox.spec import Mount, Plan

PLAN = Plan(
    name="box",
    labels={"k": "v"},
    image="img",
    runtime="runc",
    network="none",
    link="socket",
    user=(1234, 1235),
    groups=(),
    limits={"memory": "10g", "pids": "4096"},
    mounts=(Mount(Path("/w"), Path("/w"), True, ""), Mount(Path("/a,b"), Path("/c"), False, "")),
    guards=(),
    files=(),
    env={"SECRET": "hunter2"},
    about={},
)
HEAD = """run --rm --pull=never --name=box --label=k=v --runtime=runc --log-driver=none
    --cap-drop=all --security-opt=no-new-privileges --security-opt=label=disable --user=1234:1235"""
TAIL = """--memory=10g --pids-limit=4096 --shm-size=1g --network=none --hostname=sandbox
    --sysctl=net.ipv4.ip_unprivileged_port_start=0 --mount=type=bind,source=/w,target=/w
    --mount=type=bind,"source=/a,b",target=/c,readonly --workdir=/ --entrypoint=python3 img
    -I -S /.sandbox/guest"""


def test_rootless_podman():
    middle = "--http-proxy=false --userns=keep-id"
    assert render(PLAN, PODMAN, HOST) == f"/bin/podman {HEAD} {middle} {TAIL}".split()


def test_rootful_podman_asks_for_no_more_than_the_host_allows():
    host = HOST._replace(max_open_files=20, max_processes=30)
    middle = "--http-proxy=false --ulimit=nofile=20:20 --ulimit=nproc=30:30"
    engine = PODMAN._replace(rootless=False)
    assert render(PLAN, engine, host) == f"/bin/podman {HEAD} {middle} {TAIL}".split()


def test_docker():
    middle = """--userns=host --env=http_proxy= --env=HTTP_PROXY= --env=https_proxy=
        --env=HTTPS_PROXY= --env=ftp_proxy= --env=FTP_PROXY= --env=no_proxy= --env=NO_PROXY=
        --env=all_proxy= --env=ALL_PROXY="""
    assert render(PLAN, DOCKER, HOST) == f"/bin/docker {HEAD} {middle} {TAIL}".split()


def test_on_rootless_docker_the_user_is_root_inside():
    assert identity(HOST, DOCKER._replace(rootless=True)) == (0, 0)
    assert identity(HOST, DOCKER) == identity(HOST, PODMAN) == (1234, 1235)


@settings(derandomize=True, database=None)
@given(st.text("a,:=\"' é\\", min_size=1))
def test_no_path_can_add_a_mount_option(name):
    path = Path("/", name)
    [fields] = csv.reader([mount_option(Mount(path, path, False, ""))])
    assert fields == ["type=bind", f"source={path}", f"target={path}", "readonly"]
