"""What a sandbox can and cannot reach. Every destination is a server that the test starts."""

import json
import os
import signal
import socketserver
import subprocess
import threading

import pytest
from servers import Web, serving
from sites import AUTHORITY, NO_PROXY_VARIABLES, TRUST, log, refusals, site
from support import TIMEOUT, wait_until

from sandbox.guest import dns

pytestmark = pytest.mark.slow

TRY = 'try() { curl -fs --max-time 60 "$@" || echo "failed $(($? == 28))"; }\n'
FAILED = "failed 0"  # and not by timing out

MANY = """
import socket, sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
together = Barrier(200)
def fetch(number):
    with socket.create_connection((sys.argv[1], 80), 60) as stream:
        stream.sendall(b"GET / HTTP/1.1\\r\\nHost: %d\\r\\n\\r\\n" % number)
        reader = stream.makefile("rb")
        reader.readline()
        together.wait(60)
        stream.shutdown(socket.SHUT_WR)
        return reader.read().endswith(b"hello from %d\\n" % number)
print(sum(ThreadPoolExecutor(200).map(fetch, range(1000))))
"""


def keeper(sandbox):
    (record,) = sandbox.state.glob("run/*/record.json")
    return json.loads(record.read_text())["pid"]


@pytest.mark.rootful
def test_by_default_only_public_addresses_answer(sandbox):
    with (
        site() as web,
        site(private=True) as mirror,
        serving(Web, "0.0.0.0") as own,
    ):
        closed = [
            (mirror.name, 80, "private address"),
            (mirror.address, 80, "private address"),
            ("own.test", own.port, "this host"),
            ("loopback.test", own.port, "this host"),
            ("127.0.0.1", own.port, "this host"),
        ]
        for host, port, _ in closed:
            subprocess.run(["curl", "-fso/dev/null", f"http://{host}:{port}/"], check=True)
        script = f"""
            tail -n +3 /proc/net/dev | cut -d: -f1 | xargs
            try http://{web.name}/; try http://{web.name}:8080/; try http://{web.address}/
            for target in {" ".join(f"{host}:{port}" for host, port, _ in closed)}; do
                try --noproxy '' http://$target/
            done
            try --noproxy '' 'http://[::ffff:{mirror.address}]/'
            {NO_PROXY_VARIABLES}
            try http://{mirror.name}/; try http://{web.address}/; try http://localhost:{own.port}/
        """
        result = sandbox("run", "bash", "-c", TRY + script)
    hello = [f"hello from {name}" for name in (web.name, f"{web.name}:8080", web.address)]
    assert result.stdout.splitlines() == ["lo", *hello, *[FAILED] * 9]
    assert (len(mirror.seen), len(own.seen)) == (2, 3)
    assert refusals(sandbox) == set(closed)
    assert f"sandbox policy allow {mirror.name}:80\n" in result.stderr


def test_strict_allows_only_the_names_in_the_rules(sandbox):
    AUTHORITY.cert_pem.write_to_path(sandbox.workspace / "ca.pem")
    with site() as web, site() as other, site(private=True) as mirror:
        allow = [f"{web.name.upper()}.", mirror.name, f"*.{mirror.name}", other.name]
        sandbox.config(network={"mode": "strict", "allow": allow, "block": [other.address]})
        www = f"www.{web.name}"
        script = f"""
            try https://{web.name}/; try https://{mirror.name}/
            try https://{www}/; try https://www.{mirror.name}/; try https://{other.name}/
            try http://{web.name}/ -H 'Host: {www}'
            try https://{www}/ --connect-to ::{web.name}:
        """
        lines = sandbox.sh(TRUST + TRY + script + NO_PROXY_VARIABLES + script).splitlines()
    assert lines == [f"hello from {web.name}", f"hello from {mirror.name}", *[FAILED] * 5] * 2
    assert (len(web.seen), len(mirror.seen), len(other.seen)) == (2, 2, 0)
    assert refusals(sandbox) == {
        (www, 443, "mode strict"),
        (f"www.{mirror.name}", 443, "private address"),
        (other.name, 443, f"block {other.address}"),
        (web.name, 80, f"Host header {www} differs"),
        (web.name, 443, f"TLS name {www} differs"),
    }


