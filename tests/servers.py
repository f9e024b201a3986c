"""Small servers for network tests, each in threads of the test's own process."""

import base64
import hashlib
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from urllib.parse import urlsplit

from sandbox.guest.relay import Relay


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024
    tls = None

    def finish_request(self, request, client_address):
        with suppress(OSError):
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)


@contextmanager
def serving(handler, address="127.0.0.1", port=0, **attributes):
    """A running server. `.seen` lists what its handler was asked."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    kind = type("Server", (Server,), {"address_family": family})
    with kind((address, port), handler) as server:
        vars(server).update(port=server.server_address[1], seen=[], **attributes)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.server.seen.append(data)
            self.request.sendall(data)


class Digest(socketserver.StreamRequestHandler):
    """Speaks first, and answers only once the client has closed its half."""

    def handle(self):
        self.wfile.write(b"ready\n")
        self.wfile.write(hashlib.sha256(self.rfile.read()).hexdigest().encode())


class Web(SimpleHTTPRequestHandler):
    """Serves `server.root`, and a few paths of its own."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        if self.path == "/":
            self.reply(f"hello from {self.headers['Host']}\n".encode())
        elif self.path == "/socket":
            self.websocket()
        elif self.path == "/slow":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            while True:
                self.wfile.write(b"tick\n")
                time.sleep(0.05)
        else:
            self.directory = self.server.root
            super().do_GET()

    def do_POST(self):
        if self.headers["Transfer-Encoding"] == "chunked":
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            body = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(hashlib.sha256(body).hexdigest().encode())

    def websocket(self):
        """Echoes one short message."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n"
            % base64.b64encode(hashlib.sha1(key.encode()).digest())
        )
        size = self.rfile.read(2)[1] & 0x7F
        mask = self.rfile.read(4)
        text = bytes(byte ^ mask[n % 4] for n, byte in enumerate(self.rfile.read(size)))
        self.wfile.write(bytes([0x81, size]) + text)
        self.close_connection = True


class Proxy(BaseHTTPRequestHandler):
    """A company's proxy. It reaches only `server.hosts`, a map from names to addresses."""

    def log_message(self, *args):
        pass

    def do_CONNECT(self):
        self.server.seen.append((self.requestline, self.headers["Proxy-Authorization"]))
        target = urlsplit(f"//{self.path}")
        if target.hostname not in self.server.hosts:
            self.send_error(403)
            return
        with socket.create_connection((self.server.hosts[target.hostname], target.port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            Relay(self.connection, far).finish()

    def do_GET(self):
        self.server.seen.append((self.requestline, self.headers["Proxy-Authorization"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nfrom the proxy\n")


def read_all(stream):
    """What arrives until the stream ends or is reset."""
    data = b""
    with suppress(ConnectionResetError):
        while more := stream.recv(65536):
            data += more
    return data
