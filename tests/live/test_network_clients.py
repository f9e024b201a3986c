"""Real programs through the gateway."""

import getpass
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile

import pytest
from servers import Digest, Proxy, serving
from sites import AUTHORITY, NO_PROXY_VARIABLES, TRUST, log, refusals, site
from support import wait_until

pytestmark = pytest.mark.slow

CLIENTS = """
cd "$(mktemp -d)"
curl -fsS http://$SITE/ https://$SITE/
git ls-remote https://$SITE/repo.git main | cut -f2
pip install -q --no-cache-dir --target pip --index-url https://$SITE/simple demo; ls pip/demo.py
uv pip install -q --no-cache --target uv --index-url https://$SITE/simple demo; ls uv/demo.py
npm install --silent --no-audit --cache npm --registry https://$SITE/npm/ pnpm; ls node_modules
COREPACK_HOME=$PWD COREPACK_NPM_REGISTRY=https://$SITE/npm COREPACK_INTEGRITY_KEYS=0 \
    corepack pnpm@9.9.9
node -e '
for (const scheme of ["http", "https"])
    process.stdout.write(await (await fetch(`${scheme}://${process.env.SITE}/`)).text())
for (const scheme of ["ws", "wss"]) {
    const socket = new WebSocket(`${scheme}://${process.env.SITE}/socket`)
    socket.onopen = () => socket.send(scheme)
    console.log((await new Promise(resolve => socket.onmessage = resolve)).data)
}
process.exit()' --input-type=module
"""

HALF_CLOSE = """
import hashlib, os, socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as stream:
    assert stream.recv(6) == b"ready\\n"
    data = b"\\0" + os.urandom(20_000_000)
    stream.sendall(data)
    stream.shutdown(socket.SHUT_WR)
    print(stream.makefile().read() == hashlib.sha256(data).hexdigest())
"""


