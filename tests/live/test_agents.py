"""Each real agent against the scripted model: its TUI, one-shot runs, and the user's set-up."""

import json
import re
import time
from contextlib import suppress
from urllib.request import urlopen

import pexpect
import pytest
from support import TIMEOUT, wait_until

from sandbox import agents

# Per agent: what its idle TUI shows, its directory, its instructions and where it keeps prompts.
AGENTS = {
    "codex": ("Ask Codex|shortcuts", ".codex", "AGENTS.md", "prompts"),
    "claude": ("bypass.{1,12}permissions.{1,12}on", ".claude", "CLAUDE.md", "commands"),
    "opencode": ("commands", ".config/opencode", "AGENTS.md", "commands"),
}


def test_every_agent_has_a_row():
    assert set(AGENTS) == set(agents.names())


# OpenCode is slow to start. On the other engines, its server and its credential are enough.
MARKS = {"claude": pytest.mark.slow, "opencode": pytest.mark.one_engine}
ROWS = [pytest.param(name, marks=MARKS.get(name, ())) for name in AGENTS]


@pytest.fixture(params=ROWS)
def agent(request, sandbox, model):
    """In `strict`, where the summary shows whatever else an agent tries to reach."""
    sandbox.config(agent=request.param, network={"mode": "strict"})
    return request.param


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def skill(folder):
    text = f"---\nname: {folder.name}\ndescription: Marker of {folder.name}.\n---\nDo it.\n"
    write(folder / "SKILL.md", text)
    return folder


def bodies(model, containing=""):
    return [request["body"] for request in model.requests() if containing in request["body"]]


def converse(sandbox, model, agent, word, *options):
    """One turn in the TUI. Returns the request that carried the command's result."""
    terminal = sandbox.spawn(*options, dimensions=(40, 140))
    terminal.delaybeforesend = None
    terminal.expect(AGENTS[agent][0])
    screen = terminal.before

    def press(keys, until, every=0.5):
        """Again and again, because a busy TUI drops keys."""
        nonlocal screen
        deadline, due = time.monotonic() + TIMEOUT, 0
        while not until():
            assert time.monotonic() < deadline, screen[-3000:]
            if time.monotonic() > due:
                due = time.monotonic() + every
                terminal.send(keys)
            with suppress(pexpect.TIMEOUT, pexpect.EOF):
                screen += terminal.read_nonblocking(1 << 16, 0.05)

    press(
        f"\x1b[200~RUN: echo {word}-$((6*7)) #{word}typed \x1b[201~",
        lambda: f"#{word}typed" in screen,
        3,
    )
    press("\r", lambda: bodies(model, f"{word}-42") and f"{word}-42" in screen)
    press("\x04", terminal.eof, 0.3)
    assert terminal.wait() == 0
    unwanted = r"(?i)unexpected server error|trust th|sign in|auth conflict|policy refused"
    assert not re.search(unwanted, screen)
    return bodies(model, f"{word}-42")[-1]


def test_the_tui_opens_without_questions_and_continues(sandbox, model, agent):
    sandbox.init_repo()
    converse(sandbox, model, agent, "first")
    assert "first-42" in converse(sandbox, model, agent, "second")
    home = next(sandbox.state.glob("workspaces/*/main/home"))
    assert not (home / ".codex/packages").exists()  # the daemon's copy of Codex


@pytest.mark.one_engine
def test_a_new_conversation_on_request_and_after_clearing(sandbox, model):
    converse(sandbox, model, "codex", "first")
    assert "first-42" not in converse(sandbox, model, "codex", "second", "--no-continue")
    sandbox("clear-session")
    assert "second-42" not in converse(sandbox, model, "codex", "third")


