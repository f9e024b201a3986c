"""The policy as tables. Nothing here is resolved or dialled."""

from ipaddress import IPv6Address, ip_address, ip_interface

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.config import rules
from sandbox.gateway import policy as policies
from sandbox.gateway.policy import Policy, judge, judge_host_port

INTERFACES = tuple(map(ip_interface, ["10.0.0.5/24", "192.88.99.9/28", "2a00:1:2:3::5/64"]))
PUBLIC = "192.88.99.200"

SPECIAL = {
    "this host": "127.0.0.1 127.255.0.9 ::1 10.0.0.5 192.88.99.9 2a00:1:2:3::5"
    " 2130706433 0x7f.1 0177.0.0.1 127.1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::7f00:1",
    "local network": "192.88.99.1 2a00:1:2:3::1",
    "private address": "10.0.0.6 172.16.0.1 172.31.255.255 192.168.1.1 fd00::1 fc00::1 fec0::1"
    " ::ffff:a00:1 ::ffff:0:a00:1 2002:c0a8:101::1 64:ff9b::192.168.0.1",
    "CGNAT address": "100.64.0.1 100.127.255.255",
    "link-local address": "169.254.1.2 fe80::1",
    "metadata address": "169.254.169.254 0xa9fea9fe 169.254.43518 ::ffff:a9fe:a9fe"
    " 2002:a9fe:a9fe:: 168.63.129.16 100.100.100.200 192.0.0.192 fd00:ec2::254",
    "reserved address": "0 0.0.0.0 :: 224.0.0.1 255.255.255.255 ff02::1 2001::1 64:ff9b:1::1",
    "test-range address": "198.18.0.1 203.0.113.1 2001:db8::1",
}


def policy(mode, allow="", block="", model="", host_ports=()):
    lists = (tuple(map(rules.parse, texts.split())) for texts in (allow, block, model))
    return Policy(mode, *lists, host_ports)


def verdict(under, target, address=None):
    host, port = rules.destination(target)
    address = None if rules.address(host) else ip_address(address or PUBLIC)
    by_name = judge(under, host, port, None, INTERFACES)
    return judge(under, host, port, address, INTERFACES) if by_name.allowed else by_name


@pytest.mark.parametrize(
    ("kind", "spelling"),
    [(kind, text) for kind, texts in SPECIAL.items() for text in texts.split()],
)
def test_special_addresses_are_refused_in_every_spelling(kind, spelling):
    address = rules.host(spelling)
    for mode in ("practical", "strict"):
        wide = policy(mode, "0.0.0.0/0 ::/0 *.example.com")
        assert verdict(wide, spelling)[:2] == (False, kind)
        assert verdict(wide, "a.example.com", address)[:2] == (False, kind)
        assert verdict(policy(mode, address), spelling).allowed


@pytest.mark.parametrize(
    "address", [PUBLIC, "172.32.0.1", "100.128.0.1", "2a00:1:2:4::1", "64:ff9b::c058:63c8"]
)
def test_public_addresses_are_allowed(address):
    assert verdict(policy("practical"), address)[:2] == (True, "mode practical")


