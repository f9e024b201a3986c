"""Network rules and destinations as text: one spelling for each, and the right one in errors."""

from __future__ import annotations

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from sandbox.text import printable

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

MAX_LENGTH = 2048
LOCALHOST = ("localhost", "127.0.0.1", "::1")
SCHEME_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22, "git": 9418}
FORMS = "Write example.com, *.example.com, 10.1.2.3 or 10.0.0.0/8, with an optional :port"

_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_URL = re.compile(r"([a-z][a-z0-9+.-]*)://(?:[^/?#]*@)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)


class Rule(NamedTuple):
    host: str  # a name, `*.suffix`, an address or a CIDR
    port: int | None  # None for every port
    network: Network | None = None  # set for an address or a CIDR

    def __str__(self) -> str:
        return join(self.host, self.port)

    def matches(self, host: str | Address, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(host, str):
            return self.network is not None and host in self.network
        return host.endswith(self.host[1:]) if self.host[0] == "*" else host == self.host

    def covers(self, other: Rule) -> bool:
        """Whether this matches all that the other does."""
        ends = (other.network[0], other.network[-1]) if other.network else (other.host,)
        return all(self.matches(end, other.port or 0) for end in ends)


def normalise(text: str) -> str:
    """The rule's one spelling. Raises ValueError, which says how to write it."""
    return str(parse(text))


def parse(text: str) -> Rule:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a network rule is at most {MAX_LENGTH} characters long")
    text = text.strip()
    url = _URL.fullmatch(text)
    with suppress(ValueError):
        return _parse(url[2] if url and url[3] in ("", "/") else text)
    # A URL may hold a password or a token, so only its host is repeated.
    shown = f"{url[1]}://{url[2]}/..." if url else text
    meant = _meant(text)
    advice = f"Write {meant}" if meant else FORMS
    raise ValueError(f"'{printable(shown)}' is not a network rule. {advice}")


def destination(text: str, port: int = 443) -> tuple[str, int]:
    """The host and port of `host`, `host:port` or a URL. Raises ValueError."""
    if url := _URL.fullmatch(text):
        text, port = url[2], SCHEME_PORTS.get(url[1].lower(), port)
    name, given = _split(text)
    return host(name), given or port


def host(text: str) -> str:
    """A name in lower case, or an address in its usual form. Raises ValueError.

    Whatever the C library would read as an address, such as 0x7f.1, comes out as that address.
    """
    if len(text) > 254:
        raise ValueError("the host name is too long")
    name = text.lower().removesuffix(".")
    # An address in the form of a name, for programs in a sandbox that can only dial names.
    if disguised := re.fullmatch(r"((?:[0-9]+\.){3}[0-9]+)\.sandbox", name):
        name = disguised[1]
    if ":" in name and "%" not in name:
        six = IPv6Address(name)
        return str(six.ipv4_mapped or six)
    if not name.isascii():
        encoded = name.encode("idna")
        # Python's codec is IDNA 2003, which turns a few names (those with ß) into other ones.
        name = encoded.decode() if encoded.decode("idna") == name else ""
    if _NAME.fullmatch(name):
        if not _NUMBER.fullmatch(name.rpartition(".")[2]):
            return name
        with suppress(OSError):
            return socket.inet_ntoa(socket.inet_aton(name))
    raise ValueError(f"'{printable(text)}' is not a host name or an address")


def address(name: str) -> Address | None:
    """The address, if that is what `host` returned."""
    return ip_address(name) if ":" in name or name.rpartition(".")[2].isdigit() else None


def join(name: str, port: int | None) -> str:
    if port is None:
        return name
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def _split(text: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"\[(.*:.*)\](?::(.*))?", text) or re.fullmatch(r"([^:]*):([^:]*)", text)
    if not found:
        return text, None
    name, port = found.groups()
    if port is None:
        return name, None
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError(f"'{printable(port)}' is not a port")
    return name, int(port)


def _parse(text: str) -> Rule:
    name, port = _split(text)
    if name.startswith("*."):
        suffix = host(name[2:])
        if address(suffix):
            raise ValueError(text)
        return Rule(f"*.{suffix}", port)
    if "/" not in name and not address(host(name)):
        return Rule(host(name), port)
    if "%" in name:
        raise ValueError(text)
    # Stricter than `host`: someone who writes 10.1 or 010.0.0.1 rarely means what C makes of it.
    network = ip_network(name.removesuffix("."))
    if isinstance(network, IPv6Network) and (four := network.network_address.ipv4_mapped):
        network = IPv4Network((four, network.prefixlen - 96))
    return Rule(
        str(network.network_address if network.num_addresses == 1 else network), port, network
    )


def _meant(text: str) -> Rule | None:
    """The rule that a near miss was probably meant to be."""
    if url := _URL.fullmatch(text):
        guess = url[2]
    elif remote := re.fullmatch(r"[\w.-]+@([^:/]+)(:.*)?", text):
        guess = f"{remote[1]}:22"
    elif stars := re.fullmatch(r"((?:[0-9]+\.){1,3})\*(?:\.\*)*", text):
        known = stars[1].count(".")
        guess = f"{stars[1]}{'.'.join('0' * (4 - known))}/{8 * known}"
    elif text.startswith((".", "*")):
        guess = f"*.{text.lstrip('*.')}"
    else:
        guess = text
    with suppress(ValueError):
        return _parse(guess)
    with suppress(ValueError):
        name, port = _split(guess)
        return _parse(join(str(ip_network(name, strict=False)), port))
    with suppress(ValueError):
        name, port = _split(guess.partition("/")[0])
        if "/" not in guess or not address(host(name)):
            return _parse(join(host(name), port))
    return None
