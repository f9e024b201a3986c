"""The broker's HTTP plumbing: one end of a connection, and verified connections outwards."""

from __future__ import annotations

import os
import selectors
import socket
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import h11

from sandbox.agents.credential import Address
from sandbox.config import rules
from sandbox.gateway import upstream

if TYPE_CHECKING:
    from ssl import SSLContext

CHUNK = 64 << 10
SYSTEM_ROOTS = "/etc/ssl/cert.pem"  # macOS's; python.org's Python starts with no roots there


class Peer:
    def __init__(self, stream: socket.socket, role: Literal["client", "server"]) -> None:
        self.stream = stream
        ours = h11.CLIENT if role == "client" else h11.SERVER
        self.http = h11.Connection(ours, max_incomplete_event_size=CHUNK)

    def send(self, *events: h11.Event) -> None:
        self.stream.sendall(b"".join(self.http.send(event) or b"" for event in events))

    def receive(self, watched: Peer | None = None) -> object:
        """The next event. Stops waiting if `watched` hangs up, so that a cancelled turn ends."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            # A read takes a whole TLS record, so no data hides from the selector.
            woken = watched and self.stream.fileno() not in readable(None, self, watched)
            if watched and woken and not watched.stream.recv(1, socket.MSG_PEEK):
                raise ConnectionAbortedError("the client left")
            self.http.receive_data(self.stream.recv(CHUNK))
        return event

    def body(self, watched: Peer | None = None) -> Iterator[bytes]:
        while isinstance(event := self.receive(watched), h11.Data):
            yield event.data

    def start_body(self, limit: int) -> bytes:
        """The body, cut short if it passes the limit."""
        data = b""
        for chunk in self.body():
            data += chunk
            if len(data) > limit:
                break
        return data

    def next_cycle(self) -> bool:
        """Get ready for another request, if the connection can carry one."""
        if done := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return done


def readable(timeout: int | None, *peers: Peer) -> list[int]:
    with selectors.DefaultSelector() as selector:
        for peer in peers:
            selector.register(peer.stream, selectors.EVENT_READ)
        return [key.fd for key, _ in selector.select(timeout)]


class Outbound(NamedTuple):
    environ: Mapping[str, str]
    extra_pem: str

    def connect(self, address: Address) -> Peer:
        """Raises OSError."""
        # A proxy is for TLS: through it, a plain request would show it the credential.
        stream = upstream.dial(address.host, address.port, self.environ if address.tls else {})
        if address.tls:
            stream.settimeout(upstream.TIMEOUT)
            stream = trust(self.extra_pem).wrap_socket(stream, server_hostname=address.host)
            stream.settimeout(None)
        return Peer(stream, "client")


@cache
def trust(extra_pem: str) -> SSLContext:
    import ssl

    context = ssl.create_default_context()
    if os.path.exists(SYSTEM_ROOTS):
        context.load_verify_locations(SYSTEM_ROOTS)
    if extra_pem:
        context.load_verify_locations(cadata=extra_pem)
    return context


def authority(address: Address) -> str:
    return rules.join(address.host, address.port).removesuffix(":443" if address.tls else ":80")
