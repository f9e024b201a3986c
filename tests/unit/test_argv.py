import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import DOCKER, HOST, LIMITS, PODMAN

from sandbox.engine import apple
from sandbox.engine.argv import mount_option, render
from sandbox.engine.image import DATA
from sandbox.errors import SandboxError
from sandbox.plan.env import identity
from sandbox.spec import INSIDE_FILES, Engine, File, Mount, Plan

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
STDIO = PLAN._replace(link="stdio", runtime=None)
APPLE = Engine("apple", "/bin/container", "1.2.2", True, True, LIMITS, ())

HEAD = "run --rm --name=box --label=k=v --user=1234:1235"
CONFINED = """--log-driver=none --init=false --no-healthcheck --ipc=private --cap-drop=all
    --security-opt=no-new-privileges --security-opt=label=disable"""
LOCAL = f"{HEAD} --pull=never --runtime=runc {CONFINED}"
IN_A_VM = f"{HEAD} --pull=never --interactive --tmpfs=/.sandbox/link:mode=1777 {CONFINED}"
PODMANS = "--http-proxy=false --privileged=false --pid=private --uts=private --image-volume=ignore"
NOT_THE_HOSTS = "--env-host=false --default-mounts-file=/dev/null"
KEEP_ID = "--userns=keep-id:uid=1234,gid=1235"
DOCKERS = """--userns=host --env=http_proxy= --env=HTTP_PROXY= --env=https_proxy=
    --env=HTTPS_PROXY= --env=ftp_proxy= --env=FTP_PROXY= --env=no_proxy= --env=NO_PROXY=
    --env=all_proxy= --env=ALL_PROXY="""
REST = """--memory=10g --pids-limit=4096 --network=none --hostname=sandbox
    --sysctl=net.ipv4.ip_unprivileged_port_start=0 --mount=type=bind,source=/w,target=/w
    --mount=type=bind,"source=/a,b",target=/c,readonly"""
TAIL = "--shm-size=1g --workdir=/ --entrypoint=python3 img -I -S /.sandbox/guest"
MODULE = f"--module={DATA}/containers.conf"
OLD, NEW = "bind-nonrecursive", "bind-recursive=disabled"


@pytest.mark.parametrize(
    ("plan", "engine", "expected"),
    [
        (PLAN, PODMAN, f"{MODULE} {LOCAL} {PODMANS} {NOT_THE_HOSTS} {KEEP_ID} {REST},{OLD}"),
        (
            PLAN,
            PODMAN._replace(rootless=False, version="4.3.1"),
            f"""{LOCAL} {PODMANS} {NOT_THE_HOSTS} --userns=host
            --ulimit=nofile=20:20 --ulimit=nproc=30:30 {REST},{OLD}""",
        ),
        (STDIO, PODMAN._replace(remote=True), f"{IN_A_VM} {PODMANS} {KEEP_ID} {REST},{OLD}"),
        (
            STDIO,
            PODMAN._replace(remote=True, rootless=False),
            f"{IN_A_VM} {PODMANS} --userns=host {REST},{OLD}",
        ),
        (PLAN, DOCKER, f"{LOCAL} {DOCKERS} {REST},{NEW}"),
        (PLAN, DOCKER._replace(client="24.0.9"), f"{LOCAL} {DOCKERS} {REST},{OLD}"),
        (PLAN, DOCKER._replace(version="24.0.9"), f"{LOCAL} {DOCKERS} {REST},{NEW}"),
        (STDIO, DOCKER._replace(remote=True), f"{IN_A_VM} {DOCKERS} {REST},{NEW}"),
    ],
    ids=[
        *("podman", "rootful-4.3", "machine", "rootful-machine"),
        *("docker", "old-client", "old-daemon", "desktop"),
    ],
)
def test_the_whole_command(plan, engine, expected):
    """None relabels a file, and none for a VM mounts a socket."""
    host = HOST._replace(max_open_files=20, max_processes=30)
    assert render(plan, engine, host) == f"{engine.program} {expected} {TAIL}".split()


