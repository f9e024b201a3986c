"""Finding the user's credentials and set-up, and what of them reaches a sandbox."""

import json
import os
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from issuer import jwt

from sandbox import agents
from sandbox.agents import facts, formats, skillfolders
from sandbox.config.schema import Config, Share
from sandbox.errors import SandboxError
from sandbox.guest import home as guest_home
from sandbox.spec import Dirs, Host, Workspace

LOGIN = json.dumps({"tokens": {"access_token": jwt(exp=1), "refresh_token": "r"}})
PAIR = {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "http://a.test/v1"}
COMPANY = """model_provider = "b"
model_providers.b = {base_url = "http://b.test", requires_openai_auth = true}"""
SKILL = "---\nname: one\ndescription: A skill.\n---\n"
quick = settings(derandomize=True, max_examples=60, database=None, deadline=None)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


@pytest.fixture
def observe(tmp_path):
    def observe(files=(), env=(), args=(), **config):
        write(tmp_path, dict(files))
        dirs = Dirs(*(tmp_path / name for name in ("config", "state", "cache")))
        root = tmp_path / "project"
        workspace = Workspace(root, root, None, dirs.state / "store")
        return facts.observe(
            Host(1, 1, "u", tmp_path, dirs, dict(env)), workspace, Config(**config), args
        )

    return observe


@pytest.mark.parametrize(
    ("agent", "files", "env", "expected"),
    [
        ("codex", {}, {"OPENAI_API_KEY": " k\n"}, ("API key", "https://api.openai.com/v1", "k")),
        (
            "codex",
            {".codex/auth.json": '\ufeff{"OPENAI_API_KEY": "file"}'},
            {"OPENAI_API_KEY": "k"},
            ("API key", "https://api.openai.com/v1", "file"),
        ),
        (
            "codex",
            {".codex/auth.json": LOGIN},
            {"OPENAI_API_KEY": "k"},
            ("ChatGPT login", "https://chatgpt.com/backend-api/codex"),
        ),
        (
            "codex",
            {".codex/auth.json": LOGIN},
            PAIR,
            ("API key", "http://a.test/v1", "k"),
        ),
        (
            "codex",
            {
                ".codex/config.toml": 'model_provider="a"\nmodel_providers.a.base_url="http://a.test"'
            },
            {"OPENAI_API_KEY": "k"},
            ("no key", "http://a.test", ""),
        ),
        (
            "codex",
            {".codex/auth.json": LOGIN, ".codex/config.toml": 'openai_base_url="http://a.test"'},
            {"OPENAI_API_KEY": "k"},
            ("API key", "http://a.test", "k"),
        ),
        ("codex", {}, PAIR | {"CODEX_API_KEY": "other"}, ("API key", "http://a.test/v1", "k")),
        (
            "codex",
            {".codex/auth.json": LOGIN, ".codex/config.toml": COMPANY},
            PAIR,
            ("ChatGPT login", "http://b.test"),
        ),
        (
            "opencode",
            {".local/share/opencode/auth.json": '{"openai": {"type": "api", "key": "other"}}'},
            PAIR,
            ("API key", "http://a.test/v1", "k"),
        ),
        (
            "claude",
            {".claude/settings.json": '{"env": {"CLAUDE_CODE_USE_VERTEX": false, "A": null}}'},
            {"ANTHROPIC_API_KEY": "k"},
            ("API key", "https://api.anthropic.com/v1", "k"),
        ),
        (
            "claude",
            {".claude/settings.json": '{"env": {"ANTHROPIC_BASE_URL": "https://a.test/x/"}}'},
            {"ANTHROPIC_AUTH_TOKEN": "t"},
            ("token", "https://a.test/x/v1", "t"),
        ),
        (
            "claude",
            {".claude/.credentials.json": '{"claudeAiOauth": {"accessToken": "a"}}'},
            {"OPENAI_API_KEY": "k"},
            ("Claude subscription", "https://api.anthropic.com/v1", "a"),
        ),
        (
            "opencode",
            {
                ".config/opencode/opencode.json": """{"model": "{env:MODEL}",
                    "provider": {"a": {"env": ["A_KEY"], "options": {"baseURL": "http://a.test"}}}}"""
            },
            {"A_KEY": "k", "MODEL": "a/one"},
            ("API key", "http://a.test", "k"),
        ),
        (
            "opencode",
            {".local/share/opencode/auth.json": '{"openrouter": {"type": "api", "key": "k"}}'},
            {},
            ("API key", "https://openrouter.ai/api/v1", "k"),
        ),
    ],
)
def test_which_credential_is_used(observe, agent, files, env, expected):
    [found] = observe(files, env, agent=agent).agents[0].credentials
    assert (found.kind, found.base_url, found.secret)[: len(expected)] == expected