def test_off_ignores_allow_rules(sandbox):
    with site() as web:
        sandbox.config(network={"allow": [web.name]})
        assert sandbox.sh(f"{TRY}try http://{web.name}/", "--network=off") == f"{FAILED}\n"
    assert (web.seen, refusals(sandbox)) == ([], {(web.name, 80, "mode off")})


def test_rules_change_in_a_running_sandbox(sandbox):
    with site() as web:
        sandbox.config(network={"mode": "strict"})
        shell = sandbox.popen("run", "bash", stdin=subprocess.PIPE, bufsize=1)

        def ask(line):
            shell.stdin.write(f"{line}\n")
            return shell.stdout.readline().strip()

        assert ask(f"{TRY}try http://{web.name}:8080/") == FAILED
        (refusal,) = log(sandbox, "--refused")
        assert refusal["fix"] == f"sandbox policy allow {web.name}:8080"
        sandbox(*refusal["fix"].split()[1:])
        hello = f"hello from {web.name}:8080"
        assert ask(f"try http://{web.name}:8080/") == hello
        assert ask(f"{NO_PROXY_VARIABLES}try http://{web.name}:8080/") == hello

        assert ask(f"try -N http://{web.name}:8080/slow | (head -n 1; tail -n 1)") == "tick"
        sandbox("policy", "block", "--global", web.name)
        assert shell.stdout.readline().strip() == FAILED
        assert ask(f"try http://{web.name}:8080/") == FAILED
        stderr = shell.communicate("exit\n")[1]
    assert stderr.count(refusal["fix"]) == 1


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        def address_of(name):
            self.server.asked.add(name)
            return self.server.names.get(name)

        query, stream = self.request
        stream.sendto(dns.answer(query, address_of), self.client_address)


def test_names_are_looked_up_for_each_connection_and_only_if_allowed(sandbox):
    with (
        site() as first,
        site() as second,
        site(private=True) as mirror,
        socketserver.UDPServer(("127.0.0.53", 53), Resolver) as resolver,
    ):
        resolver.asked, resolver.names = set(), {}
        threading.Thread(target=resolver.serve_forever, args=(0.02,), daemon=True).start()
        sandbox.config(network={"mode": "strict", "allow": ["dead.test", "*.moving.test"]})
        sandbox("up")
        script = TRY + "try http://a.moving.test; try http://dead.test; try http://secret.test\n"
        for web in (first, second, mirror):
            resolver.names["a.moving.test"] = web.address
            answer = FAILED if web is mirror else "hello from a.moving.test"
            lines = sandbox.sh(script + NO_PROXY_VARIABLES + script).splitlines()
            assert lines == [answer, FAILED, FAILED] * 2
        resolver.shutdown()
    assert [len(web.seen) for web in (first, second, mirror)] == [2, 2, 0]
    assert "dead.test" in resolver.asked
    assert "secret.test" not in resolver.asked


def test_a_thousand_connections_finish_and_leave_nothing_open(sandbox):
    with site() as web:
        sandbox("up")
        sandbox.sh(f"curl -fsS http://{web.name}/")
        descriptors = f"/proc/{keeper(sandbox)}/fd"
        before = len(os.listdir(descriptors))
        assert sandbox("run", "python3", "-c", MANY, web.name).stdout == "1000\n"
        wait_until(lambda: len(os.listdir(descriptors)) <= before)
    wait_until(lambda: sum(record["event"] == "close" for record in log(sandbox)) == 1001)
    held = 'awk \'$4 == "01" || $4 == "08"\' /proc/net/tcp'  # established, or closed by the peer
    wait_until(lambda: sandbox.sh(held) == "")