def publish_packages(root, name):
    """A Python package `demo`, and an npm package `pnpm` that corepack can run."""
    (root / "simple/demo").mkdir(parents=True)
    wheel = "demo-1.0-py3-none-any.whl"
    (root / "simple/demo/index.html").write_text(f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')
    with zipfile.ZipFile(root / "simple/demo" / wheel, "w") as archive:
        archive.writestr("demo.py", "")
        archive.writestr("demo-1.0.dist-info/RECORD", "")
        archive.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(
            "demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
        )
    manifest = {"name": "pnpm", "version": "9.9.9", "bin": {"pnpm": "bin/pnpm.cjs"}}
    (root / "npm/pnpm/-").mkdir(parents=True)
    tarball = root / "npm/pnpm/-/pnpm-9.9.9.tgz"
    with tarfile.open(tarball, "w:gz") as archive:
        files = {"package.json": json.dumps(manifest), "bin/pnpm.cjs": "console.log('corepack')"}
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    manifest["dist"] = {
        "tarball": f"https://{name}/{tarball.relative_to(root)}",
        "shasum": hashlib.sha1(tarball.read_bytes()).hexdigest(),
    }
    index = {"name": "pnpm", "dist-tags": {"latest": "9.9.9"}, "versions": {"9.9.9": manifest}}
    (root / "npm/pnpm/index.html").write_text(json.dumps(index))
    (root / "npm/pnpm/9.9.9").write_text(json.dumps(manifest))


@pytest.fixture
def root(sandbox, tmp_path):
    """A site's files: a bare repository. The workspace has the sites' authority as ca.pem."""
    sandbox.init_repo()
    sandbox.git("clone", "--quiet", "--bare", ".", tmp_path / "repo.git")
    sandbox.git("update-server-info", cwd=tmp_path / "repo.git")
    AUTHORITY.cert_pem.write_to_path(sandbox.workspace / "ca.pem")
    return tmp_path


@pytest.mark.parametrize(
    ("mode", "prelude"), [("practical", ""), ("strict", NO_PROXY_VARIABLES)], ids=["as is", "bare"]
)
def test_everyday_clients_need_no_settings(sandbox, root, mode, prelude):
    with site(root) as web:
        publish_packages(root, web.name)
        sandbox.config(network={"mode": mode, "allow": [web.name] if mode == "strict" else []})
        result = sandbox(
            "--env", f"SITE={web.name}", "run", "bash", "-ec", TRUST + prelude + CLIENTS
        )
    hello = [f"hello from {web.name}"] * 2
    installed = ["refs/heads/main", "pip/demo.py", "uv/demo.py", "pnpm", "corepack"]
    assert result.stdout.splitlines() == [*hello, *installed, *hello, "ws", "wss"]
    assert "Warning" not in result.stderr


def test_raw_sockets_half_close_and_streams_arrive_as_they_are_sent(sandbox):
    with site() as web, serving(Digest, web.address) as digest:
        sandbox.config(network={"allow": [f"{web.name}:{digest.port}"]})
        assert sandbox("run", "python3", "-c", HALF_CLOSE, web.name, digest.port).stdout == "True\n"
        sandbox.config(
            network={"mode": "strict", "allow": [f"{web.address}:{digest.port}", web.name]}
        )
        by_address = sandbox(
            "run", "python3", "-c", HALF_CLOSE, f"{web.address}.sandbox", digest.port
        )
        assert by_address.stdout == "True\n"
        assert sandbox.sh(f"curl -sN http://{web.name}/slow | head -n 20") == "tick\n" * 20


def test_git_over_ssh(sandbox, root):
    for key in (root / "host_key", sandbox.workspace / "key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with site() as web:
        options = {
            "ListenAddress": web.address,
            "HostKey": root / "host_key",
            "AuthorizedKeysFile": sandbox.workspace / "key.pub",
            "StrictModes": "no",
            "UsePAM": "yes",  # without it, an account with no password counts as locked
            "PidFile": "none",
        }
        command = [shutil.which("sshd"), "-De", "-f/dev/null", "-p22", "-p2222"]
        command += [f"-o{name}={value}" for name, value in options.items()]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sshd:
            try:
                assert "listening" in sshd.stderr.readline()
                sandbox.config(network={"mode": "strict", "allow": [f"{web.name}:22"]})
                remote = f"ssh://{getpass.getuser()}@{web.name}"
                script = f"""
                    export GIT_SSH_COMMAND='ssh -i key -o StrictHostKeyChecking=no'
                    git ls-remote {remote}{root}/repo.git main
                    git ls-remote {remote}:2222{root}/repo.git main
                    GIT_SSH_COMMAND+=' -o ProxyCommand=none'
                    git ls-remote {remote}{root}/repo.git main
                """
                result = sandbox("run", "bash", "-c", script, check=False)
            finally:
                sshd.terminate()
    assert result.stdout.split()[1::2] == ["refs/heads/main"] * 2, result.stderr
    assert f"{web.name}:2222 is refused (mode strict)" in result.stderr
    assert refusals(sandbox) == {(web.name, 2222, "mode strict")}


def test_the_hosts_proxy_is_used_and_its_password_stays_outside(sandbox, root):
    with (
        site(aliases=["outside.test"]) as web,
        site() as near,
        site(private=True) as mirror,
        serving(Proxy, hosts={"outside.test": web.address, mirror.name: mirror.address}) as proxy,
    ):
        url = f"http://me:hunter2@127.0.0.1:{proxy.port}"
        sandbox.env |= {"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": near.name}
        script = f"""
            env | grep -c hunter2 || true
            curl -fsS https://outside.test/ http://outside.test/ https://{near.name}/
            curl -fsS --noproxy '*' https://outside.test/ http://outside.test/
            node -e 'fetch("http://outside.test/").then(r => r.text()).then(console.log)' | grep .
            curl -fs https://{mirror.name}/ || curl -fs https://wiki/ || echo refused
        """
        lines = sandbox.sh(TRUST + script).splitlines()
    through = ["hello from outside.test", "from the proxy"]
    assert lines == ["0", *through, f"hello from {near.name}", *through, through[1], "refused"]
    asked = ["CONNECT outside.test:443 HTTP/1.1", "GET http://outside.test/ HTTP/1.1"]
    assert set(proxy.seen) == {(line, "Basic bWU6aHVudGVyMg==") for line in asked}
    records = wait_until(lambda: [r for r in log(sandbox) if r.get("proxy")])
    assert {record["proxy"] for record in records} == {f"127.0.0.1:{proxy.port}"}
    assert "hunter2" not in sandbox("log").stdout


@pytest.mark.parametrize("auth", ["broker", "mount"])
def test_a_model_on_the_hosts_loopback_answers_with_the_network_off(sandbox, model, auth):
    sandbox.config(auth=auth, network={"mode": "off"})
    sandbox("exec", "say hello")
    assert model.requests()
