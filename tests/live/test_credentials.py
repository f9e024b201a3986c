"""Real agents, with credentials that must stay on the host and keep working there."""

import json
import re
import socket
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import urlopen

import issuer as issuers
import pytest
import servers
import trustme
from engines import containers, engine, refusal
from servers import serving
from support import wait_until

pytestmark = pytest.mark.slow

TASK = "RUN: echo hi-$((6*7))"
# Everything that a program inside can read and that we, or an agent, may have written.
SEARCH = """env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || true
find -L /.sandbox/run /etc/codex /etc/claude-code ~ /tmp . -type f -exec cat {} + || true"""


@pytest.fixture
def issuer():
    with issuers.running() as server:
        yield server


@pytest.fixture
def auth(sandbox, issuer):
    return use(sandbox, issuer)


def use(sandbox, issuer):
    """Where the host's Codex keeps its login to the stand-in."""
    sandbox.env |= issuer.env
    config = sandbox.home / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text(f'chatgpt_base_url = "{issuer.url}/backend-api/"\n')
    return config.with_name("auth.json")


def everything_visible(sandbox, *options):
    """What a running sandbox, the engine, our processes and our records show."""
    inside = sandbox(*options, "run", "--", "bash", "-c", SEARCH, text=False).stdout
    assert b"HOME=/var/sandbox/home" in inside and b"127.0.0.1:" in inside
    [name] = containers(sandbox)
    inspected = engine(sandbox, "inspect", name)
    assert name in inspected
    outside = [inspected, *(sandbox(*options, "plan", *how).stdout for how in ([], ["--json"]))]
    files = [p for p in sandbox.state.rglob("*") if p.is_file() and not p.is_symlink()]
    return b"".join(
        [inside, "".join(outside).encode(), *map(read_if_there, files), *command_lines()]
    )


def command_lines():
    return [read_if_there(path) for path in Path("/proc").glob("[0-9]*/cmdline")]


def read_if_there(path):
    try:
        return path.read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return b""


@pytest.mark.parametrize(
    ("agent", "variable", "header", "value"),
    [
        ("codex", "OPENAI_API_KEY", "authorization", "Bearer {}"),
        pytest.param("claude", "ANTHROPIC_API_KEY", "x-api-key", "{}", marks=pytest.mark.rootful),
        ("claude", "CLAUDE_CODE_OAUTH_TOKEN", "authorization", "Bearer {}"),
        ("opencode", "ANTHROPIC_API_KEY", "x-api-key", "{}"),
    ],
)
def test_the_model_gets_the_credential_and_nothing_else_does(
    sandbox, model, agent, variable, header, value
):
    secret = "made-up-secret-0123456789"
    del sandbox.env["OPENAI_API_KEY"], sandbox.env["ANTHROPIC_API_KEY"]
    sandbox.env |= {variable: secret, "SANDBOX_AGENT": agent}
    sandbox("up")
    assert "hi-42" in sandbox("exec", TASK).stdout
    for request in model.requests():
        beta = request["auth"].pop("anthropic-beta", "")
        assert request["auth"] == {header: value.format(secret)}
        assert ("oauth" in beta) == ("OAUTH" in variable)
    assert secret.encode() not in everything_visible(sandbox)


@pytest.mark.parametrize("mode", ["off", "host"])  # test_agents.py has `strict`
def test_the_broker_works_in_every_network_mode(sandbox, model, mode):
    result = sandbox("--network", mode, "exec", "--json", "RUN: echo 42 > out.txt")
    assert json.loads(result.stdout.splitlines()[-1])["type"] == "turn.completed"
    assert (sandbox.workspace / "out.txt").read_text() == "42\n"
    assert "refused" not in result.stderr


@pytest.mark.one_engine
def test_an_agent_gets_its_own_providers_credential_only(sandbox, model):
    script = """url=$(grep -o 'http://127.0.0.1:[0-9]*' /etc/codex/config.toml | head -1)
    key=$(jq -r .OPENAI_API_KEY ~/.codex/auth.json)
    post() { curl -so /dev/null -w '%{http_code} ' -H "Authorization: Bearer $1" -d {} $url$2; }
    post $key /codex/openai/v1/responses; post $key /claude/anthropic/v1/messages
    post $key /codex/openai/v1/files; post wrong /codex/openai/v1/responses
    sandbox --agent claude exec hello 2>&1 || echo $?"""
    output = sandbox.sh(script)
    assert output.startswith("200 403 404 401 ") and output.endswith("config.\n125\n")
    assert [request["path"] for request in model.requests()] == ["/v1/responses"]


@pytest.mark.one_engine
def test_a_command_with_another_key_does_not_join(sandbox, model):
    sandbox("up")
    sandbox("exec", "hello", env={"OPENAI_API_KEY": "sk-another"})
    assert model.requests()[-1]["auth"] == {"authorization": "Bearer sk-another"}