def test_no_process_limit_means_none():
    plan = PLAN._replace(limits={})
    assert "--pids-limit=-1" in render(plan, PODMAN, HOST)
    assert "--pids-limit=-1" not in render(plan, PODMAN._replace(limits=()), HOST)


def test_on_rootless_docker_the_user_is_root_inside():
    assert identity(HOST, DOCKER._replace(rootless=True)) == (0, 0)
    assert identity(HOST, DOCKER) == identity(HOST, PODMAN) == (1234, 1235)


@settings(derandomize=True, database=None)
@given(st.text("a,:=\"' é\\", min_size=1))
def test_no_path_can_add_a_mount_option(name):
    path = Path("/", name)
    [fields] = csv.reader([mount_option(Mount(path, path, False, ""), PODMAN)])
    assert fields == ["type=bind", f"source={path}", f"target={path}", "readonly", OLD]


@pytest.fixture
def on_apple(monkeypatch):
    monkeypatch.setattr(apple, "capacity", lambda: (12 << 30, 7))
    return lambda **changes: render(STDIO._replace(**changes), APPLE, HOST)


def test_apple(on_apple):
    middle = """--progress=none --scheme=https --interactive
        --mount=type=tmpfs,target=/.sandbox/link,mode=1777 --cap-drop=ALL
        --memory=10240M --cpus=7 --ulimit=nproc=4096 --network=none --no-dns
        --kernel-arg=sysctl.net.ipv4.ip_unprivileged_port_start=0
        --volume=/w:/w --volume=/a,b:/c:ro"""
    assert on_apple() == f"/bin/container {HEAD} {middle} {TAIL}".split()
    assert set(on_apple()) - set(on_apple(network="engine")) == {"--network=none", "--no-dns"}


@pytest.mark.parametrize(
    ("limits", "memory", "cpus"),
    [({}, 12288, 7), ({"memory": "64g", "cpus": "64"}, 12288, 7), ({"cpus": "2.0"}, 12288, 2)],
)
def test_an_apple_vm_fits_the_mac(on_apple, limits, memory, cpus):
    assert {f"--memory={memory}M", f"--cpus={cpus}"} <= set(on_apple(limits=limits))


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"network": "host"}, "host's network"),
        ({"link": "socket"}, "stdio link"),
        ({"limits": {"cpus": "1.5"}}, "1.5 CPUs"),
        ({"mounts": (Mount(Path("/a:b"), Path("/c,d"), False, ""),)}, "colon"),
        ({"mounts": (Mount(Path("/a:b=c"), Path("/d"), False, ""),)}, "colon"),
        ({"mounts": (Mount(Path(__file__), Path("/c:d"), False, ""),)}, "colon"),
    ],
)
def test_what_apple_cannot_do_is_an_error(on_apple, changes, complaint):
    with pytest.raises(SandboxError, match=complaint):
        on_apple(**changes)


def test_apple_mounts_a_directory_with_a_colon(on_apple):
    argv = on_apple(mounts=(Mount(Path("/a:b"), Path("/c"), False, ""),))
    assert "--mount=type=bind,source=/a:b,target=/c,readonly" in argv


def test_apple_never_gets_both_a_file_and_its_directory(on_apple):
    file = Path(__file__)
    directory = Mount(file.parent, Path("/w"), True, "")
    argv = on_apple(mounts=(directory, Mount(file, Path("/w", file.name), False, "")))
    assert [word for word in argv if file.name in word] == [f"--read-only-path=/w/{file.name}"]
    for elsewhere in ("/w/other", "/other"):
        with pytest.raises(SandboxError, match="and its directory"):
            on_apple(mounts=(directory, Mount(file, Path(elsewhere), False, "")))


def test_a_dry_run_on_apple_knows_the_files_that_are_not_written_yet(on_apple):
    mounts = (
        Mount(Path("/files"), INSIDE_FILES, False, ""),
        Mount(Path("/files/passwd"), Path("/etc/passwd"), False, ""),
    )
    with pytest.raises(SandboxError, match="and its directory"):
        on_apple(mounts=mounts, files=(File("passwd", "", ""),))
