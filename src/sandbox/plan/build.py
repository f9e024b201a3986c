"""Facts and config to a plan: each feature gives a part, and the parts are joined here."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from sandbox.config.schema import Config
from sandbox.engine.detect import takes_modules
from sandbox.engine.labels import labels
from sandbox.guest.wire import LINK_DIR
from sandbox.plan import agent, dns, env, git, guards, mounts, network, runtime
from sandbox.plan.facts import Facts
from sandbox.sources import within
from sandbox.spec import INSIDE, INSIDE_FILES, INSIDE_HOME, File, Mount, Part, Plan, Run
from sandbox.text import printable

T = TypeVar("T")

HIDDEN = File(
    "hidden",
    "# Hidden by sandbox (workspace.hide): the real file may hold secrets and stays on the host.\n",
    "stands in for hidden files",
)
NETWORKS: dict[str, Literal["engine", "host"]] = {"open": "engine", "host": "host"}


def files_dir(run: Run) -> Path:
    return run.dir / "files"


def file_path(run: Run, file: File) -> Path:
    """Those that are mounted singly lie apart: Apple's engine cannot mount both a file and its
    directory."""
    return (run.dir / "placed" if file.target or file is HIDDEN else files_dir(run)) / file.name


def link_dir(run: Run) -> Path:
    return run.dir / "link"


def empty_dir(run: Run) -> Path:
    return run.dir / "empty"


def make_plan(facts: Facts, config: Config) -> Plan:
    host, engine, run = facts.host, facts.engine, facts.run
    automatic: Literal["socket", "stdio"] = "stdio" if engine.remote else "socket"
    link = automatic if config.link == "auto" else config.link
    limits, about_limits = plan_limits(facts, config)
    parts = [
        base(facts, config, link),
        env.part(host, engine),
        dns.part(config),
        git.part(facts, config),
        guards.part(facts, config),
        network.part(facts, config),
    ]
    text = instructions(facts, config, parts)
    parts.append(agent.part(facts, config, text))
    audit = {"fail_closed": config.audit.fail_closed} if config.audit.commands else None
    all_guards = tuple(guard for part in parts for guard in part.guards)
    root = facts.workspace.root
    in_tree = [
        str(g.path) for g in all_guards if within(g.path, root) and not facts.workspace.isolated
    ]
    files = (
        *(file for part in parts for file in part.files),
        HIDDEN,
        File("instructions.md", text, "the agent's instructions"),
    )
    ours = [mount for part in parts for mount in part.mounts]
    ours += [Mount(file_path(run, f), f.target, False, f.reason) for f in files if f.target]
    table = mounts.arrange(
        ours, facts.extras.mounts, all_guards, file_path(run, HIDDEN), empty_dir(run)
    )
    adds_mounts = engine.kind == "podman" and not takes_modules(engine)
    setup: dict[str, object] = {"link": link, "audit": audit, "root": str(root), "guards": in_tree}
    setup["targets"] = [LINK_DIR, *(str(mount.target) for mount in table)] if adds_mounts else None
    setup |= merged(part.setup for part in parts)
    return Plan(
        name=f"sandbox-{facts.workspace.store.name}-{run.id}",
        labels=labels(host.dirs, facts.workspace),
        image=facts.image,
        runtime=runtime.select(host, engine, config),
        network=NETWORKS.get(config.network.mode, "none"),
        link=link,
        user=env.identity(host, engine),
        groups=facts.extras.groups,
        limits=limits,
        mounts=table,
        guards=all_guards,
        files=(*files, File("setup.json", json.dumps(setup), "the guest's settings")),
        env=merged(part.env for part in parts) | env.chosen(host, config),
        about=merged(part.about for part in parts) | {"limits": about_limits},
    )


def merged(mappings: Iterable[Mapping[str, T]]) -> dict[str, T]:
    return {key: value for mapping in mappings for key, value in mapping.items()}


def base(facts: Facts, config: Config, link: str) -> Part:
    workspace, run, state = facts.workspace, facts.run, facts.host.dirs.state
    what = f"the isolated checkout {workspace.isolated}" if workspace.isolated else "the workspace"
    wanted = [
        Mount(workspace.tree, workspace.root, not config.workspace.read_only, what),
        Mount(workspace.home, INSIDE_HOME, True, "this workspace's own home, kept between runs"),
        Mount(facts.guest, INSIDE / "guest", False, "the guest, which starts commands"),
        Mount(files_dir(run), INSIDE_FILES, False, "files generated for this run"),
        *facts.extras.tools,
    ]
    if link == "socket":
        wanted.append(Mount(link_dir(run), Path(LINK_DIR), False, "the link to the gateway"))
    # Our state holds logins and other sandboxes' sockets, which even a read-only mount would open.
    wanted += [
        Mount(empty_dir(run), mount.target / state.relative_to(mount.source), False, "our state")
        for mount in facts.extras.mounts
        if mount.source in state.parents
    ]
    return Part(mounts=tuple(wanted), env=facts.extras.env)


def plan_limits(facts: Facts, config: Config) -> tuple[dict[str, str], str]:
    """The limits that the engine can hold, and a line that also names those it cannot."""
    wanted = {name: str(value) for name, value in config.resources._asdict().items() if value}
    held = {name: value for name, value in wanted.items() if name in facts.engine.limits}
    words = [f"{name} {value}" for name, value in held.items()]
    if lost := [name for name in wanted if name not in held]:
        words.append(f"this engine cannot limit {' or '.join(lost)} here (see `sandbox doctor`)")
    return held, ", ".join(words) or "none"


def instructions(facts: Facts, config: Config, parts: Sequence[Part]) -> str:
    lines = [f"The workspace is `{printable(facts.workspace.root)}`."]
    if config.workspace.read_only:
        lines.append("It is read-only (`workspace.read_only`), so put what you make in `/tmp`.")
    lines += [line.removeprefix("- ") for part in parts for line in part.instructions]
    lines += [
        f"`{printable(mount.target)}` is shared from the host, "
        f"{'writable' if mount.writable else 'read-only'}: {mount.reason}."
        for mount in (*facts.extras.mounts, *facts.extras.tools)
    ]
    return f"{facts.manual}\n## This sandbox\n\n" + "".join(f"- {line}\n" for line in lines)