def test_one_shot_with_the_users_set_up(sandbox, model, agent, tmp_path):
    _, directory, instructions, prompts = AGENTS[agent]
    own = sandbox.home / directory
    write(own / instructions, "Always mention walruses.\n")
    write(own / prompts / "review.md", "Review it.\n")
    skill(own / "skills/plain-skill")
    (own / "skills/linked-skill").symlink_to(skill(sandbox.home / "dotfiles/linked-skill"))
    imported = "\ufeff---\r\nname: imported-skill\r\ndescription: Use: always.\r\n---\r\nGo.\r\n"
    write(tmp_path / "source/SKILL.md", imported)
    sandbox("skills", "import", tmp_path / "source")
    write(sandbox.workspace / ".codex/config.toml", 'developer_instructions = "The project\'s."\n')
    before = {path: path.read_bytes() for path in own.rglob("*.md")}

    # An R for each of the four files that can be read and cannot be written.
    files = f"{instructions} {prompts}/review.md skills/{{plain,linked}}-skill/SKILL.md"
    probe = "test -s $f && ! (echo >> $f) 2>/dev/null && echo -n R"
    task = f"RUN: cd ~/{directory}; for f in {files}; do {probe}; done; echo -END"
    result = sandbox("exec", "--json", "-", input=task)
    assert all(isinstance(json.loads(line), dict) for line in result.stdout.splitlines())
    assert "RRRR-END" in result.stdout and "refused" not in result.stderr
    request = bodies(model, "RR-END")[-1]
    for text in ("walruses", "This sandbox", "plain-skill", "linked-skill", "imported-skill"):
        assert text in request
    assert {path: path.read_bytes() for path in own.rglob("*.md")} == before

    listing = f"ls -d ~/{directory}/{{{instructions},{prompts}/*,skills/*-skill}} || true"
    assert "linked-skill" in sandbox.sh(listing)
    assert sandbox.sh(f"echo started; {listing}", "--clean") == "started\n"
    assert agents.get(agent).version in sandbox("--", "--version").stdout


@pytest.mark.one_engine
def test_a_scheduled_run_continues_the_last_one(sandbox, model, agent):
    profile = agents.get(agent)
    for word in ("first", "second"):
        argv = profile.exec_command(["-"], resume=True)
        assert f"{word}-42" in sandbox("run", "--", *argv, input=f"RUN: echo {word}-$((42))").stdout
    assert "first-42" in bodies(model, "second-42")[-1]
    if agent == "opencode":  # it opens on an error if there is nothing to continue just here
        (sandbox.workspace / "sub").mkdir()
        assert "--continue" in sandbox("--dry-run").stderr
        assert "--continue" not in sandbox("--dry-run", "--dir=sub").stderr


@pytest.mark.one_engine
def test_codex_keeps_the_users_provider_model_and_mcp_servers(sandbox, model):
    write(
        sandbox.home / ".codex/config.toml",
        f"""\ufeffmodel = "gpt-5.5"\r\nmodel_provider = "company"
        [model_providers.company]
        base_url = "{model.url}/company"
        env_key = "COMPANY_KEY"
        query_params = {{ api-version = "2026" }}
        http_headers = {{ x-api-key = "header-secret" }}
        [mcp_servers.notes]
        command = "true"
        env = {{ NOTES_TOKEN = "mcp-secret" }}""",
    )
    sandbox.env["COMPANY_KEY"] = "company-secret"
    sandbox("exec", "hello")
    request = model.requests()[-1]
    assert request["path"] == "/company/responses?api-version=2026"
    assert request["auth"] == {
        "authorization": "Bearer company-secret",
        "x-api-key": "header-secret",
    }
    assert json.loads(request["body"])["model"] == "gpt-5.5"
    write(
        sandbox.home / ".codex/local.config.toml",
        f'model = "mine"\nmodel_provider = "local"\nmodel_providers.local.base_url = "{model.url}"',
    )
    sandbox("exec", "--profile", "local", "hello")
    request = model.requests()[-1]
    assert (request["path"], request["auth"]) == ("/responses", {})
    assert json.loads(request["body"])["model"] == "mine"
    assert "notes" in sandbox("mcp", "list").stdout
    assert "-secret" not in sandbox.sh("env; grep -rh '' /.sandbox/run /etc/codex")
    # Codex saves its own config by rename.
    assert "added" in sandbox.sh("codex mcp add added -- true >&2; codex mcp list")
    assert "added" not in (sandbox.home / ".codex/config.toml").read_text()