def test_two_sandboxes_renew_an_expired_login_once(sandbox, issuer, auth):
    old = issuer.log_in(auth, lifetime=-10)
    issuer.answering.clear()
    other = sandbox.workspace.with_name("other")
    other.mkdir()
    runs = [sandbox.popen("exec", TASK, cwd=cwd) for cwd in (sandbox.workspace, other)]
    wait_until(lambda: sum(b"broker_renewal" in line for line in command_lines()) >= 2)
    issuer.answering.set()
    for run in runs:
        output, errors = run.communicate()
        assert run.returncode == 0 and "hi-42" in output, errors
    saved = json.loads(auth.read_text())
    assert saved["tokens"]["refresh_token"] != old["refresh_token"] and saved["other"] == "kept"
    assert auth.stat().st_mode & 0o777 == 0o600
    assert "hi-42" in sandbox("exec", TASK).stdout
    assert (issuer.refreshes, issuer.reuses) == (1, 0)
    assert issuer.still_works(auth)


@pytest.mark.one_engine
def test_a_renewal_survives_the_end_of_its_sandbox(sandbox, issuer, auth):
    old = issuer.log_in(auth, lifetime=-10)
    issuer.answering.clear()
    run = sandbox.popen("exec", TASK)
    wait_until(lambda: issuer.refreshes)
    run.kill()
    wait_until(lambda: not containers(sandbox))
    issuer.answering.set()
    wait_until(lambda: old["refresh_token"] not in auth.read_text())
    assert issuer.still_works(auth)


def test_nothing_inside_can_see_or_revoke_a_login(sandbox, issuer, auth):
    first = issuer.log_in(auth)
    options = ("--host-port", issuer.server_port, *(f"--env={name}" for name in issuer.env))
    sandbox(*options, "up")
    status = sandbox.sh("codex login status 2>&1; codex logout || true", *options)
    assert "ChatGPT" in status and "hi-42" in sandbox(*options, "exec", TASK).stdout

    second = issuer.log_in(auth)  # the host's Codex replaces the file
    issuer.access.remove(first["access_token"])
    assert "hi-42" in sandbox(*options, "exec", TASK).stdout
    assert issuer.served[-1] == ("/backend-api/codex/responses", second["access_token"])

    issuer.access.clear()  # the server withdraws a token before its time
    assert "hi-42" in sandbox(*options, "exec", TASK).stdout
    assert (issuer.refreshes, issuer.revoked) == (1, [])
    visible = everything_visible(sandbox, *options)
    third = json.loads(auth.read_text())["tokens"]
    assert not [v for t in (first, second, third) for v in t.values() if v.encode() in visible]

    issuer.access.clear()
    issuer.refresh.clear()
    result = sandbox(*options, "exec", TASK, check=False)
    assert result.returncode and "Run `sandbox login`" in result.stderr


@pytest.mark.one_engine
def test_auth_mount_shares_an_access_token_and_never_a_refresh_token(sandbox, issuer, auth):
    tokens = issuer.log_in(auth)
    sandbox.config(auth="mount", network={"mode": "off"})
    assert "hi-42" in sandbox("exec", TASK).stdout
    script = f"{SEARCH}; (echo > ~/.codex/auth.json) 2>&1 || true"
    visible = sandbox("run", "--", "bash", "-c", script, text=False).stdout
    assert tokens["access_token"].encode() in visible and b"Read-only file system" in visible
    assert tokens["refresh_token"].encode() not in visible


@pytest.mark.one_engine
def test_without_a_credential_a_shell_starts_and_an_agent_says_what_to_do(sandbox):
    assert sandbox.sh("echo started") == "started\n"
    assert "Run `sandbox login`, or set OPENAI_API_KEY." in refusal(sandbox, "exec", "hello")
    assert sandbox("login", "status", check=False).returncode == 1
    sandbox.config(auth="none")
    assert "sk-made-up" not in sandbox.sh(SEARCH, env={"OPENAI_API_KEY": "sk-made-up"})


@pytest.mark.one_engine
def test_opencode_with_a_chatgpt_login_is_refused_or_mounted(sandbox):
    login = {"type": "oauth", "access": "access-made-up", "refresh": "refresh-made-up"}
    path = sandbox.home / ".local/share/opencode/auth.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"openai": login | {"expires": int(time.time() + 3600) * 1000}}))
    assert "`auth: mount`" in refusal(sandbox, "--agent", "opencode", "exec", "hello")
    sandbox.config(auth="mount", agent="opencode")
    seen = sandbox.sh("opencode auth list; cat ~/.local/share/opencode/auth.json")
    assert "1 credential" in seen and "access-made-up" in seen and "refresh-made-up" not in seen