@pytest.mark.parametrize(
    ("under", "target", "address", "allowed", "rule"),
    [
        (policy("practical"), "a.com", None, True, "mode practical"),
        (policy("practical", block="a.com"), "A.com.", None, False, "block a.com"),
        (policy("practical", "a.com", "*.com"), "a.com", None, False, "block *.com"),
        (policy("practical", block="a.com:22"), "a.com", None, True, "mode practical"),
        (policy("practical", "a.com", PUBLIC), "a.com", None, False, f"block {PUBLIC}"),
        (policy("practical", "", PUBLIC), "64:ff9b::c058:63c8", None, False, f"block {PUBLIC}"),
        (policy("practical", "10.0.0.0/8"), "a.com", "10.9.0.1", True, "allow 10.0.0.0/8"),
        (policy("strict", "a.com"), "a.com", "203.0.113.1", True, "allow a.com"),
        (policy("practical", "10.0.0.0/8"), "10.0.0.5", None, False, "this host"),
        (policy("practical", "10.9.0.1:22"), "10.9.0.1", None, False, "private address"),
        (policy("practical", "169.254.0.0/16"), "169.254.169.254", None, False, "metadata address"),
        (policy("strict"), "a.com", None, False, "mode strict"),
        (policy("strict"), PUBLIC, None, False, "mode strict"),
        (policy("strict", "a.com"), "a.com:22", None, True, "allow a.com"),
        (policy("strict", "a.com:443"), "a.com:22", None, False, "mode strict"),
        (policy("strict", "a.com"), "b.a.com", None, False, "mode strict"),
        (policy("strict", "*.a.com"), "c.b.a.com", None, True, "allow *.a.com"),
        (policy("strict", "*.a.com"), "a.com", None, False, "mode strict"),
        (policy("strict", "*.a.com"), "evila.com", None, False, "mode strict"),
        (policy("strict", "a.com"), "a.com", "10.9.0.1", True, "allow a.com"),
        (policy("strict", "a.com"), "a.com", "169.254.169.254", False, "metadata address"),
        (policy("strict", "a.com"), "a.com", "0.0.0.0", False, "reserved address"),
        (policy("strict", "*.a.com"), "b.a.com", "10.9.0.1", False, "private address"),
        (policy("strict", "*.a.com 10.9.0.1"), "b.a.com", "10.9.0.1", True, "allow 10.9.0.1"),
        (policy("strict", "10.9.0.1"), "a.com", "10.9.0.1", False, "mode strict"),
        (policy("strict", model="m.com:443"), "m.com", None, True, "allow m.com:443"),
        (policy("off", "a.com"), "a.com", None, False, "mode off"),
        (policy("off", model="m.com:443"), "m.com", None, True, "allow m.com:443"),
        (policy("off", "", "m.com", "m.com"), "m.com", None, False, "block m.com"),
        (policy("open", block="a.com"), "a.com", None, True, "mode open"),
    ],
)
def test_verdicts(under, target, address, allowed, rule):
    assert verdict(under, target, address)[:2] == (allowed, rule)


@pytest.mark.parametrize("mode", ["practical", "strict"])
@pytest.mark.parametrize("address", [text.split()[0] for text in SPECIAL.values()] + [PUBLIC])
def test_the_suggested_commands_lift_a_refusal(mode, address):
    allowed = []
    while not (said := verdict(policy(mode, " ".join(allowed)), "a.com:8", rules.host(address)))[0]:
        assert said.fix.startswith("sandbox policy allow ")
        allowed.append(said.fix.split()[-1].strip("'"))
        assert len(allowed) <= 2


def test_only_a_granted_host_port_is_allowed_and_a_block_wins():
    loopback = ip_address("127.0.0.1")
    granted = policy("off", block="localhost:2", host_ports=(1, 2))
    assert [judge_host_port(granted, port, loopback)[0] for port in (1, 2, 3)] == [
        True,
        False,
        False,
    ]


def test_the_guest_listens_at_the_ports_that_rules_name():
    under = policy("strict", "db.a.com:5432 other.com:6379 *.a.com:8443", "db.a.com:25")
    assert policies.ports(under, "db.a.com") == [22, 25, 80, 443, 5432, 8443]
    assert policies.ports(under, "b.com") == [22, 80, 443]


@settings(derandomize=True, deadline=None, database=None)
@given(st.ip_addresses(v=4), st.sampled_from(["::ffff:", "64:ff9b::", "::ffff:0:"]))
def test_wrapping_an_address_in_ipv6_changes_nothing(address, prefix):
    under = policy("practical", block="128.0.0.0/2")
    wrapped = IPv6Address(f"{prefix}{address}")
    assert verdict(under, "a.com", wrapped)[:2] == verdict(under, "a.com", address)[:2]
