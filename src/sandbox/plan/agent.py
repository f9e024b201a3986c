"""The agents' share of a plan: their settings, what stands in for credentials, and the home."""

from __future__ import annotations

import json

from sandbox import store
from sandbox.agents.credential import Credential
from sandbox.agents.facts import Agent
from sandbox.agents.profile import Brief
from sandbox.config.schema import Config
from sandbox.plan.facts import Facts
from sandbox.spec import INSIDE, INSIDE_FILES, File, Part, Run

MODES = {
    "broker": "kept on the host and added by the broker",
    "mount": "readable in the sandbox (auth: mount)",
}


def part(facts: Facts, config: Config, instructions: str) -> Part:
    found, shared = facts.agent.agents, facts.agent.shared
    if len(found) > 1:
        names = " or ".join(agent.profile.name for agent in found[1:])
        instructions += f'- `sandbox --agent NAME exec "PROMPT"` hands a task to {names}.\n'
    files = [*sandbox_command(found)]
    env: dict[str, str] = {}
    links = dict(shared.links)
    seeds: dict[str, object] = {}
    for place, text in shared.texts.items():
        files.append(File(f"home/{place}", text, f"a copy of your {place}"))
        links[place] = f"{INSIDE_FILES}/home/{place}"
    for agent in found:
        credentials = agent.credentials
        if config.auth == "broker":
            credentials = tuple(stand_in(facts.run, agent.profile.name, c) for c in credentials)
        online = config.network.mode not in ("off", "strict")
        root = facts.workspace.root
        setup = agent.profile.configure(
            Brief(root, online, credentials, agent.settings, instructions, shared.texts)
        )
        files += setup.files
        env |= setup.env
        seeds |= setup.seeds
        links |= {place: f"{INSIDE_FILES}/{name}" for place, name in setup.links.items()}
    files.append(File("credentials.id", fingerprint(facts), "tells one credential from another"))
    about = {"credentials": "; ".join(describe(agent, config.auth) for agent in found)}
    if shared.withheld:
        about["withheld"] = "; ".join(shared.withheld)
    return Part(
        mounts=tuple(shared.mounts.values()),
        guards=facts.agent.guards,
        files=tuple(files),
        env=env,
        setup={"home": {"links": links, "seeds": seeds}},
        about=about,
    )


def stand_in(run: Run, agent: str, credential: Credential) -> Credential:
    """The credential as the sandbox sees it: the broker's address and this run's token."""
    return credential._replace(
        base_url=f"http://127.0.0.1:{run.port}/{credential.route(agent)}/v1",
        secret=run.token,
        header="authorization",
        headers={},
    )


def fingerprint(facts: Facts) -> str:
    """Keeps a command from joining a sandbox whose broker would use another account.

    The broker reads files afresh, so only a secret from the environment counts. The digest is too
    short to find it by.
    """
    environ = facts.host.environ
    parts = [
        (c.origin, c.base_url, c.headers, environ.get(c.origin))
        for agent in facts.agent.agents
        for c in agent.credentials
    ]
    return store.digest(f"{facts.run.token}{parts}", size=4)


def describe(agent: Agent, auth: str) -> str:
    if auth == "none":
        return f"{agent.profile.name}: none is shared (auth: none)"
    if agent.problem:
        return f"{agent.profile.name}: none. {agent.problem.problem}"
    return f"{agent.profile.name}: {' and '.join(map(repr, agent.credentials))}, {MODES[auth]}"


def sandbox_command(found: tuple[Agent, ...]) -> tuple[File, File]:
    table = {
        agent.profile.name: {
            "spelling": agent.profile.spelling,
            "problem": agent.problem and [agent.problem.problem, "Tell the user."],
        }
        for agent in found
    }
    script = (
        f'#!/bin/sh\nexec python3 -IS {INSIDE}/guest/oneshot.py {INSIDE_FILES}/agents.json "$@"\n'
    )
    return (
        File("agents.json", json.dumps(table), "the agents in this sandbox"),
        File("bin/sandbox", script, "lets one agent call another", executable=True),
    )
