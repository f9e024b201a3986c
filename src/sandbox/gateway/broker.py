"""The credential broker: it adds the real credential to model requests, and to nothing else.

A request names a route and a model endpoint. It never chooses the host: that comes with the
credential. Whatever the sandbox sends is hostile.
"""

from __future__ import annotations

import json
import re
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from hmac import compare_digest

import h11

from sandbox.agents.credential import Address, Credential, address
from sandbox.errors import SandboxError
from sandbox.gateway.audit import AuditLog
from sandbox.gateway.broker_upstream import Outbound, Peer, authority, readable

TARGET = re.compile(r"/(?P<route>[\w-]+/[\w-]+)/v1(?P<path>/[^?]*)(?:\?(?P<query>[^#]*))?")
ENDPOINTS = {
    ("GET", "/models"),
    ("POST", "/responses"),
    ("POST", "/responses/compact"),
    ("POST", "/alpha/search"),  # Codex's web search
    ("POST", "/chat/completions"),
    ("POST", "/messages"),
    ("POST", "/messages/count_tokens"),
}
# Headers that belong to one hop, choose an account, or could give a request another meaning.
NOT_FORWARDED = re.compile(
    r"host|connection|keep-alive|te|trailer|upgrade|expect|proxy-.*|accept-encoding|(set-)?cookie"
    r"|authorization|(x-)?api-key|chatgpt-account-id|openai-(organization|project)"
    r"|forwarded|x-(forwarded|original|rewrite|http-method|method)(-.*)?"
)
MAX_ERROR = 1 << 20
RENEW_WITHIN = 60  # seconds
Headers = list[tuple[bytes, bytes]]


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class Broker:
    def __init__(
        self, token: str, find: Callable[[str], Credential | None], outbound: Outbound
    ) -> None:
        self.token, self.find, self.outbound = token.encode(), find, outbound
        self.remedy = ("", 0.0)  # the last token that came of a rejection, and when

    def serve(self, stream: socket.socket, log: AuditLog) -> None:
        exchange = Exchange(self, Peer(stream, "server"), log)
        try:
            with suppress(OSError, h11.ProtocolError):
                while isinstance(request := exchange.client.receive(), h11.Request):
                    exchange.answer(request)
                    if not exchange.client.next_cycle():
                        break
        finally:
            exchange.hang_up()

    def admit(self, request: h11.Request) -> re.Match[str]:
        offered = (v for name, v in request.headers if name in (b"authorization", b"x-api-key"))
        if not any(compare_digest(v.removeprefix(b"Bearer "), self.token) for v in offered):
            raise Refusal(401, "the request lacks this sandbox's placeholder token")
        target = TARGET.fullmatch(request.target.decode())
        if not target or (request.method.decode(), target["path"]) not in ENDPOINTS:
            raise Refusal(404, "only model requests are relayed")
        return target

    def credential(self, route: str, rejected: str | None = None) -> Credential:
        """The route's credential, renewed if it is about to expire or is the `rejected` one."""
        try:
            found = self.find(route)
            if found and found.login and (found.secret == rejected or is_due(found)):
                from sandbox.gateway.broker_renewal import renew

                renew(found.login, found.secret, self.outbound)
                found = self.find(route)
        except SandboxError as error:
            # With 400 an agent shows the message at once, and does not try again.
            raise Refusal(400, f"{error.problem} On the host: {error.fix}") from None
        if not found:
            raise Refusal(403, "this sandbox has no credential for that agent and provider")
        return found

    def recover(self, route: str, rejected: str) -> Refusal:
        """Renew a login that the provider rejects, unless that has just been tried."""
        token, when = self.remedy
        if rejected == token and time.monotonic() < when + RENEW_WITHIN:
            return Refusal(400, "The ChatGPT login is rejected. On the host: Run `sandbox login`.")
        self.remedy = self.credential(route, rejected).secret, time.monotonic()
        # The body has been streamed and is gone, so the agent has to send it again.
        return Refusal(500, "the login has been renewed; try again")


def is_due(credential: Credential) -> bool:
    return credential.expires is not None and credential.expires < time.time() + RENEW_WITHIN


