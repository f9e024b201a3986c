"""What we need to know of an agent. A profile reads the host and is otherwise pure."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from sandbox import store
from sandbox.agents.credential import Credential
from sandbox.agents.userfiles import Json, UserFiles
from sandbox.guest.oneshot import one_shot
from sandbox.spec import File, Host

LOCAL_WORDS = ("-h", "--help", "-v", "-V", "--version", "help", "mcp", "features", "completion")


class Share(NamedTuple):
    """A file or directory of the user's that the agent also finds inside."""

    switch: Literal["skills", "prompts", "settings"]  # in `share`
    source: Path
    place: str  # below the home inside


class Places(NamedTuple):
    """Where an agent keeps things on the host."""

    directory: Path
    settings: tuple[Path, ...]  # these choose where a credential goes
    secrets: tuple[Path, ...]  # the login's file comes first
    shares: tuple[Share, ...]


class Brief(NamedTuple):
    """All that an agent's configuration inside is made from."""

    root: Path
    online: bool  # whether the sandbox reaches more than a list of hosts
    credentials: tuple[Credential, ...]  # as the sandbox sees them: the broker's, or the real ones
    settings: Json
    instructions: str
    texts: Mapping[str, str]  # the user's shared files, by place


class Setup(NamedTuple):
    """An agent's configuration inside. The home outlives a run, so it only gets links to files."""

    files: tuple[File, ...] = ()
    env: Mapping[str, str] = {}
    links: Mapping[str, str] = {}  # a place in the home, and the name of the file it leads to
    seeds: Mapping[str, Json] = {}  # a JSON file in the home, and values to merge into it


class Login(NamedTuple):
    """How `sandbox login` runs the agent's own."""

    command: tuple[str, ...]
    hosts: tuple[str, ...]
    result: str | None  # the file that it leaves in the home, or None if it prints a token
    callback: int | None = None  # the port that the browser comes back to
    without_browser: tuple[str, ...] = ()  # the flags with which none does


class Profile(ABC):
    name: str
    title: str
    package: str  # on npm
    version: str
    variables: str  # the ones that can hold its key, for messages
    spelling: Mapping[str, Sequence[str]]  # of a one-shot run: see `one_shot`
    standalone: str  # its subcommands, and the flags that rule out continuing a conversation
    conversations: tuple[str, ...]  # glob patterns below the home
    skills: str  # where in the home imported skills appear
    login: Login

    @abstractmethod
    def places(self, user: UserFiles) -> Places: ...

    @abstractmethod
    def credentials(self, user: UserFiles) -> tuple[Credential, ...]:
        """What the agent would use on the host. Raises if that is something we cannot serve."""

    @abstractmethod
    def settings(self, user: UserFiles, root: Path) -> tuple[Json, list[str]]:
        """The user's settings that hold no secret, and what was withheld from them."""

    @abstractmethod
    def configure(self, brief: Brief) -> Setup: ...

    @abstractmethod
    def interactive(self, args: Sequence[str], resume: bool) -> list[str]: ...

    @abstractmethod
    def keep(self, result: bytes, earlier: Json) -> Json:
        """What to store after a login. Raises ValueError if its result is of no use."""

    def saved_login(self, host: Host) -> Path:
        """Where `sandbox login` keeps its result."""
        return host.dirs.state / "logins" / self.name / "auth.json"

    def saved(self, host: Host) -> Json:
        return store.load(self.saved_login(host)) or {}

    def logins(self, user: UserFiles) -> Iterator[tuple[Path, Json]]:
        """What `sandbox login` kept, then the agent's own login on the host."""
        yield self.saved_login(user.host), self.saved(user.host)
        path = self.places(user).secrets[0]
        yield path, user.parse(path)

    def is_session(self, args: Sequence[str]) -> bool:
        """Whether the arguments leave it to us which conversation opens."""
        return set(self.standalone.split()).isdisjoint(arg.partition("=")[0] for arg in args)

    def needs_model(self, args: Sequence[str]) -> bool:
        return not args or args[0] not in LOCAL_WORDS

    def command(self, args: Sequence[str], *, resume: bool, home: Path, cwd: Path) -> list[str]:
        """The TUI, or whichever of the agent's subcommands `args` names."""
        self.check(args)
        wanted = resume and self.is_session(args)
        return self.interactive(args, wanted and self.has_history(home, cwd))

    def check(self, args: Sequence[str]) -> None:  # noqa: B027 (most agents have none)
        """Raise for an argument that cannot work in a sandbox."""

    def unprompted(self, argv: Sequence[str]) -> tuple[str, ...]:
        """A host for each connection that the command makes by itself, and can do without."""
        return ()

    def has_history(self, home: Path, cwd: Path) -> bool:
        """False if asking to continue would fail. A sandbox can write all of `home`."""
        return True

    def exec_command(
        self, args: Sequence[str], *, model: str | None = None, resume: bool = False
    ) -> list[str]:
        self.check(args)
        return one_shot(self.spelling, [*([f"--model={model}"] if model else []), *args], resume)