def test_nothing_gets_out_once_the_gateway_is_dead(sandbox):
    with site() as web:
        loop = f"while :; do curl -fs http://{web.name}/; done"
        command = sandbox.popen("run", "bash", "-c", loop)
        assert command.stdout.readline() == f"hello from {web.name}\n"
        os.kill(keeper(sandbox), signal.SIGKILL)
        command.communicate(timeout=TIMEOUT)
        assert command.returncode == 125
        running = [sandbox.engine, "ps", "--format={{.Names}}"]
        name = next(sandbox.state.glob("workspaces/*")).name
        wait_until(lambda: name not in subprocess.check_output(running, text=True))


def test_the_log_is_complete_private_and_can_be_followed(sandbox):
    with site() as web:
        follower = sandbox.popen("log", "--follow", "--json")
        assert "Nothing has run" in follower.stderr.readline()
        script = f"curl -fsS http://{web.name}/; ls -R {sandbox.state}; exit 3 # hunter2"
        result = sandbox("run", "bash", "-c", script, check=False)
        followed = [json.loads(follower.stdout.readline()) for _ in range(4)]
    assert (result.returncode, result.stdout) == (3, f"hello from {web.name}\n")
    assert {record["version"] for record in followed} == {1}
    records = {record["event"]: record for record in followed}
    assert (records["start"]["program"], records["exit"]["status"]) == ("bash", 3)
    assert (records["connect"]["rule"], records["connect"]["address"]) == (
        "mode practical",
        web.address,
    )
    assert 0 < records["close"]["sent"] < records["close"]["received"]
    (file,) = sandbox.state.glob("workspaces/*/logs/*/*.jsonl")
    assert file.stat().st_mode & 0o777 == 0o600
    assert "hunter2" not in file.read_text()
    assert f'allowed {web.name}:80 rule="mode practical"' in sandbox("log").stdout


@pytest.mark.one_engine
def test_the_policy_commands(sandbox):
    def verdict(target, **options):
        result = sandbox("policy", "test", target, check=False, **options)
        return result.returncode, result.stdout.splitlines()[0]

    assert verdict("Site1.test.") == (0, "site1.test:443: allowed (mode practical)")
    assert verdict("http://mirror1.test/x") == (1, "mirror1.test:80: refused (private address)")
    assert verdict("localhost:3000") == (1, "localhost:3000: refused (this host)")
    assert "(host port 3000)" in sandbox("--host-port=3000", "policy", "test", "[::1]:3000").stdout
    sandbox("policy", "allow", "https://MIRROR1.test/")
    assert verdict("mirror1.test:1") == (0, "mirror1.test:1: allowed (allow mirror1.test)")
    (elsewhere := sandbox.workspace.parent / "elsewhere").mkdir()
    assert verdict("mirror1.test", cwd=elsewhere)[0] == 1

    sandbox("policy", "block", "--global", "*.test")
    assert verdict("site1.test", cwd=elsewhere) == (1, "site1.test:443: refused (block *.test)")
    assert "block rules do not apply" in sandbox("--network=host", "run", "true").stderr
    assert "still wins" in sandbox("policy", "allow", "site1.test").stderr
    assert "remove --global '*.test'" in sandbox("policy", "remove", "*.test", check=False).stderr
    sandbox("policy", "remove", "--global", "*.test")
    wrong = sandbox("policy", "allow", "site2.test", "https://site3.test/path", check=False)
    assert (wrong.returncode, "Write site3.test" in wrong.stderr) == (125, True)
    listed = json.loads(sandbox("policy", "list", "--json").stdout)["rules"]
    assert [row["rule"] for row in listed] == ["mirror1.test", "site1.test"]


@pytest.mark.one_engine
def test_a_proxy_that_cannot_be_used_is_named(sandbox):
    socks = {"HTTPS_PROXY": "socks5://127.0.0.1:1080"}
    said = sandbox("run", "curl", "https://site1.test", env=socks, check=False).stderr
    assert "1 connection failed: HTTPS_PROXY is not of the form" in said
    assert "HTTPS_PROXY is not" in sandbox("doctor", env=socks, check=False).stdout
