import pytest
from machines import DOCKER, HOST, PODMAN

from sandbox.config.schema import Config, Network
from sandbox.errors import SandboxError
from sandbox.plan.dns import resolv_conf
from sandbox.plan.runtime import select

HYBRID, WSL = HOST._replace(hybrid_cgroups=True), HOST._replace(wsl=True)


@pytest.mark.parametrize(
    ("host", "engine", "setting", "chosen"),
    [
        (HOST, PODMAN, "auto", "crun"),
        (WSL, PODMAN, "auto", "runc"),
        (HYBRID, PODMAN, "auto", "runc"),
        (HOST, DOCKER, "auto", None),
        (HYBRID, PODMAN._replace(remote=True), "auto", None),
        (HYBRID, PODMAN, "crun", "crun"),
    ],
)
def test_runtime(host, engine, setting, chosen):
    assert select(host, engine, Config(runtime=setting)) == chosen


@pytest.mark.parametrize(
    ("host", "engine", "setting", "complaint"),
    [
        (HOST, DOCKER, "crun", "not available"),
        (HOST, PODMAN._replace(remote=True), "runc", "does not let us choose"),
        (HYBRID, PODMAN._replace(runtimes=("crun",)), "auto", "runc is missing"),
    ],
)
def test_a_runtime_that_cannot_be_had_is_an_error(host, engine, setting, complaint):
    with pytest.raises(SandboxError, match=complaint):
        select(host, engine, Config(runtime=setting))


@pytest.mark.parametrize(
    ("mode", "dns", "servers"),
    [
        ("open", Config().dns, ["45.90.28.212", "45.90.30.212", "1.1.1.1", "8.8.8.8"]),
        ("open", ("host",), None),
        ("host", Config().dns, None),
        *((mode, Config().dns, ["127.0.0.1"]) for mode in ("practical", "strict", "off")),
    ],
)
def test_resolv_conf(mode, dns, servers):
    text = resolv_conf(Config(network=Network(mode), dns=dns))
    lines = text and [line.split() for line in text.splitlines()]
    assert (lines and [words[1] for words in lines if words[0] == "nameserver"]) == servers
