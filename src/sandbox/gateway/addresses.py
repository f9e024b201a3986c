"""Which addresses are not the public internet. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Interface, IPv6Interface, ip_network
from typing import NamedTuple

from sandbox.config.rules import Address, Network

Interface = IPv4Interface | IPv6Interface

HOST = "this host"
LAN = "local network"
PRIVATE = "private address"
CGNAT = "CGNAT address"
LINK_LOCAL = "link-local address"
METADATA = "metadata address"
UNROUTED = "test-range address"
RESERVED = "reserved address"


class Range(NamedTuple):
    kind: str
    network: Network


# From IANA's special-purpose registries and the clouds' manuals. `ipaddress.is_global` is no
# substitute: it differs between Python releases, and knows neither Azure nor embedded addresses.
_RANGES = tuple(
    Range(kind, ip_network(network))
    for kind, networks in {
        METADATA: "169.254.169.254 169.254.170.2 169.254.170.23 168.63.129.16 100.100.100.200"
        " 192.0.0.192 fd00:ec2::254 fd00:ec2::23 fd20:ce::254",
        HOST: "127.0.0.0/8 ::1",
        LINK_LOCAL: "169.254.0.0/16 fe80::/10",
        PRIVATE: "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10",
        CGNAT: "100.64.0.0/10",
        # Meant for examples and benchmarks, and used as private ranges by mirrors and VPNs.
        UNROUTED: "192.0.2.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24"
        " 2001:db8::/32 3fff::/20",
        RESERVED: "0.0.0.0/8 192.0.0.0/24 224.0.0.0/3 2001::/23 ::/3 4000::/2 8000::/1",
    }.items()
    for network in networks.split()
)
_CARRIERS = tuple(map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "::/96")))


def embedded(address: Address) -> Address:
    """The IPv4 address that an IPv6 one leads to (mapped, NAT64, 6to4), or else itself."""
    if address.version == 4 or int(address) <= 1:
        return address
    if any(address in carrier for carrier in _CARRIERS):
        return IPv4Address(address.packed[-4:])
    return getattr(address, "sixtofour", None) or address


def classify(address: Address, interfaces: Sequence[Interface]) -> Range | None:
    """The range that keeps an address from being public, or None if it is public."""
    forms = (address, embedded(address))
    special = next((each for each in _RANGES if forms[1] in each.network), None)
    if special and special.kind in (METADATA, HOST, LINK_LOCAL):
        return special
    for interface in interfaces:
        if interface.ip in forms:
            return Range(HOST, ip_network(interface.ip))
    # With IPv6, the router and the printer usually have global addresses.
    attached = (each.network for each in interfaces if any(f in each.network for f in forms))
    return special or next((Range(LAN, network) for network in attached), None)
