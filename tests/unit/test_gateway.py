"""The host's end of the link, driven as a guest would. Only this file's servers are dialled.

Names under `localhost` lead to loopback without a look-up, and the mode is always `strict`.
"""

import hashlib
import http.client
import os
import socket
import ssl
import struct
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import Digest, Echo, Proxy, Web, read_all, serving
from support import wait_until

from sandbox.config.schema import Network
from sandbox.gateway import audit, server, services, stored, tls, upstream
from sandbox.gateway.router import Router
from sandbox.gateway.tunnel import Tunnels
from sandbox.guest import dns, places, wire
from sandbox.guest.framed import Framed

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@contextmanager
def running(directory, allow=(), environ=(), limit=server.MAX_CONNECTIONS):
    log, path = audit.AuditLog(directory / "log"), str(directory / "s")
    network = Network("strict", tuple(allow))
    tunnels = Tunnels(Router(network, [directory / "policy.json"], dict(environ)), log)
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        gateway = server.Server(services.services(tunnels, filtered=True), log, limit)
        with gateway.accepting({listener: gateway.dispatch}, tunnels.review):

            def dial(op="connect", **request):
                stream = wire.dial(path, {"op": op, **request})
                stream.settimeout(10)
                return stream

            yield SimpleNamespace(
                path=path,
                dial=dial,
                policy=directory / "policy.json",
                records=lambda: audit.Reader(directory / "log").read(),
            )


@pytest.fixture
def start(tmp_path_factory):
    """Starts a server, and a gateway that allows it as `a.localhost`."""
    with ExitStack() as stack:

        def start(handler, **options):
            far = stack.enter_context(serving(handler))
            allow = [f"a.localhost:{far.port}", *options.pop("allow", ())]
            gateway = stack.enter_context(running(tmp_path_factory.mktemp("g"), allow, **options))
            gateway.connect = lambda: gateway.dial(host="a.localhost", port=far.port)
            return gateway, far

        yield start


def hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_records(data, size):
    pieces = (data[at : at + size] for at in range(5, len(data), size))
    return b"".join(data[:3] + struct.pack(">H", len(piece)) + piece for piece in pieces)


def get(host, target="/", extra=""):
    return f"GET {target} HTTP/1.1\r\nHost: {host}\r\n{extra}\r\n".encode()


def answer(stream):
    response = http.client.HTTPResponse(stream)
    response.begin()
    return response.status, response.read().decode()


@quick
@given(st.lists(st.binary(max_size=9), max_size=4), st.integers(0, 60))
def test_a_framed_stream_ends_cleanly_only_when_it_is_whole(pieces, cut):
    near, far = socket.socketpair()
    with far:
        with Framed(near) as writer:
            for piece in pieces:
                writer.sendall(piece)
        sent = read_all(far)
    near, far = socket.socketpair()
    with near:
        near.sendall(sent[:cut])
    with Framed(far) as reader:
        if cut < len(sent):
            with pytest.raises(ConnectionError):
                read_all(reader)
        else:
            assert reader.recv(1, socket.MSG_PEEK) == b"".join(pieces)[:1]
            assert read_all(reader) == b"".join(pieces)


def test_a_half_closed_connection_survives_and_its_bytes_are_logged(start):
    gateway, _ = start(Digest)
    data = b"\0" + os.urandom(3_000_000)
    with gateway.connect() as stream:
        assert stream.recv(6) == b"ready\n"
        stream.sendall(data)
        stream.shutdown(socket.SHUT_WR)
        assert read_all(stream).decode() == hashlib.sha256(data).hexdigest()
    wait_until(lambda: len(gateway.records()) == 2)
    opened, closed = gateway.records()
    assert (opened["address"], closed["sent"], closed["received"]) == ("127.0.0.1", len(data), 70)


@pytest.mark.parametrize(
    "opening",
    [
        b"ping",
        b"GET key\r\n",
        b"SSH-2.0-x y\r\n",
        hello("a.localhost"),
        hello(None),
        in_records(hello("A.localhost."), 7),
        get("A.LOCALHOST:1") * 2,
        get("a.localhost", "/?q=é"),
    ],
    ids=range(8),
)
def test_strict_passes_the_allowed_name_and_other_protocols_unchanged(start, opening):
    gateway, _ = start(Echo)
    with gateway.connect() as stream:
        for at in range(0, len(opening), 3):
            stream.sendall(opening[at : at + 3])
        assert wire.read_exactly(stream, len(opening)) == opening


