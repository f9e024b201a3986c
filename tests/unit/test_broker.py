"""The broker between a real HTTP client and a real server."""

import http.client
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler

import pytest
import trustme
from servers import read_all, serving
from support import wait_until

from sandbox.agents.credential import Credential
from sandbox.gateway.audit import AuditLog
from sandbox.gateway.broker import Broker
from sandbox.gateway.broker_upstream import Outbound

SECRET = "sk-made-up-secret"
MODEL = "/codex/openai/v1/responses"
TOKEN = {"Authorization": "Bearer token"}


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def do_POST(self):
        self.server.seen.append((self.path, self.headers, self.client_address))
        self.server.thread = threading.current_thread()
        act = self.headers["X-Act"]
        if act == "stream":
            self.server.seen.append(self.rfile.read(5))
            self.server.seen.append(self.rfile.read(5))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n")
            self.server.seen.append(("closed", self.rfile.read()))
            return
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = f"bad key {self.headers['Authorization']}".encode() if act == "401" else b"ok"
        self.send_response(int(act or 200))
        self.send_header("Location", "/elsewhere")
        self.send_header("Set-Cookie", "session=1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = bool(self.headers["X-Hang-Up"])


@pytest.fixture
def connect(tmp_path):
    """Gives a provider, and a client of a broker before it."""

    def connect(tls=None, pem=""):
        provider = stack.enter_context(serving(Provider, tls=tls))
        url = f"{'https' if tls else 'http'}://localhost:{provider.port}/base?version=1"
        routes = {"codex/openai": Credential("openai", "API key", "test", url, SECRET)}
        broker, log = Broker("token", routes.get, Outbound({}, pem)), AuditLog(tmp_path)

        class Door(socketserver.BaseRequestHandler):
            def handle(self):
                broker.serve(self.request, log)

        client = http.client.HTTPConnection(
            "127.0.0.1", stack.enter_context(serving(Door)).port, 10
        )
        stack.callback(client.close)
        return provider, client

    with ExitStack() as stack:
        yield connect


def ask(client, path=MODEL, method="POST", headers=TOKEN, body=b"{}"):
    client.request(method, path, body, headers)
    response = client.getresponse()
    return response.status, response.read(), response.headers


def test_the_credential_replaces_whatever_names_an_account(connect, tmp_path):
    provider, client = connect()
    sent = {"Host": "elsewhere.test", "Cookie": "a=b", "OpenAI-Project": "other", "X-Own": "1"}
    status, body, headers = ask(client, f"{MODEL}?beta=true", headers=TOKEN | sent)
    assert (status, body, headers["Set-Cookie"]) == (200, b"ok", None)
    [(path, seen, _)] = provider.seen
    assert path == "/base/responses?version=1&beta=true"
    assert {name.lower(): value for name, value in seen.items()} == {
        "host": f"localhost:{provider.port}",
        "authorization": f"Bearer {SECRET}",
        "accept-encoding": "identity",
        "content-length": "2",
        "x-own": "1",
    }
    log = (tmp_path / "0.jsonl").read_text()
    assert "/responses" in log and SECRET not in log


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("POST", MODEL, {}, 401),
        ("POST", MODEL, {"Authorization": "Bearer other"}, 401),
        ("POST", "/claude/anthropic/v1/messages", TOKEN, 403),
        ("DELETE", MODEL, TOKEN, 404),
        ("POST", "/codex/openai/v1/files", TOKEN, 404),
        ("POST", f"{MODEL}/../files", TOKEN, 404),
        ("POST", f"{MODEL}%2f..%2ffiles", TOKEN, 404),
        ("POST", f"http://localhost{MODEL}", TOKEN, 404),
    ],
)
def test_only_model_requests_with_the_token_are_relayed(connect, method, path, headers, status):
    provider, client = connect()
    assert ask(client, path, method, headers, b"x" * 1_000_000)[0] == status
    assert provider.seen == []
    assert ask(client)[0] == 200


def test_a_redirect_is_not_followed_or_passed_on(connect):
    provider, client = connect()
    status, _, headers = ask(client, headers=TOKEN | {"X-Act": "307"})
    assert (status, headers["Location"], len(provider.seen)) == (400, None, 1)


def test_an_error_that_quotes_the_key_is_redacted(connect):
    _, client = connect()
    assert ask(client, headers=TOKEN | {"X-Act": "401"})[:2] == (401, b"bad key Bearer [withheld]")


def test_both_ways_stream_and_a_cancelled_turn_reaches_the_provider(connect):
    provider, client = connect()
    with socket.create_connection((client.host, client.port), 10) as stream:
        head = f"POST {MODEL} HTTP/1.1\r\nHost: x\r\nx-api-key: token\r\nX-Act: stream\r\n"
        stream.sendall(f"{head}Content-Length: 10\r\n\r\nfirst".encode())
        wait_until(lambda: b"first" in provider.seen)
        stream.sendall(b"later")
        received = b""
        while not received.endswith(b"hi\r\n"):
            received += stream.recv(100)
    wait_until(lambda: ("closed", b"") in provider.seen)


def test_a_body_has_one_length(connect):
    provider, client = connect()
    with socket.create_connection((client.host, client.port), 10) as stream:
        head = f"POST {MODEL} HTTP/1.1\r\nHost: x\r\nx-api-key: token\r\nConnection: close\r\n"
        framing = "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
        stream.sendall((head + framing).encode())
        read_all(stream)
    assert provider.seen[0][1]["Content-Length"] is None


def test_the_providers_connection_is_reused_until_it_closes(connect):
    provider, client = connect()
    ask(client)
    ask(client, headers=TOKEN | {"X-Hang-Up": "1"})
    wait_until(lambda: not provider.thread.is_alive())
    assert ask(client)[0] == 200
    first, second, third = (port for _, _, port in provider.seen)
    assert first == second != third


@pytest.mark.parametrize(
    ("name", "trusted", "status"),
    [("localhost", True, 200), ("localhost", False, 400), ("other.test", True, 400)],
)
def test_the_providers_certificate_is_verified(connect, name, trusted, status):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    provider, client = connect(context, authority.cert_pem.bytes().decode() if trusted else "")
    answer = ask(client)
    assert answer[0] == status and len(provider.seen) == (status == 200)
    assert status == 200 or b"certificate is not trusted" in answer[1]
