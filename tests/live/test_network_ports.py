"""Host ports, published ports, and the user's own servers inside."""

import itertools
import os
import socket
import socketserver
from urllib.request import urlopen

import pytest
from engines import refusal
from servers import Web, read_all, serving
from sites import site
from support import TIMEOUT

from sandbox.guest.relay import reset_on_close

# A client and then a server. A server answers a word with itself, and after `cut` it resets.
INSIDE = """
import socket, struct, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
def ending(word):
    with socket.create_connection(("localhost", int(sys.argv[2]))) as stream:
        stream.sendall(word)
        stream.shutdown(socket.SHUT_WR)
        try:
            return stream.makefile().read()
        except ConnectionResetError:
            return "reset"
print(ending(b"end"), ending(b"cut"), flush=True)
while True:
    with listener.accept()[0] as stream:
        stream.sendall(word := stream.recv(3))
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", word == b"cut", 0))
"""


# Below the ports that the kernel gives out, and a range of its own for each worker.
PORTS = itertools.count(20000 + 100 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))
REMOTE = "CONTAINER_HOST" in os.environ


def modes(*names):
    """These, and `open` on Docker: Podman cannot set up its own network in a test namespace."""
    usable = os.environ.get("TEST_ENGINE") == "docker"
    names = [name for name in names if name != "host" or not REMOTE]
    return pytest.mark.parametrize("mode", [*names, *(["open"] if usable else [])])


@pytest.mark.rootful
@pytest.mark.skipif(not REMOTE, reason="this engine shares the host's own network")
@pytest.mark.parametrize("option", ["--host-port", "--publish"])
def test_ports_are_refused_where_the_engines_host_is_not_ours(sandbox, option):
    assert "--network open" in refusal(sandbox, "--network=host", option, 3000, "run", "true")


def fetch(url):
    with urlopen(url, timeout=TIMEOUT) as response:
        return response.read().decode()


@modes("off", "host")
def test_a_host_port_answers_at_localhost_and_no_other_does(sandbox, mode):
    with serving(Web) as granted, serving(Web, "::1", next(PORTS)) as six, serving(Web) as other:
        script = f"""
            curl -fsS http://localhost:{granted.port}/ http://localhost:{six.port}/
            node -e 'fetch("http://127.0.0.1:{granted.port}/").then(r => console.log(r.status))'
            curl -fso /dev/null http://localhost:{other.port}/ && echo open || echo closed
        """
        options = [f"--network={mode}", f"--host-port={granted.port}", f"--host-port={six.port}"]
        assert sandbox.sh(script, *options).splitlines() == [
            f"hello from localhost:{granted.port}",
            f"hello from localhost:{six.port}",
            "200",
            "open" if mode == "host" else "closed",
        ]


@pytest.mark.rootful
@modes("strict", "host")
def test_a_published_port_answers_on_the_hosts_loopback_only(sandbox, mode):
    (sandbox.workspace / "page").write_text("served inside")
    port = next(PORTS)
    serve = ["python3", "-um", "http.server", "--bind=127.0.0.1", port]
    server = sandbox.popen(f"--network={mode}", "--publish", port, "run", "--", *serve)
    assert "Serving" in server.stdout.readline()
    for host in ("localhost", "127.0.0.1", "[::1]")[: 2 if mode == "host" else 3]:
        assert fetch(f"http://{host}:{port}/page") == "served inside"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("own.test", port))
    server.terminate()
    server.wait()
    socket.create_server(("127.0.0.1", port)).close()


class Ending(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(word := read_all(self.request))
        if word == b"cut":
            reset_on_close(self.request)


@pytest.mark.one_engine
@pytest.mark.parametrize("link", ["socket", "stdio"])
def test_a_cut_connection_never_looks_complete(sandbox, link):
    def ask(word):
        with socket.create_connection(("127.0.0.1", port), TIMEOUT) as stream:
            stream.sendall(word)
            return b"".join(iter(lambda: stream.recv(9), b""))

    port = next(PORTS)
    with serving(Ending) as outside:
        options = ("--publish", port, "--host-port", outside.port)
        command = ("python3", "-c", INSIDE, port, outside.port)
        inside = sandbox.popen(*options, "run", *command, env={"SANDBOX_LINK": link})
        assert inside.stdout.readline() == "end reset\n"
    assert ask(b"end") == b"end"
    with pytest.raises(ConnectionResetError):
        ask(b"cut")


@pytest.mark.one_engine
def test_a_port_that_is_taken_stops_the_run(sandbox):
    with serving(Web, "::1") as taken:
        result = sandbox("--publish", taken.port, "run", "touch", "ran", check=False)
    assert result.returncode == 125
    assert (
        f"Cannot publish port {taken.port} on this host: Address already in use." in result.stderr
    )
    assert not (sandbox.workspace / "ran").exists()


def test_servers_inside_keep_their_ports_and_localhost_stays_local(sandbox):
    bind = """
import socket, sys
for port in sys.argv[2:]:
    with socket.create_server((sys.argv[1], int(port))) as server:
        socket.create_connection(("app.localhost", int(port)))
        server.settimeout(20)
        server.accept()
"""
    with site() as web:
        sandbox.config(network={"allow": ["db.test:5432"]})
        script = f"""
            curl -fsS http://{web.name}/
            python3 -c "$1" 0.0.0.0 22 80 443 5432 8080
            curl -fsS --noproxy '*' http://{web.name}/
            python3 -c "$1" 0.0.0.0 5432 8080
            python3 -c "$1" 127.0.0.1 22 80 443
            curl -s http://localhost/ || echo $?
        """
        result = sandbox("run", "bash", "-ec", script, "-", bind, input="")
    assert result.stdout == f"hello from {web.name}\n" * 2 + "7\n"
