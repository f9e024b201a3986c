"""The agent's own login, in a container that sees no project and is then thrown away."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sandbox import agents, nofollow, store
from sandbox.agents.profile import Login, Profile
from sandbox.agents.userfiles import string, table
from sandbox.config.schema import Config, Share
from sandbox.engine import certs
from sandbox.errors import SandboxError
from sandbox.launch import session
from sandbox.launch.prepare import prepare
from sandbox.launch.settings import Scope
from sandbox.spec import Host, Workspace
from sandbox.text import printable

MAX_RESULT = 1 << 20


def run(
    host: Host, config: Config, args: Sequence[str], say: Callable[[str], None]
) -> tuple[int, bytes]:
    """The login's exit status, and the file that it left."""
    login = agents.get(config.agent).login
    with scratch(host) as workspace:
        launch = prepare(Scope(host, workspace, bare(config, login, args), {}))
        with session.opened(launch, say) as box:
            status = box.attach([*login.command, *args])
        try:
            return status, nofollow.read(workspace.home, login.result or "", MAX_RESULT)
        except OSError:
            return status, b""


@contextmanager
def scratch(host: Host) -> Iterator[Workspace]:
    """An empty workspace. Its home is in our state, where no other sandbox can look."""
    state = store.make_dir(host.dirs.state)
    with (
        TemporaryDirectory(prefix="login-", dir=state) as kept,
        TemporaryDirectory(prefix="sandbox-login-") as empty,
    ):
        root = Path(empty).resolve()
        yield Workspace(root, root, None, Path(kept))


def bare(config: Config, login: Login, args: Sequence[str]) -> Config:
    """The user's engine, image and network, opened for the login server, and nothing shared."""
    browser = set(login.without_browser).isdisjoint(args)
    network = config.network._replace(
        mode="strict" if config.network.mode == "off" else config.network.mode,
        allow=(*config.network.allow, *login.hosts),
        publish=(login.callback,) if login.callback and browser else (),
    )
    return Config(
        agent=config.agent,
        engine=config.engine,
        runtime=config.runtime,
        link=config.link,
        image=config.image,
        auth="none",
        share=Share(skills=False, prompts=False, settings=False, git_identity=False),
        network=network,
        dns=config.dns,
        resources=config.resources,
    )


def save(host: Host, profile: Profile, result: bytes) -> None:
    path = profile.saved_login(host)
    try:
        record = profile.keep(result, profile.saved(host))
    except ValueError as error:
        raise SandboxError(
            f"The login was not kept: {printable(error)}.",
            f"Try again, or set {profile.variables}.",
        ) from None
    with store.locked(path.with_name("auth.lock")):  # not while the old one is being renewed
        store.save(path, record, durable=True)


def forget(host: Host, config: Config) -> str:
    """Delete what `save` stored, and nothing else. Returns what to tell the user."""
    profile = agents.get(config.agent)
    path = profile.saved_login(host)
    if not path.exists():
        return f"`sandbox login` has stored nothing for {profile.title}"
    with store.locked(path.with_name("auth.lock")):
        try:
            record = profile.saved(host)
        except SandboxError:  # damaged, which is a reason to log out
            record = {}
        path.unlink(missing_ok=True)
    if token := string(table(record, "tokens"), "refresh_token"):
        from sandbox.gateway.broker_renewal import revoke
        from sandbox.gateway.broker_upstream import Outbound

        if not revoke(token, Outbound(host.environ, certs.for_host(host, config))):
            return "deleted the login, but the server did not confirm that it is revoked"
    return f"logged out of {profile.title}"
