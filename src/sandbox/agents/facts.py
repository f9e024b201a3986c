"""What the host holds for the agents of one sandbox."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sandbox import agents
from sandbox.agents import shares
from sandbox.agents.credential import Credential, address
from sandbox.agents.profile import Profile, Share
from sandbox.agents.shares import Shared
from sandbox.agents.userfiles import Json, UserFiles
from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.sources import within
from sandbox.spec import Guard, Host, Workspace


class Agent(NamedTuple):
    profile: Profile
    user: UserFiles
    credentials: tuple[Credential, ...]
    settings: Json
    problem: SandboxError | None  # why it cannot call a model; a shell starts all the same


class AgentFacts(NamedTuple):
    agents: tuple[Agent, ...]  # the chosen one, then its siblings
    shared: Shared
    guards: tuple[Guard, ...]
    direct: tuple[tuple[str, int], ...]  # model hosts and ports that no broker stands before


def observe(
    host: Host, workspace: Workspace, config: Config, args: Sequence[str] = ()
) -> AgentFacts:
    writable = (Path(os.path.realpath(mount.source)) for mount in config.mounts if mount.writable)
    user = UserFiles(host, (workspace.root, host.dirs.state, *writable))
    profiles = [agents.get(name) for name in dict.fromkeys((config.agent, *config.siblings))]
    # A sibling gets its credential and the imported skills, and nothing of its host directory.
    wanted = [
        *profiles[0].places(user).shares,
        *(
            Share("skills", library, profile.skills)
            for library in shares.libraries(host, workspace).values()
            for profile in profiles
        ),
    ]
    switched_on = (share for share in wanted if getattr(config.share, share.switch))
    shared = shares.gather(user, workspace.root, switched_on)
    found = []
    for profile in profiles:
        own = user._replace(args=args) if profile is profiles[0] else user
        agent = Agent(profile, own, (), {}, None)
        try:
            if config.share.settings and profile is profiles[0]:
                settings, withheld = profile.settings(own, workspace.root)
                agent = agent._replace(settings=settings)
                shared.withheld.extend(withheld)
            agent = agent._replace(credentials=usable(profile, own, config.auth, shared.withheld))
        except SandboxError as error:
            agent = agent._replace(problem=error)
        found.append(agent)
    direct = (
        address(credential.base_url)[1:3]
        for agent in found
        for credential in agent.credentials
        if config.auth == "mount" and credential.base_url
    )
    return AgentFacts(tuple(found), shared, tuple(guards(user)), tuple(direct))


def usable(
    profile: Profile, user: UserFiles, auth: str, passed_over: list[str] | None = None
) -> tuple[Credential, ...]:
    """The agent's credentials that this kind of `auth` can serve. Raises rather than give none.

    `passed_over` gets a word on each of the others.
    """
    if auth == "none":
        return ()
    login = f"`sandbox --agent {profile.name} login`".replace(" --agent codex", "")
    others = f"run {login}, or set {profile.variables}."
    served, refusals = [], []
    for credential in profile.credentials(user):
        credential.check()
        renewed = auth == "broker" and credential.login
        if auth == "broker" and not credential.base_url:
            problem = f"{profile.title}'s {credential!r}, cannot go through the broker."
            fix = "Set `auth: mount` to let the sandbox hold it"
            own_url = credential.kind == "API key"
            fix += ", or give its provider a base URL in the agent's config." if own_url else "."
        elif not renewed and credential.expires and credential.expires < time.time():
            problem = f"{profile.title}'s {credential!r}, has expired."
            how = "Set `auth: broker`" if credential.login else f"Use {profile.title} on the host"
            fix = f"{how}, which renews it, or {others}"
        else:
            served.append(credential)
            continue
        refusals.append(SandboxError(problem, fix))
        if credential.required:
            raise refusals[-1]
    if served:
        if passed_over is not None:
            passed_over += (" ".join(refusal.args) for refusal in refusals)
        return tuple(served)
    missing = SandboxError(f"{profile.title} has no credential.", f"R{others[1:]}")
    raise refusals[0] if refusals else missing


def guards(user: UserFiles) -> Iterator[Guard]:
    """Any agent's own files that a mount may show, whichever agent runs.

    Whoever writes the settings chooses where the next run sends a credential.
    """
    for name in agents.names():
        places = agents.get(name).places(user)
        directory = Path(os.path.realpath(places.directory))
        if directory.is_dir() and any(within(directory, tree) for tree in user.untrusted):
            yield Guard(directory, True, False, f"the host's {name} directory")
        for path in (*places.settings, *places.secrets):
            if path.is_file():
                secret = path in places.secrets
                reason = f"the host's {name} {'credentials' if secret else 'settings'}"
                yield Guard(Path(os.path.realpath(path)), False, secret, reason)
