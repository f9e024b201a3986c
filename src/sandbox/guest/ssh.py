"""SSH's ProxyCommand, run as a script: ssh.py PROXY_HOST PROXY_PORT HOST PORT.

It lets SSH use any port and bare addresses, and say why a connection was refused. It copies the
bytes itself, because ProxyUseFdpass would also apply to a ProxyCommand of the user's own.
"""

import os
import socket
import sys
from _thread import start_new_thread
from contextlib import suppress

CHUNK = 1 << 18


def main(proxy_host: str, proxy_port: str, host: str, port: str) -> str | None:
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    stream = socket.create_connection((proxy_host, int(proxy_port)))
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stream.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    reader = stream.makefile("rb")
    status = reader.readline()
    while reader.readline().strip():
        pass
    if not status.startswith(b"HTTP/1.1 200"):
        return reader.read().decode().strip()
    start_new_thread(send, (stream,))
    while data := reader.read1(CHUNK):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    return None


def send(stream: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, CHUNK):
            stream.sendall(data)
        stream.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except OSError as error:
        sys.exit(f"sandbox: the connection through the gateway failed: {error}")