class ToIssuer(servers.Proxy):
    def do_CONNECT(self):
        self.path = self.path.replace(":443", f":{self.server.issuer.server_port}")
        super().do_CONNECT()


@pytest.fixture
def impersonated(sandbox, issuer):
    """The issuer in the real one's place, which Codex's browser login has no setting for."""
    authority, pem = trustme.CA(), sandbox.home / "ca.pem"
    authority.cert_pem.write_to_path(pem)
    issuer.use_authority(authority)
    sandbox.config(image={"ca_certs": [pem]}, network={"mode": "off"})
    with servers.serving(ToIssuer, hosts={"auth.openai.com": "127.0.0.1"}, issuer=issuer) as proxy:
        sandbox.env["https_proxy"] = f"http://127.0.0.1:{proxy.port}"
        yield


@pytest.mark.one_engine
def test_login_by_browser_then_logout(sandbox, issuer, impersonated):
    auth = use(sandbox, issuer)
    issuer.log_in(auth)
    hosts_own = auth.read_bytes()
    terminal = sandbox.spawn("login", cwd=sandbox.home)
    terminal.expect(r"(https://\S+/oauth/authorize\S+)\s")
    query = parse_qs(urlsplit(terminal.match[1]).query)
    assert re.match(r"http://[\w.]+:1455/", query["redirect_uri"][0])
    with urlopen(f"{query['redirect_uri'][0]}?code=granted&state={query['state'][0]}") as page:
        assert page.status == 200
    terminal.expect("the login is kept in")
    assert terminal.wait() == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", 1455))

    saved = sandbox.state / "logins/codex/auth.json"
    tokens = json.loads(saved.read_text())["tokens"]
    copies = [p for p in sandbox.state.rglob("auth.json") if p != saved]
    assert copies == [] and str(saved) in sandbox("login", "status").stdout
    assert "hi-42" in sandbox("exec", TASK).stdout
    assert issuer.served[-1][1] == tokens["access_token"]

    assert str(auth) in sandbox("logout").stderr
    assert not saved.exists() and issuer.revoked == [tokens["refresh_token"]]
    assert auth.read_bytes() == hosts_own and issuer.still_works(auth)


def test_device_login_and_the_way_round_a_refusal(sandbox, issuer, auth):
    login = ("login", "--device-auth", "--experimental_issuer", issuer.url)
    sandbox.config(network={"host_ports": [issuer.server_port]})
    issuer.device_login = False
    refused = sandbox(*login, check=False)
    assert refused.returncode and "`sandbox login` uses the browser" in refused.stderr
    issuer.device_login = True
    assert "ABCD-1234" in sandbox(*login).stdout
    assert "ChatGPT login" in sandbox("login", "status").stdout


@pytest.mark.one_engine
def test_login_with_a_key_or_token_from_a_pipe(sandbox, model):
    del sandbox.env["OPENAI_API_KEY"], sandbox.env["ANTHROPIC_API_KEY"]
    sandbox("login", "--with-api-key", input="sk-piped\n")
    assert "setup-token" in refusal(sandbox, "--agent", "claude", "login", input="nonsense")
    sandbox("--agent", "claude", "login", input="sk-ant-oat01-piped\n")
    for agent, secret in (("codex", "sk-piped"), ("claude", "sk-ant-oat01-piped")):
        sandbox("--agent", agent, "exec", "hello")
        assert model.requests()[-1]["auth"]["authorization"] == f"Bearer {secret}"


@pytest.mark.one_engine
def test_opencodes_own_login_is_kept_and_used(sandbox, model):
    del sandbox.env["OPENAI_API_KEY"], sandbox.env["ANTHROPIC_API_KEY"]
    sandbox.config(agent="opencode", network={"mode": "off"})
    terminal = sandbox.spawn("login", "--provider", "anthropic", dimensions=(40, 140))
    terminal.expect("API key")
    terminal.send("sk-typed")
    terminal.expect("▪")  # the key is masked
    terminal.send("\r")
    terminal.expect("the login is kept in")
    assert terminal.wait() == 0
    sandbox("exec", "hello")
    assert model.requests()[-1]["auth"]["x-api-key"] == "sk-typed"


class Rejecting(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.seen.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_error(401)


@pytest.mark.one_engine
def test_a_key_that_the_provider_rejects_is_named_at_once(sandbox):
    with serving(Rejecting) as provider:
        url = f"http://127.0.0.1:{provider.port}"
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "sk-ant-made-up"}
        result = sandbox("--agent=claude", "exec", "hello", env=env, check=False)
    assert result.returncode == 1 and "rejected the credential" in result.stderr
    assert 0 < len(provider.seen) < 4 and "status=401" in sandbox("log").stdout
