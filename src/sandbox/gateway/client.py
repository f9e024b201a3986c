"""Reading a client's HTTP requests. Replies are never parsed: they pass as bytes."""

from __future__ import annotations

import socket
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import h11

MAX_HEAD = 64 << 10
CHUNK = 64 << 10

_TO_ASCII = bytes(range(128)) + b"_" * 128


class Request(NamedTuple):
    method: bytes
    target: bytes
    version: bytes
    headers: tuple[tuple[bytes, bytes], ...]

    def header(self, name: bytes) -> bytes | None:
        return next((value for key, value in self.headers if key.lower() == name), None)

    def head(self) -> bytes:
        return b"%s %s HTTP/%s\r\n%s" % (*self[:3], _block(self.headers))


class Client:
    """Its methods raise ValueError for bytes that are not HTTP."""

    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        self.unread = b""  # received, and not yet passed on

    def more(self) -> bool:
        """Add to `unread`. False at the end of the input."""
        if len(self.unread) > MAX_HEAD:
            raise ValueError("the opening is too long")
        data = self.stream.recv(CHUNK)
        self.unread += data
        return bool(data)

    def take(self) -> bytes:
        data, self.unread = self.unread, b""
        return data

    def request(self) -> Request | None:
        """The head of the next request, or None at the end of the input. Read `body` next."""
        while b"\n" not in self.unread:
            if not self.more():
                self.take()
                return None
        line, _, rest = self.take().partition(b"\n")
        # A parser for each request, because h11 would otherwise want to see the replies.
        self._parser = h11.Connection(h11.SERVER, MAX_HEAD)
        # curl sends a query's UTF-8 as it is, which servers accept and h11 does not.
        self._parser.receive_data(b"%s\n%s" % (line.translate(_TO_ASCII), rest))
        event = self._event()
        assert isinstance(event, h11.Request)
        target = line.split(b" ")[1]
        request = Request(event.method, target, event.http_version, (*event.headers.raw_items(),))
        self._chunked = request.header(b"transfer-encoding") is not None
        if self._chunked and request.header(b"content-length") is not None:
            raise ValueError("a request with two lengths")
        return request

    def body(self) -> Iterator[bytes]:
        """The request's body as it goes on the wire."""
        while isinstance(event := self._event(), h11.Data):
            yield b"%x\r\n%s\r\n" % (len(event.data), event.data) if self._chunked else event.data
        if self._chunked and isinstance(event, h11.EndOfMessage):
            yield b"0\r\n" + _block(event.headers.raw_items())
        self.unread = self._parser.trailing_data[0]

    def _event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(self.stream.recv(CHUNK))
        except h11.RemoteProtocolError:
            raise ValueError("malformed HTTP") from None
        return event


def _block(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%s: %s\r\n" % pair for pair in headers) + b"\r\n"
