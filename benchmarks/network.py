"""One download and 1,000 short connections: direct, through the gateway and through `srt`.

The server is this process, at a name that tests/namespace.sh provides. The client is curl, and it
times itself, so no tool's start-up is counted. Contenders take turns within each round.
"""

import json
import os
import socket
import statistics
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

HOST = "site40.test"
PORT = 8040
BLOCK = 16 << 20
SIZE = 64 * BLOCK
CONNECTIONS = 1000

# Each prints one line for each request: its status, size and seconds.
CURL = ["curl", "-sS", "-o", "/dev/null", "-w", "%{http_code} %{size_download} %{time_total}\n"]
CURL += ["--retry", "3", "--retry-connrefused"]  # srt can start a command before its own proxy
WORK = {
    "download": (f"http://{HOST}:{PORT}/large", 1, SIZE),
    "connections": (f"http://{HOST}:{PORT}/small?[1-{CONNECTIONS}]", CONNECTIONS, 2),
}


@contextmanager
def server():
    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, suppress(ConnectionError):
                    head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
                    if b"/large" not in client.recv(65536):
                        client.sendall(head % 2 + b"ok")
                        continue
                    client.sendall(head % SIZE)
                    for _ in range(SIZE // BLOCK):
                        client.sendfile(block, 0)

    with tempfile.TemporaryFile() as block, socket.create_server((HOST, PORT)) as listener:
        block.write(os.urandom(BLOCK))
        block.flush()
        threading.Thread(target=serve, daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)


def contenders(directory, srt):
    """What goes before the client's command line, for each way of running it."""
    settings = directory / "srt.json"
    network = {"allowedDomains": [HOST], "deniedDomains": []}
    filesystem = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings.write_text(json.dumps({"network": network, "filesystem": filesystem}))
    ours = ["sandbox", "--quiet", "run", "--"]
    return {
        "direct": [],
        "sandbox": ours,
        "sandbox, transparent": [*ours, "env", "no_proxy=*"],
        "srt": [srt, "--settings", str(settings), "--"],
    }


def measure(srt="srt", rounds=5):
    """Median seconds, by work and contender."""
    seconds = {work: {} for work in WORK}
    with tempfile.TemporaryDirectory() as name, server():
        directory = Path(name)
        place = {
            "cwd": directory / "project",
            "env": os.environ | {"XDG_STATE_HOME": f"{name}/state", "XDG_CONFIG_HOME": f"{name}/c"},
            "check": True,
            "text": True,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
        }
        place["cwd"].mkdir()
        subprocess.run(
            ["sandbox", "policy", "allow", f"{HOST}:{PORT}"], stderr=subprocess.PIPE, **place
        )
        prefixes = contenders(directory, srt)
        for _ in range(rounds):
            for work, (url, requests, size) in WORK.items():
                for contender, prefix in prefixes.items():
                    output = subprocess.run([*prefix, *CURL, url], **place).stdout
                    lines = [line.split() for line in output.splitlines()]
                    if [line[:2] for line in lines] != [["200", str(size)]] * requests:
                        raise RuntimeError(f"{contender} failed at {work}: {output[:200]}")
                    total = sum(float(line[2]) for line in lines)
                    seconds[work].setdefault(contender, []).append(total)
    return {
        work: {contender: statistics.median(times) for contender, times in results.items()}
        for work, results in seconds.items()
    }


def report(results):
    """The results as a Markdown table."""
    download, connections = results["download"], results["connections"]
    rows = [
        f"| {name} | {SIZE / download[name] / 1e6:,.0f} | {download['srt'] / download[name]:.1f} "
        f"| {CONNECTIONS / connections[name]:,.0f} | {connections['srt'] / connections[name]:.1f} |"
        for name in download
    ]
    head = "| Through | Download, MB/s | Times srt | Connections a second | Times srt |"
    return "\n".join([head, "|---|--:|--:|--:|--:|", *rows])