class Exchange:
    """One client's connection, and the provider's that serves it."""

    def __init__(self, broker: Broker, client: Peer, log: AuditLog) -> None:
        self.broker, self.client, self.log = broker, client, log
        self.provider: tuple[Address, Peer] | None = None

    def hang_up(self) -> None:
        if self.provider:
            self.provider[1].stream.close()
            self.provider = None

    def answer(self, request: h11.Request) -> None:
        try:
            target = self.broker.admit(request)
            credential = self.broker.credential(target["route"])
            self.relay(request, target, credential)
        except Refusal as refusal:
            # The path is left out of the log: the sandbox chose it, and it may hold anything.
            self.log.write("model", status=refusal.status, reason=refusal.reason)
            self.hang_up()
            error = {"type": "sandbox_error", "message": f"sandbox: {refusal.reason}"}
            body = json.dumps({"type": "error", "error": error}).encode()
            if not self.client.http.they_are_waiting_for_100_continue:
                self.finish_reading()
            self.reply(refusal.status, [(b"content-type", b"application/json")], body, request)

    def finish_reading(self) -> None:
        """A client that is cut off while it sends reports that, and not our answer."""
        if self.client.http.their_state is h11.SEND_BODY:
            for _ in self.client.body():
                pass

    def reply(self, status: int, headers: Headers, body: bytes, request: h11.Request) -> None:
        headers = [*headers, (b"content-length", b"%d" % len(body))]
        data = [] if request.method == b"HEAD" else [h11.Data(body)]
        self.client.send(h11.Response(status_code=status, headers=headers), *data)
        self.client.send(h11.EndOfMessage())

    def connect(self, where: Address) -> Peer:
        if self.provider:
            known, peer = self.provider
            if known == where and peer.next_cycle() and not readable(0, peer):
                return peer
        self.hang_up()
        self.provider = where, self.broker.outbound.connect(where)
        return self.provider[1]

    def relay(self, request: h11.Request, target: re.Match[str], credential: Credential) -> None:
        where = address(credential.base_url)
        # Logged first: a request that cannot be recorded is not made.
        self.log.write("model", route=target["route"], path=target["path"])
        try:
            provider = self.connect(where)
            response = self.ask(provider, outgoing(request, target, where, credential))
        except (OSError, h11.ProtocolError) as error:
            raise unreachable(error) from None
        status = response.status_code
        if 300 <= status < 400:
            raise Refusal(400, "the model provider sent a redirect; correct its base URL")
        if status == 401 and credential.login:
            raise self.broker.recover(target["route"], credential.secret)
        headers = [(k, redact(v, credential)) for k, v in forwarded(response.headers)]
        if status >= 400:  # some providers quote the key that they reject
            self.log.write("model", route=target["route"], status=status)
            headers = [h for h in headers if h[0] not in (b"content-length", b"transfer-encoding")]
            if status == 401:  # or Claude Code tries for minutes, in silence
                headers = list((dict(headers) | {b"x-should-retry": b"false"}).items())
            body = redact(provider.start_body(MAX_ERROR), credential)[: MAX_ERROR // 2]
            self.reply(status, headers, body, request)
            return
        self.client.send(h11.Response(status_code=status, headers=headers))
        for chunk in provider.body(self.client):
            self.client.send(h11.Data(chunk))
        self.client.send(h11.EndOfMessage())

    def ask(self, provider: Peer, request: h11.Request) -> h11.Response:
        if self.client.http.they_are_waiting_for_100_continue:
            self.client.send(h11.InformationalResponse(status_code=100, headers=[]))
        provider.send(request)
        # A provider may answer and hang up before it has read everything.
        with suppress(OSError):
            for chunk in self.client.body():
                provider.send(h11.Data(chunk))
            provider.send(h11.EndOfMessage())
        self.finish_reading()
        while isinstance(event := provider.receive(self.client), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionError("it closed the connection")
        return event


def outgoing(
    request: h11.Request, target: re.Match[str], where: Address, credential: Credential
) -> h11.Request:
    ours = {"host": authority(where), "accept-encoding": "identity", **credential.all_headers()}
    theirs = [(k, v) for k, v in forwarded(request.headers) if k.decode() not in ours]
    query = "&".join(filter(None, (where.query, target["query"])))
    return h11.Request(
        method=request.method,
        target=where.path + target["path"] + (query and f"?{query}"),
        headers=[*((k.encode(), v.encode()) for k, v in ours.items()), *theirs],
    )


def forwarded(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    kept = [(k, v) for k, v in headers if not NOT_FORWARDED.fullmatch(k.decode().replace("_", "-"))]
    # With both, the next hop might end the body elsewhere and read the rest as a request.
    chunked = any(name == b"transfer-encoding" for name, _ in kept)
    return [(k, v) for k, v in kept if not (chunked and k == b"content-length")]


def redact(data: bytes, credential: Credential) -> bytes:
    query = (pair.partition("=")[2] for pair in address(credential.base_url).query.split("&"))
    for secret in (credential.secret, *credential.headers.values(), *query):
        if len(secret) >= 8:  # a shorter one protects nothing, and would match ordinary words
            data = data.replace(secret.encode(), b"[withheld]")
    return data


def unreachable(error: Exception) -> Refusal:
    if why := getattr(error, "verify_message", None):  # trying again would not help
        return Refusal(400, f"the model's certificate is not trusted ({why}); see `image.ca_certs`")
    # h11 quotes what it could not parse, which might be an echo of our request.
    why = error.strerror or error if isinstance(error, OSError) else "malformed HTTP"
    return Refusal(502, f"cannot reach the model provider: {why}")