@pytest.mark.parametrize(
    ("config", "files", "env", "message"),
    [
        ({"agent": "claude"}, {}, {"OPENAI_API_KEY": "k"}, "sandbox --agent claude login"),
        ({"agent": "claude"}, {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "auth: none"),
        ({"auth": "mount"}, {".codex/auth.json": LOGIN}, {}, "auth: broker"),
        (
            {"agent": "opencode"},
            {".config/opencode/opencode.json": '{"model": "google/a"}'},
            {"OPENAI_API_KEY": "k"},
            "no key for that",
        ),
        (
            {"agent": "opencode"},
            {
                ".config/opencode/opencode.json": '{"model": "google/a"}',
                ".local/share/opencode/auth.json": '{"google": {"type": "api", "key": "g"}}',
            },
            {"OPENAI_API_KEY": "k"},
            "auth: mount",
        ),
        ({}, {".codex/config.toml": "model ="}, {}, "config.toml"),
        ({}, {".codex/auth.json": LOGIN}, {"OPENAI_BASE_URL": "http://a.test"}, "never sent"),
        ({}, {".codex/config.toml": COMPANY}, PAIR, "no credential"),
        ({}, {".codex/config.toml": "tui" + ".a" * 500 + "=1"}, PAIR, "nested too deeply"),
        ({"agent": "opencode"}, {".config/opencode/config.json": "{" + "/* " * 99999}, {}, "line"),
        ({"agent": "opencode"}, {".config/opencode/config.json": '\\"' * 99999}, {}, "line"),
        ({}, {".codex/auth.json": "[]"}, {}, "auth.json"),
        ({}, {}, {"OPENAI_API_KEY": "secret\r\nX: y"}, "one line"),
        ({}, {}, {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "http://u:secret@a.test"}, "not valid"),
    ],
)
def test_what_cannot_be_served_names_the_way_that_works(observe, config, files, env, message):
    [agent] = observe(files, env, **config).agents
    assert agent.credentials == () and message in str(agent.problem)
    assert "secret" not in str(agent.problem)


def test_codexs_key_keeps_its_organisation(observe):
    [found] = observe({}, PAIR | {"OPENAI_ORGANIZATION": "org"}).agents[0].credentials
    assert found.all_headers() == {"authorization": "Bearer k", "openai-organization": "org"}


def test_secrets_deep_in_opencodes_settings_stay_on_the_host(observe):
    secret = {
        "options": {"apiKey": "s", "maxTokens": 1},
        "variants": {"v": {"headers": {"a": "s"}}},
    }
    plain = {"options": {"maxTokens": 1}, "variants": {"v": {}}}
    config = {"provider": {"openai": {"models": {"m": secret}}}, "agent": {"new-token": secret}}
    files = {".config/opencode/opencode.json": json.dumps(config)}
    [agent] = observe(files, PAIR, agent="opencode").agents
    assert agent.credentials[0].details["provider"] == {"models": {"m": plain}}
    assert agent.settings["agent"] == {"new-token": plain}


def test_a_key_that_the_broker_cannot_serve_is_named_and_refused_when_chosen(observe):
    files = {".local/share/opencode/auth.json": '{"other": {"type": "api", "key": "k"}}'}
    found = observe(files, PAIR, agent="opencode")
    assert found.agents[0].credentials and "API key for other" in found.shared.withheld[0]
    chosen = observe(files, PAIR, ["-m", "other/one"], agent="opencode").agents[0]
    assert "auth: mount" in str(chosen.problem)
    assert not observe(files, PAIR, ["-m", "other/one"], siblings=("opencode",)).agents[1].problem


def test_an_mcp_server_that_claude_has_switched_off_here_stays_off(observe, tmp_path):
    state = {
        "mcpServers": {name: {"command": "true"} for name in ("on", "off")},
        "projects": {str(tmp_path / "project"): {"disabledMcpServers": ["off"]}},
    }
    [agent] = observe({".claude.json": json.dumps(state)}, agent="claude").agents
    assert list(agent.settings["state"]["mcpServers"]) == ["on"]


def test_claudes_worktrees_are_refused_for_isolated_checkouts():
    with pytest.raises(SandboxError, match="--isolated"):
        agents.get("claude").exec_command(["-w", "feature", "hello"])


@pytest.mark.parametrize("odd", ["1", "-1" + "0" * 400, "[[]]", '"{file:\\u0000}"', "{}"])
def test_values_of_the_wrong_type_do_not_stop_a_run(observe, odd):
    files = {
        ".codex/config.toml": f'mcp_servers.a = {{command="a", env={{A=1}}, env_vars={odd}}}',
        ".claude/.credentials.json": '{"claudeAiOauth": {"accessToken": "a", "expiresAt": ?}}',
        ".config/opencode/config.json": '{"provider": {"a": {"options": {"apiKey": ?}}}}',
    }
    files = {name: text.replace("?", odd) for name, text in files.items()}
    codex, claude, opencode = observe(files, PAIR, siblings=("claude", "opencode")).agents
    assert codex.settings["mcp_servers"]["a"]["env_vars"][-1] == "A"
    assert opencode.credentials or "one line" in str(opencode.problem)
    assert claude.credentials or "expired" in str(claude.problem)


@pytest.mark.parametrize("switch", ["skills", "prompts", "settings"])
def test_each_share_has_its_own_switch(observe, switch):
    places = {"skills": "skills/a", "prompts": "prompts/b.md", "settings": "AGENTS.md"}
    files = {f".codex/{place}": "text" for place in places.values()}
    found = observe(files | {".codex/config.toml": 'model="m"'}, share=Share(**{switch: False}))
    del places[switch]
    assert {*found.shared.links, *found.shared.texts} == {f".codex/{p}" for p in places.values()}
    assert ("model" in found.agents[0].settings) == (switch != "settings")


def test_only_the_users_own_links_choose_what_is_shared(observe, tmp_path):
    write(tmp_path, {"dotfiles/a/SKILL.md": SKILL, "private/key": "", ".codex/skills/.system": ""})
    skills = tmp_path / ".codex/skills"
    (skills / "a").symlink_to(tmp_path / "dotfiles/a")
    (skills / "a/deeper").symlink_to(tmp_path / "private")
    (skills / "home").symlink_to(tmp_path)
    (skills / "dangling").symlink_to(tmp_path / "nowhere")
    shared = observe().shared
    assert set(shared.mounts) == {skills, tmp_path / "dotfiles/a"}
    assert list(shared.links) == [".codex/skills/a"]

    (tmp_path / "project").mkdir()
    (tmp_path / "project/skill").symlink_to(tmp_path / "private")
    (skills / "b").symlink_to(tmp_path / "project/skill")
    with pytest.raises(SandboxError, match="a sandbox can write"):
        observe()


@pytest.mark.parametrize(
    ("agent", "args", "expected"),
    [
        ("codex", ["-m", "x"], "codex YOLO resume --last -m x"),
        ("codex", ["mcp", "list"], "codex YOLO mcp list"),
        ("codex", ["--yolo"], "codex resume --last --yolo"),
        ("claude", [], "claude YOLO"),
        ("opencode", [], "opencode --auto"),
        ("opencode", ["serve"], "opencode serve"),
    ],
)
def test_command_lines_on_an_empty_history(tmp_path, agent, args, expected):
    argv = agents.get(agent).command(args, resume=True, home=tmp_path, cwd=tmp_path)
    assert " ".join("YOLO" if "dangerously" in word else word for word in argv) == expected


def test_only_codexs_tui_is_expected_to_fetch_news(tmp_path):
    codex = agents.get("codex")
    assert codex.unprompted(codex.command([], resume=True, home=tmp_path, cwd=tmp_path))
    assert not codex.unprompted(codex.exec_command(["a"], resume=True))
    assert not codex.unprompted(["curl"])


def test_words_after_two_dashes_are_not_translated():
    argv = agents.get("opencode").exec_command(["--json", "--", "--json"], model="m")
    assert argv[3:] == ["--model=m", "--format=json", "--", "--json"]


def tables(*leaves):
    values = st.recursive(
        st.one_of(st.text(), st.integers(), st.booleans(), st.floats(allow_nan=False), *leaves),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=8,
    )
    return st.dictionaries(st.text(), values, max_size=4)


@quick
@given(tables(st.dates(), st.datetimes(), st.just("\x7f\U0001f600")))
def test_toml_round_trip(table):
    assert tomllib.loads(formats.dump_toml(table)) == table


@quick
@given(tables(st.just('//x /* ,] "\\')))
def test_jsonc_ignores_comments_and_trailing_commas_but_not_in_strings(table):
    text = f'// "one\r\n{{"a": /* , */ {json.dumps(table)}, // two\n}}'
    assert formats.load_jsonc(text) == {"a": table}


def test_the_home_follows_the_hosts_settings_and_keeps_changes_made_inside(tmp_path):
    def start(values):
        guest_home.update({"links": {}, "seeds": {"s.json": values}}, str(tmp_path), True)
        return json.loads((tmp_path / "s.json").read_text())

    (tmp_path / ".sandbox").mkdir()
    host = {"model": "a", "servers": {"one": {"command": "x"}}}
    assert start(host) == host
    inside = {"model": "b", "servers": {"one": {"command": "x"}, "two": {}}}
    (tmp_path / "s.json").write_text(json.dumps(inside))
    assert start(host) == inside
    assert start({"model": "c"}) == {"model": "c", "servers": {"two": {}}}


def test_links_are_cleared_only_when_no_other_sandbox_uses_the_home(tmp_path):
    write(tmp_path, {"a/file": "the agent's", ".sandbox/home.json": "damaged"})
    guest_home.update({"links": {"a/file": "/inside"}, "seeds": {}}, str(tmp_path), True)
    assert [p.read_text() for p in tmp_path.glob(".sandbox/a-file.*")] == ["the agent's"]
    assert guest_home.join(str(tmp_path))
    guest_home.apply({"links": {}, "seeds": {}}, str(tmp_path))
    assert os.readlink(tmp_path / "a/file") == "/inside"
    guest_home.update({"links": {}, "seeds": {}}, str(tmp_path), True)
    assert os.listdir(tmp_path / "a") == []


def import_skills(source, replace=False):
    library = source.parent / "ours/skills"
    skillfolders.install(skillfolders.find(source), library, replace=replace)
    return library


def test_a_folder_of_skills_is_imported_and_replaced_only_on_request(tmp_path):
    source = tmp_path / "source"
    second = "\ufeff" + SKILL.replace("one", "two").replace("A ", "Use: ").replace("\n", "\r\n")
    write(source, {"a/SKILL.md": SKILL, "a/run.sh": "old", "b/SKILL.md": second})
    (source / "a/run.sh").chmod(0o700)
    (source / "a/alias").symlink_to("run.sh")
    library = import_skills(source)
    assert sorted(os.listdir(library)) == ["one", "two"] and os.access(library / "one/run.sh", 1)
    assert (library / "two/SKILL.md").read_bytes() == second[1:].encode()
    assert skillfolders.read(library / "two").description == "Use: skill."
    write(source, {"a/run.sh": "new"})
    with pytest.raises(SandboxError, match="--force"):
        import_skills(source)
    assert (import_skills(source, replace=True) / "one/alias").read_text() == "new"


@pytest.mark.parametrize(
    ("text", "link", "message"),
    [
        ("No front matter.", None, "front matter"),
        (SKILL.replace("A skill.", "[a, b]"), None, "front matter"),
        (SKILL.replace("one", "null"), None, "front matter"),
        (SKILL.replace("one", "../out"), None, "cannot be a skill's name"),
        (SKILL.replace("one", "[a"), None, "invalid YAML"),
        (SKILL, None, "are both"),
        (SKILL.replace("one", "two"), "../../outside", "leaves its folder"),
        (SKILL.replace("one", "two"), ".", "loop"),
    ],
)
def test_one_bad_skill_stops_the_whole_import(tmp_path, text, link, message):
    write(tmp_path, {"source/a/SKILL.md": SKILL, "source/b/SKILL.md": text, "outside": ""})
    if link:
        (tmp_path / "source/b/link").symlink_to(link)
    with pytest.raises(SandboxError, match=message):
        import_skills(tmp_path / "source")
    assert list(tmp_path.glob("ours/*")) == []