@pytest.mark.one_engine
def test_claude_and_opencode_keep_the_users_model_and_mcp_servers(sandbox, model):
    server = {"command": "true", "env": {"NOTES_TOKEN": "mcp-secret"}}
    write(sandbox.home / ".claude.json", json.dumps({"mcpServers": {"notes": server}}))
    write(sandbox.home / ".claude/settings.json", '{"model": "claude-chosen"}')
    result = sandbox("--agent", "claude", "exec", "--json", "hello")
    assert json.loads(result.stdout.splitlines()[0])["mcp_servers"][0]["name"] == "notes"
    assert json.loads(model.requests()[-1]["body"])["model"] == "claude-chosen"

    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/company", "apiKey": "{env:COMPANY_KEY}"},
        "models": {"chosen": {}},
    }
    mine = {"mode": "primary", "prompt": "{file:./mine.txt}", "description": "{file:~/absent}"}
    write(sandbox.home / ".config/opencode/mine.txt", "Mention walruses, and {file:syntax}.")
    config = {"model": "company/chosen", "provider": {"company": provider}}
    config = json.dumps(config | {"default_agent": "mine", "agent": {"mine": mine}})
    write(sandbox.home / ".config/opencode/opencode.jsonc", f"// mine\n{config}")
    sandbox("--agent", "opencode", "exec", "hello", env={"COMPANY_KEY": "company-secret"})
    request = model.requests()[-1]
    assert request["path"] == "/company/chat/completions"
    assert request["auth"] == {"authorization": "Bearer company-secret"}
    assert bodies(model, "Mention walruses, and {file:syntax}.")


@pytest.mark.one_engine
def test_the_hosts_settings_cannot_be_changed_through_a_workspace(sandbox, model):
    write(sandbox.workspace / "codex.toml", 'model = "gpt-5.5"\n')
    write(sandbox.home / ".codex/auth.json", '{"OPENAI_API_KEY": "sk-in-a-file"}')
    (sandbox.home / ".codex/config.toml").symlink_to(sandbox.workspace / "codex.toml")
    script = f"(echo >> codex.toml) 2>&1 || cat {sandbox.home}/.codex/auth.json"
    seen = sandbox.sh(script, "--ro", sandbox.home / ".codex")
    assert "Read-only file system" in seen and "sk-in-a-file" not in seen


@pytest.mark.slow
def test_a_sibling_works_without_its_host_directory(sandbox, model):
    write(sandbox.home / ".claude/CLAUDE.md", "Always mention walruses.\n")
    write(sandbox.workspace / "task", "RUN: echo sibling-$((6*7))")
    sandbox.config(siblings=["claude"])
    assert "sibling-42" in sandbox("exec", "RUN: sandbox --agent claude exec - < task").stdout
    asked = [request for request in model.requests() if "/messages" in request["path"]]
    assert asked[-1]["auth"]["x-api-key"] == sandbox.env["ANTHROPIC_API_KEY"]
    assert "walruses" not in asked[-1]["body"]


@pytest.mark.slow
def test_opencodes_server_through_a_published_port(sandbox, model):
    def health():
        try:
            with urlopen("http://127.0.0.1:4096/global/health", timeout=5) as answer:
                return json.load(answer)
        except OSError:
            return None

    sandbox.config(network={"mode": "off"})
    sandbox.popen("--agent", "opencode", "--publish", 4096, "serve", "--port", 4096)
    assert wait_until(health)["version"] == agents.get("opencode").version


def test_codexs_app_server_over_stdio(sandbox, model):
    server = sandbox.popen("app-server", stdin=-1, bufsize=1)
    messages = map(json.loads, server.stdout)

    def call(method, **params):
        print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin)
        return next(message for message in messages if message.get("id") == method)["result"]

    call("initialize", clientInfo={"name": "test", "version": "1"})
    thread = call("thread/start")["thread"]["id"]
    call("turn/start", threadId=thread, input=[{"type": "text", "text": "RUN: echo 42 > out.txt"}])
    next(message for message in messages if message.get("method") == "turn/completed")
    assert (sandbox.workspace / "out.txt").read_text() == "42\n"