@pytest.mark.parametrize(
    ("opening", "rule"),
    [
        (hello("evil.test"), "TLS name evil.test differs"),
        (in_records(hello("evil.test"), 1), "TLS name evil.test differs"),
        (get("evil.test"), "Host header evil.test differs"),
        (get("evil.test").lower().replace(b"http/", b"HTTP/"), "Host header evil.test differs"),
        (get("a.localhost") + get("evil.test"), "Host header evil.test differs"),
        (
            get("a.localhost", extra="Upgrade: x\r\n") + get("evil.test"),
            "Host header evil.test differs",
        ),
        (get("a.localhost", "http://b.test/"), "request for b.test differs"),
        (get("a.localhost", extra="Host: evil.test\r\n"), "malformed HTTP"),
        (b"\r\n" + get("evil.test"), "malformed HTTP"),
        (get("evil.test").replace(b"GET ", b"GET\t"), "malformed HTTP"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("step", [2, 10_000])
def test_strict_refuses_another_name(start, opening, rule, step):
    gateway, far = start(Echo)
    with gateway.connect() as stream:
        with suppress(ConnectionError):
            for at in range(0, len(opening), step):
                stream.sendall(opening[at : at + step])
        read_all(stream)
    assert [r["rule"] for r in gateway.records() if r["verdict"] == "refused"] == [rule]
    assert b"evil" not in b"".join(far.seen)


def test_the_proxy_decides_each_request_of_a_kept_connection(start):
    with serving(Web) as second:
        gateway, first = start(Web, allow=[f"b.localhost:{second.port}"])
        a, b = f"a.localhost:{first.port}", f"b.localhost:{second.port}"
        with gateway.dial("proxy") as stream:
            for host in (a, a, b, a):
                stream.sendall(get(host, f"http://{host}", "Proxy-Connection: keep-alive\r\n"))
                assert answer(stream) == (200, f"hello from {host}\n")
            stream.sendall(
                f"POST http://{a}/ HTTP/1.1\r\nHost: {a}\r\nTransfer-Encoding: chunked\r\n\r\n"
                "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n".encode()
            )
            assert answer(stream) == (200, hashlib.sha256(b"abc").hexdigest())
            stream.sendall(get("c.localhost", f"http://c.localhost:{second.port}/"))
            status, text = answer(stream)
    assert (status, len(first.seen), len(second.seen)) == (403, 3, 1)
    assert f"sandbox policy allow c.localhost:{second.port}" in text
    assert "Proxy-Connection" not in first.seen[0][1]


def test_the_proxy_understands_axios_under_nodes_own_proxy_support(start):
    gateway, far = start(Web)
    with gateway.dial("proxy") as stream:
        stream.sendall(get(f"a.localhost:{far.port}", f"http://a.localhost:{places.PROXY[1]}/"))
        assert answer(stream)[0] == 200


def test_a_new_block_ends_open_connections_and_a_damaged_policy_refuses(start):
    gateway, _ = start(Echo)
    with gateway.connect() as stream:
        stream.sendall(b"\0")
        assert stream.recv(1) == b"\0"
        with stored.editing(gateway.policy) as lists:
            lists["block"].append("127.0.0.0/8")
        assert read_all(stream) == b""
    gateway.policy.write_text('{"version": 1, "allow": [], "block": 7}')
    with gateway.connect() as stream:
        assert read_all(stream) == b""
    refusals = [r["rule"] for r in gateway.records() if r["verdict"] == "refused"]
    assert refusals == ["block 127.0.0.0/8", f"{gateway.policy} is damaged."]


def test_connections_past_the_limit_are_closed_at_once(start):
    gateway, _ = start(Digest, limit=3)
    with ExitStack() as stack:
        for _ in range(3):
            assert stack.enter_context(gateway.connect()).recv(6) == b"ready\n"
        with suppress(ConnectionError), gateway.connect() as stream:
            assert read_all(stream) == b""
    assert "limit" in [record["event"] for record in gateway.records()]


def test_only_a_tcp_connection_or_listener_is_taken_from_the_guest(start, tmp_path):
    gateway, far = start(Digest)
    request = wire.message({"op": "connect", "host": "a.localhost", "port": far.port})

    def hand_over(*things):
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(gateway.path)
            socket.send_fds(link, [request], [thing.fileno() for thing in things])
            assert read_all(link) == b""

    with (
        (tmp_path / "file").open("w") as file,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
        socket.socket() as unconnected,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        before = len(os.listdir("/dev/fd"))
        for things in ([file], [udp], [unix], [unconnected], [file] * 50):
            hand_over(*things)
        wait_until(lambda: len(os.listdir("/dev/fd")) <= before)
        assert gateway.records() == []
        with socket.create_connection(listener.getsockname(), 10) as client:
            with listener.accept()[0] as accepted:
                hand_over(accepted)
            assert client.recv(6) == b"ready\n"
        hand_over(listener)
        for _ in range(2):
            with socket.create_connection(listener.getsockname(), 10) as client:
                assert client.recv(6) == b"ready\n"
        listener.shutdown(socket.SHUT_RDWR)


def test_a_guest_that_cannot_hand_sockets_over_relays_them(start):
    gateway, far = start(Digest)
    guest = f"""
import sys, socket
from sandbox.guest import network, wire
wire.GATEWAY = {gateway.path!r}
request = {{"op": "connect", "host": "a.localhost", "port": {far.port}}}
door = socket.socket(fileno=int(sys.argv[1]))
network.Network(passes_sockets=False).serve([(door, request)], None)
"""
    data = b"\0" * 3_000_000
    with socket.create_server(("127.0.0.1", 0)) as door, ExitStack() as stack:
        command = [sys.executable, "-c", guest, str(door.fileno())]
        stack.callback(
            stack.enter_context(subprocess.Popen(command, pass_fds=[door.fileno()])).kill
        )
        with socket.create_connection(door.getsockname(), 10) as stream:
            stream.sendall(data)
            stream.shutdown(socket.SHUT_WR)
            assert read_all(stream).decode() == f"ready\n{hashlib.sha256(data).hexdigest()}"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
REQUESTS = st.fixed_dictionaries(
    {"op": st.sampled_from(["connect", "ports", "proxy", "host-port"]) | JSON},
    optional={"host": JSON, "port": st.integers(-1, 70000) | JSON},
).map(wire.message)
WORDS = [b"GET ", b"CONNECT ", b"http://", b"[", b":", b"x", b"\xff", b" HTTP/1.1\r\n", b"\r\n"]
WORDS += [b"Host: x\r\n", b"Content-Length: 1\r\n", b"Upgrade: x\r\n", b"\x16\x03\x01\x00\x04\x01"]
NOISE = st.lists(st.sampled_from(WORDS) | st.binary(max_size=8), max_size=12).map(b"".join)


def test_any_bytes_on_the_link_leave_the_gateway_working(start, monkeypatch):
    gateway, far = start(Echo)
    crashes = []
    monkeypatch.setattr(sys, "unraisablehook", crashes.append)
    valid = [
        wire.message({"op": "proxy"}),
        wire.message({"op": "connect", "host": "a.localhost", "port": far.port}),
        wire.HEADER.pack(wire.MESSAGE, 1 << 31),
        wire.frame(wire.MESSAGE, b"[" * 4000),
        b"",
    ]
    before = len(os.listdir("/dev/fd"))

    @settings(quick, max_examples=500)
    @given(st.sampled_from(valid) | REQUESTS, NOISE)
    def send(request, noise):
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(10)
            link.connect(gateway.path)
            with suppress(ConnectionError):
                link.sendall(request + noise)
                link.shutdown(socket.SHUT_WR)
            read_all(link)

    send()
    wait_until(lambda: len(os.listdir("/dev/fd")) <= before)
    assert crashes == []
    with gateway.connect() as stream:
        stream.sendall(b"\0")
        assert stream.recv(1) == b"\0"


@quick
@given(st.integers(0, 400), st.binary(max_size=4), st.integers(0, 4))
def test_a_damaged_client_hello_is_refused_or_read(at, patch, cut):
    data = hello("a.test")
    assert tls.server_names(data) == [b"a.test"]
    assert tls.server_names(data[:at]) is None or at >= len(data)
    with suppress(ValueError):
        names = tls.server_names(data[:at] + patch + data[at + cut :])
        assert all(isinstance(name, bytes) for name in names or ())


@quick
@given(st.integers(0, 30), st.binary(max_size=6))
def test_the_resolver_survives_any_query(at, patch):
    query = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + b"\x01A\x04test\0\0\1\0\1"
    assert dns.answer(query, {"a.test": "127.128.0.2"}.get).endswith(bytes([127, 128, 0, 2]))
    for damaged in (query[:at] + patch, query[:at] + patch + query[at:]):
        reply = dns.answer(damaged, lambda name: "127.128.0.2")
        assert reply is None or reply[:2] == damaged[:2]


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "a.test", False),
        ("", "localhost", True),
        ("", "127.0.0.2", True),
        ("*", "a.test", True),
        ("x.test, A.test", "b.a.test", True),
        (".a.test", "a.test", True),
        ("*.a.test", "b.a.test", True),
        ("a.test", "ba.test", False),
        ("a.test:80", "a.test", False),
        ("<local>,10.0.0.0/8", "10.1.1.1", True),
    ],
)
def test_no_proxy(no_proxy, host, direct):
    environ = {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy}
    assert (upstream.proxy_for(host, 443, environ) is None) is direct


def test_dialling_through_a_proxy_keeps_its_password_out_of_errors():
    with serving(Digest) as far, serving(Proxy, hosts={"a.test": "127.0.0.1"}) as proxy:
        environ = {"HTTPS_PROXY": f"http://me:p%40ss@127.0.0.1:{proxy.port}"}
        with upstream.dial("a.test", far.port, environ) as stream:
            assert stream.recv(6) == b"ready\n"
        assert proxy.seen == [(f"CONNECT a.test:{far.port} HTTP/1.1", "Basic bWU6cEBzcw==")]
        with pytest.raises(OSError, match=rf"^the proxy 127.0.0.1:{proxy.port} answered 403$"):
            upstream.dial("b.test", far.port, environ)
    with pytest.raises(OSError, match="HTTPS_PROXY is not of the form") as caught:
        upstream.proxy_for("a.test", 1, {"HTTPS_PROXY": "socks5://me:secret@127.0.0.1"})
    assert "secret" not in str(caught.value)
