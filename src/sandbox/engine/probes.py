"""Asking an engine what it is and what it can do."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from sandbox.engine.calls import invoke
from sandbox.errors import SandboxError
from sandbox.spec import Engine, Host
from sandbox.text import printable

LIMITS = ("memory", "cpus", "pids")


def probe(kind: str, program: str, host: Host) -> Engine:
    try:
        if kind == "apple":
            ask(program, "system", "status", fix="Run `container system start`.")
            return read_apple(program, ask(program, "--version"))
        info = json.loads(ask(program, "info", "--format={{json .}}"))
        if "host" in info:  # `docker` too may be a script that runs Podman
            return read_podman(program, info)
        check_docker(info)
        address = ask(program, "context", "inspect", "--format={{.Endpoints.docker.Host}}")
        return read_docker(program, info, address.strip(), host)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SandboxError("its answer is not readable", repair(program)) from None


def ask(program: str, *question: str, fix: str = "") -> str:
    answer = invoke(program, *question, timeout=60)
    if answer.returncode:
        lines = (answer.stderr.strip() or answer.stdout.strip() or "it failed").splitlines()
        raise SandboxError(printable(lines[-1]), fix or repair(program))
    return answer.stdout


def repair(program: str) -> str:
    return f"Start the engine, or repair it until `{os.path.basename(program)} info` succeeds."


def read_podman(program: str, info: Mapping[str, Any]) -> Engine:
    facts = info["host"]
    rootless, cgroups = facts["security"]["rootless"], facts.get("cgroupVersion", "v2")
    controllers = facts.get("cgroupControllers") or ()
    if rootless and cgroups == "v1":  # Podman warns, drops every limit and runs
        controllers = ()
    return Engine(
        kind="podman",
        program=program,
        version=info["version"]["Version"],
        rootless=rootless,
        remote=facts["serviceIsRemote"],
        limits=tuple(name for name in LIMITS if name.replace("cpus", "cpu") in controllers),
        runtimes=(os.path.basename(facts["ociRuntime"]["name"]),),
        storage=info["store"]["graphDriverName"],
        cgroups=cgroups,
        socket=(facts.get("remoteSocket") or {}).get("path", "").removeprefix("unix://"),
        image_index=""
        if facts["serviceIsRemote"]
        else "{graphRoot}/{graphDriverName}-images/images.json".format_map(info["store"]),
    )


def check_docker(info: Mapping[str, Any]) -> None:
    if errors := info.get("ServerErrors"):  # older clients still exit with status 0
        raise SandboxError(printable(errors[-1]), repair("docker"))
    if info["ServerVersion"][:2] in ("3.", "4.", "5.", "6."):
        raise SandboxError(
            "its socket leads to Podman, whose options Docker's client does not have",
            "Install Podman's own client, and set `engine: podman`.",
        )


def read_docker(program: str, info: Mapping[str, Any], address: str, host: Host) -> Engine:
    supported = (info["MemoryLimit"], info["CpuCfsQuota"], info["PidsLimit"])
    return Engine(
        kind="docker",
        program=program,
        version=info["ServerVersion"],
        rootless="name=rootless" in (info["SecurityOptions"] or ()),
        remote=host.system != "linux"
        or not address.startswith("unix://")
        or "Desktop" in info["OperatingSystem"]  # Docker's and Rancher's share WSL's kernel
        or info["KernelVersion"] != os.uname().release,
        limits=tuple(
            name
            for name, held in zip(LIMITS, supported, strict=True)
            if held and info["CgroupDriver"] != "none"
        ),
        runtimes=tuple(dict.fromkeys((info["DefaultRuntime"], *info["Runtimes"]))),
        storage=info["Driver"],
        cgroups=f"v{info.get('CgroupVersion', 1)}",
        socket=address.removeprefix("unix://") if address.startswith("unix://") else "",
        client=info["ClientInfo"].get("Version", ""),
    )


def read_apple(program: str, version: str) -> Engine:
    return Engine(
        kind="apple",
        program=program,
        version=re.findall(r"version ([0-9.]+)", version)[0],
        rootless=True,
        remote=True,
        limits=LIMITS,
        runtimes=(),
        cgroups="v2",
    )
