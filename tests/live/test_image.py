"""What the images hold, and building them against mirrors that the tests serve."""

import base64
import json
import os
import ssl
import subprocess
from pathlib import Path

import pytest
import registries
import trustme
from engines import containers
from servers import Proxy, Web, serving
from sites import AUTHORITY, site
from support import wait_until

from sandbox import agents
from sandbox.engine.bootstrap import SUITE

CHECKOUT = Path(__file__).parents[2]
SMOKE = (CHECKOUT / "tests/smoke.sh").read_text()
SECRET = "made-up-mirror-password"


def engine(sandbox, *args):
    return subprocess.check_output([sandbox.engine, *args], env=sandbox.env)


def assert_no_secret_in_image(sandbox):
    """In no layer, and not in its settings or history either."""
    name = json.loads(sandbox("plan", "--json").stdout)["image"]
    archive = engine(sandbox, "save", name)
    assert b"online apt-install" in archive
    assert SECRET.encode() not in archive
    wait_until(lambda: not containers(sandbox))  # or the image is still in use
    engine(sandbox, "rmi", name)


@pytest.mark.rootful
def test_selftest_passes(sandbox):
    with site(sandbox.workspace) as online:
        command = [CHECKOUT / "selftest.sh", f"--online=http://{online.name}/"]
        result = subprocess.run(command, env=sandbox.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok    the tools of the minimal image work" in result.stdout
    assert f"ok    http://{online.name}/ answers" in result.stdout
    assert not list(sandbox.state.glob("workspaces/*/main"))


def test_user_level_installs_land_in_the_home_and_last(sandbox):
    (sandbox.workspace / "a.tgz").write_bytes(registries.npm_package("a", "1.0.0", "by_npm"))
    by_pip, by_uv = (registries.wheel(sandbox.workspace, name) for name in ("by_pip", "by_uv"))
    sandbox.sh(f"""
        npm install --global --offline ./a.tgz
        pip install --user --no-index {by_pip}
        uv tool install --offline {by_uv}
        corepack enable
    """)
    found = sandbox(
        "run", "--", "bash", "-lec", "type -p by_npm by_pip by_uv; by_npm; by_pip; by_uv"
    )
    assert found.stdout.splitlines() == [
        *(f"/var/sandbox/home/.local/bin/by_{tool}" for tool in ("npm", "pip", "uv")),
        *("by_npm 1.0.0", "by_pip", "by_uv"),
    ]


@pytest.mark.one_engine
def test_the_image_is_ready_for_terminals_and_quick_starts(sandbox):
    script = """
        for term in xterm-256color tmux-256color alacritty foot kitty; do tput -T $term colors; done
        ls "$(python3 -c 'import json; print(json.__cached__)')"
        file -L "$(type -p codex)" | grep ELF
        test ! -e /tmp/build
        test -s "$NODE_EXTRA_CA_CERTS"  # or Claude Code warns at every start
        cat /usr/share/sandbox/tools.md
    """
    output = sandbox.sh(script)
    assert f"- `codex` {agents.get('codex').version}" in output
    assert "chromium" not in output


@pytest.mark.slow
def test_each_client_trusts_a_configured_authority_and_only_then(sandbox):
    root = sandbox.home / "site"
    registries.wheel(root / "simple/tool", "tool")
    subprocess.run(["git", "init", "-q", "--bare", root / "repo"], check=True)
    sandbox.git("update-server-info", cwd=root / "repo")
    der, bundle = sandbox.home / "company.cer", sandbox.home / "others.pem"
    der.write_bytes(ssl.PEM_cert_to_DER_cert(AUTHORITY.cert_pem.bytes().decode()))
    bundle.write_bytes(trustme.CA().cert_pem.bytes() + trustme.CA().cert_pem.bytes())
    with site(root) as web:
        script = f"""
            url=https://{web.name}
            try() {{ if "$@" >&2; then echo $1; fi; }}
            try curl -sS $url &
            try git ls-remote $url/repo &
            try node -e "fetch('$url')" &
            try python3 -c "import urllib.request as r; r.urlopen('$url')" &
            try pip download -q --retries 0 --dest /tmp -i $url/simple tool &
            UV_HTTP_RETRIES=0 try uv pip install -q --target /tmp/uv -i $url/simple tool &
            wait; echo ran
        """
        assert sandbox.sh(script).split() == ["ran"]

        sandbox.config(image={"ca_certs": [bundle]})
        result = sandbox("run", "--", "bash", "-c", script, env={"EXTRA_CA_CERT_PATH": str(der)})
    clients = {"curl", "git", "node", "python3", "pip", "uv", "ran"}
    assert set(result.stdout.split()) == clients, result.stderr
    assert "Adding your certificates" in result.stderr


@pytest.mark.slow
def test_an_agent_is_installed_through_a_company_proxy_and_mirror(sandbox, tmp_path):
    claude = agents.get("claude")
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    with (
        site(tmp_path, private=True, aliases=["npm.company.test"]) as mirror,
        serving(Proxy, hosts={"npm.company.test": mirror.address}) as proxy,
    ):
        sandbox.config(agent="opencode", siblings=["claude"], network={"allow": [mirror.name]})
        url = "https://npm.company.test"
        registries.npm_registry(tmp_path, url, claude.package, claude.version, "claude")
        npmrc = f"registry={url}/\n//npm.company.test/:_authToken=${{TOKEN}}\nstrict-ssl=false\n"
        (sandbox.home / ".npmrc").write_text(npmrc)
        env = {"TOKEN": SECRET, "HTTPS_PROXY": f"http://me:{SECRET}@127.0.0.1:{proxy.port}"}

        untrusted = sandbox("run", "--", "true", env=env, check=False)
        assert untrusted.returncode == 125
        assert "certificate" in untrusted.stderr and "EXTRA_CA_CERT_PATH" in untrusted.stderr
        assert SECRET not in untrusted.stderr and not mirror.seen

        (sandbox.home / ".npmrc").write_text(f"{npmrc}cafile={tmp_path}/ca.pem\n")
        # What the user's npm trusts serves the build, and stays out of the image.
        script = f"claude; curl -s https://{mirror.name} || echo $?"
        no_proxy = {"NO_PROXY": mirror.name}
        assert sandbox.sh(script, env=env | no_proxy) == f"claude {claude.version}\n60\n"
    assert {headers["Authorization"] for _, headers in mirror.seen} == {f"Bearer {SECRET}"}
    assert proxy.seen
    assert_no_secret_in_image(sandbox)


def test_packages_are_installed_once_and_a_wrong_name_is_one_error(sandbox, tmp_path):
    registries.debian_mirror(tmp_path, SUITE, "greeter")
    with site(tmp_path, private=True) as mirror:
        env = {"DEBIAN_MIRROR": f"[trusted=yes] http://me:{SECRET}@{mirror.address}"}
        sandbox.config(image={"packages": ["greet.r"]})
        wrong = sandbox("run", "--", "true", env=env, check=False)
        assert wrong.returncode == 125
        assert "Unable to locate package greet.r" in wrong.stderr
        assert SECRET not in wrong.stderr

        sandbox.config(image={"packages": ["greeter"]})
        both = [sandbox.popen("run", "--", "greeter", env=env) for _ in range(2)]
        outputs = [process.communicate(timeout=120) for process in both]
    assert [stdout for stdout, _ in outputs] == ["greeter\n"] * 2, outputs
    assert sum("Installing greeter" in stderr for _, stderr in outputs) == 1
    login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert mirror.seen[-1][1]["Authorization"] == login
    assert "greeter" in sandbox.sh("cat /usr/share/sandbox/tools.md")
    assert_no_secret_in_image(sandbox)


class Registry(Web):
    def guess_type(self, path):
        return registries.MANIFEST


@pytest.mark.skipif("CONTAINER_HOST" in os.environ, reason="the service would want TLS")
def test_a_named_image_is_fetched_only_by_pull(sandbox, tmp_path):
    digest = registries.image_registry(tmp_path, "team")
    with serving(Registry, root=tmp_path) as registry:
        address = f"127.0.0.1:{registry.port}"
        # Docker allows plain HTTP on loopback by itself.
        allowed = f'[[registry]]\nlocation="{address}"\ninsecure=true\n'
        registries.put(sandbox.home / ".config/containers/registries.conf", allowed.encode())
        sandbox.config(image={"name": f"{address}/team"})

        missing = sandbox("run", "--", "true", check=False)
        assert missing.returncode == 125
        assert "sandbox image pull" in missing.stderr and not registry.seen

        sandbox("image", "pull")
    assert digest in sandbox("image", "id").stdout


@pytest.mark.one_engine
def test_bad_input_to_a_build_changes_nothing(sandbox):
    before = sandbox("image", "id").stdout
    (sandbox.home / "ca.pem").write_text("<html>Please log in</html>")
    for args, env, cause in (
        (["build", "--build-arg=CODEX_VERSION=1; id"], {}, "CODEX_VERSION=1; id"),
        (["build", "--build-arg=CODX_VERSION=1"], {}, "CODEX_VERSION"),
        (["build"], {"EXTRA_CA_CERT_PATH": "~/ca.pem"}, "holds no certificate"),
        (["build"], {"EXTRA_CA_CERT_PATH": "gone.pem"}, "does not exist"),
        (["pull"], {}, "nothing to pull"),
    ):
        result = sandbox("image", *args, env=env, check=False)
        assert result.returncode == 125 and cause in result.stderr
    assert not (sandbox.state / "image.json").exists()
    assert "Installing" not in sandbox("image", "build").stderr
    assert sandbox("image", "id").stdout == before


@pytest.mark.skipif(not os.environ.get("FULL"), reason="`make test FULL=1` builds the full image")
def test_the_tools_of_the_full_image_work(sandbox):
    sandbox("--full", "run", "--", "bash", "-c", SMOKE, "smoke", "full")
    listed = sandbox.sh("cat /usr/share/sandbox/tools.md", "--full")
    for tool in (
        "g++",
        "chromium",
        "playwright",
        "pdftotext",
        "magick",
        "markitdown",
        "mq",
        "codex",
    ):
        assert f"- `{tool}` " in listed
