"""A way to call one model provider, as found on the host."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sandbox.agents.userfiles import loads_table
from sandbox.errors import SandboxError
from sandbox.text import printable

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com/v1"

Kind = Literal["API key", "token", "ChatGPT login", "Claude subscription", "login", "no key"]

URL = re.compile(
    r"(?P<scheme>https?)://(?:(?P<name>[\w.-]+)|\[(?P<v6>[0-9a-f:.]+)\])(?::(?P<port>\d{1,5}))?"
    r"(?P<path>/[!-\"$->@-~]*)?(?:\?(?P<query>[!-\"$-~]*))?",
    re.ASCII | re.IGNORECASE,
)


class Address(NamedTuple):
    tls: bool
    host: str
    port: int
    path: str
    query: str


class Credential(NamedTuple):
    provider: str
    kind: Kind
    origin: str  # where it was found: a variable's name or a path
    base_url: str  # up to and including `/v1` or the like; empty if the broker cannot relay it
    secret: str
    header: Literal["authorization", "x-api-key"] = "authorization"
    headers: Mapping[str, str] = {}  # sent with it, and as secret as it is
    expires: float | None = None
    login: Path | None = None  # the ChatGPT login that the broker renews
    required: bool = False  # the user's model needs it, so no other credential will do
    details: Mapping[str, Any] = {}  # for the profile's own use

    def __repr__(self) -> str:
        return f"{self.kind} for {printable(self.provider)}, from {printable(self.origin)}"

    def route(self, agent: str) -> str:
        """The start of its paths at the broker."""
        return f"{agent}/" + re.sub(r"[^A-Za-z0-9-]", lambda c: f"_{ord(c[0]):x}_", self.provider)

    def all_headers(self) -> dict[str, str]:
        value = f"Bearer {self.secret}" if self.header == "authorization" else self.secret
        own = {self.header: value} if self.secret else {}
        return {name.lower(): text for name, text in self.headers.items()} | own

    def check(self) -> None:
        """Raise unless it can be put in a request. The messages leave the values out."""
        if self.base_url:
            address(self.base_url, f"The base URL for {printable(self.provider)}")
        for name, value in self.all_headers().items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+\n([!-~]+( +[!-~]+)*)?", f"{name}\n{value}"):
                raise SandboxError(
                    f"The {self!r}, has a character that a request header cannot hold.",
                    "Copy it again, on one line.",
                )


def address(url: str, what: str = "The URL") -> Address:
    found = URL.fullmatch(url)
    if not found or int(found["port"] or 0) > 65535:
        raise SandboxError(
            f"{what} is not valid.", "Give it as http(s)://HOST[:PORT][/PATH], without a password."
        )
    tls = found["scheme"].lower() == "https"
    return Address(
        tls,
        (found["name"] or found["v6"]).lower(),
        int(found["port"] or (443 if tls else 80)),
        (found["path"] or "").rstrip("/"),
        found["query"] or "",
    )


def anthropic_url(base: str) -> str:
    """ANTHROPIC_BASE_URL as we store it. Claude Code wants it without `/v1`, OpenCode with."""
    return f"{base.rstrip('/').removesuffix('/v1')}/v1" if base else ANTHROPIC


def claims(token: str) -> dict[str, Any]:
    """What a JWT says, unverified. Nothing, if it is not one."""
    from base64 import urlsafe_b64decode

    try:
        return loads_table(urlsafe_b64decode(token.split(".")[1] + "=="))
    except (ValueError, IndexError):
        return {}
