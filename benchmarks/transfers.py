"""`npm ci` and a streamed model reply: through the gateway, and with the host's own network."""

import base64
import hashlib
import io
import json
import random
import tarfile
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from timing import medians, ms, run, table

PACKAGES, FILES = 200, 20
EVENTS, PACE = 1000, 0.001  # ten times as fast as a fast model
# Where Claude Code is told to send its requests, and with which token.
BROKER = """read URL TOKEN < <(jq -r '.env.ANTHROPIC_BASE_URL + " " + .env.ANTHROPIC_AUTH_TOKEN' \
    /etc/claude-code/managed-settings.json)"""


def package(name, chance):
    files = {f"{n}.js": base64.b64encode(chance.randbytes(3000)) for n in range(FILES)}
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0"}).encode()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, data in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return archive.getvalue()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def begin(self, size):
        self.send_response(200)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def do_GET(self):
        data = self.server.packages[self.path.strip("/").removesuffix(".tgz")]
        self.begin(len(data))
        self.wfile.write(data)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        event = b"data: " + b"x" * 120 + b"\n\n"
        self.begin(EVENTS * len(event))
        began = time.perf_counter()
        for number in range(EVENTS):
            time.sleep(max(0, began + number * PACE - time.perf_counter()))
            self.wfile.write(event)

    def log_message(self, *args):
        pass


def write_project(place, url, packages):
    manifest = {"name": "app", "dependencies": dict.fromkeys(packages, "1.0.0")}
    locked = {
        f"node_modules/{name}": {
            "version": "1.0.0",
            "resolved": f"{url}/{name}.tgz",
            "integrity": f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}",
        }
        for name, data in packages.items()
    }
    place.mkdir()
    (place / "package.json").write_text(json.dumps(manifest))
    lock = {"name": "app", "lockfileVersion": 3, "packages": {"": manifest, **locked}}
    (place / "package-lock.json").write_text(json.dumps(lock))


def transfers(scratch, peers):
    """Both sides run in the same image and time themselves, so only the path differs."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket.listen(128)
    chance = random.Random(0)
    server.packages = {f"p{n}": package(f"p{n}", chance) for n in range(PACKAGES)}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    port, place = server.server_port, scratch / "transfers"
    url = f"http://localhost:{port}"
    write_project(place, url, server.packages)
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "made-up"}

    def inside(script, *options):
        timed = f"{BROKER}; TIMEFORMAT=%R; {{ time {script} >/dev/null 2>&1; }} 2>&1"
        argv = ("sandbox", "--agent=claude", *options, "run", "bash", "-ec", timed)
        return float(run(*argv, cwd=place, env=env))

    install = "npm ci --cache /tmp/cache --no-audit --no-update-notifier"
    post = 'curl -fsN -d {{}} -H "x-api-key: $TOKEN" {}/v1/messages'
    works = {
        f"`npm ci`, {PACKAGES} packages": (install, install, f"--host-port={port}"),
        f"a reply of {EVENTS:,} events": (post.format(url), post.format("$URL")),
    }
    rows = []
    for name, (direct, *ours) in works.items():
        ways = {"direct": partial(inside, direct, "--network=host"), "ours": partial(inside, *ours)}
        times = medians(ways, rounds=7)
        rows.append((name, *map(ms, times.values()), f"{times['ours'] / times['direct']:.2f}"))
    server.shutdown()
    return table(("Work", "Direct, ms", "Through the gateway, ms", "Ratio"), rows)
