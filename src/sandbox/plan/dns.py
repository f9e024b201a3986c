"""Name resolution inside the container."""

from __future__ import annotations

from pathlib import Path

from sandbox.config.schema import UNFILTERED, Config
from sandbox.guest.places import RESOLVER
from sandbox.spec import File, Part

HOSTS = "127.0.0.1 localhost sandbox\n::1 localhost ip6-localhost\n"


def resolv_conf(config: Config) -> str | None:
    """Its content, or None where the engine passes on the host's."""
    mode = config.network.mode
    if mode == "host" or (mode == "open" and config.dns == ("host",)):
        return None
    if mode == "open":  # glibc tries the first three, in order
        return "".join(f"nameserver {server}\n" for server in config.dns) + "options timeout:2\n"
    return f"nameserver {RESOLVER[0]}\n"


def part(config: Config) -> Part:
    files = []
    if content := resolv_conf(config):
        files.append(File("resolv.conf", content, "name servers", Path("/etc/resolv.conf")))
    if config.network.mode not in UNFILTERED:
        # Podman would copy the host's, whose addresses nothing inside can reach.
        files.append(File("hosts", HOSTS, "local names only", Path("/etc/hosts")))
    return Part(files=tuple(files))
