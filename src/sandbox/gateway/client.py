"""Reading a client's HTTP requests. Replies are never parsed: they pass as bytes."""

from __future__ import annotations

import socket
from collections.abc import Iterable, Iterator

import h11

MAX_HEAD = 64 << 10
CHUNK = 64 << 10

Headers = Iterable[tuple[bytes, bytes]]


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

    def request(self) -> h11.Request | None:
        """The head of the next request, or None at the end of the input. Read `body` next."""
        # A parser for each request, because h11 would otherwise want to see the replies.
        self._parser = h11.Connection(h11.SERVER, MAX_HEAD)
        if self.unread:
            self._parser.receive_data(self.take())
        event = self._event()
        if not isinstance(event, h11.Request):
            return None
        self._chunked = header(event, b"transfer-encoding") is not None
        if self._chunked and header(event, b"content-length") is not None:
            raise ValueError("a request with two lengths")
        return event

    def body(self) -> Iterator[bytes]:
        """The request's body as it goes on the wire."""
        while isinstance(event := self._event(), h11.Data):
            yield b"%x\r\n%s\r\n" % (len(event.data), event.data) if self._chunked else event.data
        if self._chunked and isinstance(event, h11.EndOfMessage):
            yield b"0\r\n%s\r\n" % lines(event.headers.raw_items())
        self.unread = self._parser.trailing_data[0]

    def _event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(self.stream.recv(CHUNK))
        except h11.RemoteProtocolError:
            raise ValueError("malformed HTTP") from None
        return event


def header(request: h11.Request, name: bytes) -> bytes | None:
    return next((value for key, value in request.headers if key == name), None)


def lines(headers: Headers) -> bytes:
    return b"".join(b"%s: %s\r\n" % pair for pair in headers)


def head(request: h11.Request, target: bytes, fields: bytes) -> bytes:
    return b"%s %s HTTP/%s\r\n%s\r\n" % (request.method, target, request.http_version, fields)
