import os
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sandbox.cli.main import invoke
from sandbox.config.layers import KEYS
from sandbox.config.schema import Config, MountSpec
from sandbox.errors import SandboxError
from sandbox.launch.options import Options
from sandbox.launch.settings import scope

quick = settings(derandomize=True, database=None, suppress_health_check=list(HealthCheck))


class Files:
    def __init__(self, root):
        self.home, self.work = root / "home", root / "work"
        self.user, self.project = self.home / "sandbox/config.yaml", self.work / ".sandbox.yaml"
        self.user.parent.mkdir(parents=True)
        self.work.mkdir()

    def load(self, user=None, project=None, **flags):
        for path, text in ((self.user, user), (self.project, project)):
            if text is not None:
                path.write_bytes(text.encode() if isinstance(text, str) else text)
        return scope(Options(**flags)).config


@pytest.fixture
def files(tmp_path, monkeypatch):
    made = Files(tmp_path)
    for name in [name for name in os.environ if name.startswith(("SANDBOX_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setenv("HOME", str(made.home))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(made.home))
    monkeypatch.chdir(made.work)
    return made


def test_later_layers_win(files, monkeypatch):
    assert files.load() == Config()
    assert files.load("network: {mode: open}").network.mode == "open"
    assert files.load(project="network: {mode: strict}").network.mode == "strict"
    monkeypatch.setenv("SANDBOX_NETWORK_MODE", "host")
    assert files.load().network.mode == "host"
    assert files.load(network="off").network.mode == "off"


def test_blocks_only_add_up(files):
    config = files.load("network: {block: [a.test]}", "network: {block: [B.test.]}")
    assert config.network.block == ("a.test", "b.test")


def test_variables_and_flags_add_mounts_and_env(files, monkeypatch):
    monkeypatch.setenv("SANDBOX_MOUNT_X", "/srv/a:/a:rw")
    monkeypatch.setenv("SANDBOX_ENV_B", "x=y")
    monkeypatch.setenv("D", "passed")
    config = files.load("{mounts: ~/data, env: {A: 1}}", ro=("a:b",), env=("C=", "D"))
    assert config.env == {"A": "1", "B": "x=y", "C": "", "D": "passed"}
    assert config.mounts == (
        MountSpec(files.home / "data", files.home / "data", False),
        MountSpec(Path("/srv/a"), Path("/a"), True),
        MountSpec(files.work / "a:b", files.work / "a:b", False),
    )


def test_clean_drops_what_is_shared_and_keeps_flags(files):
    config = files.load("{mounts: /a, tools: t, pass_env: X, auth: mount}", clean=True, ro=("/b",))
    assert [str(mount.source) for mount in config.mounts] == ["/b"]
    assert (config.tools, config.pass_env, config.auth) == ((), (), "none")
    assert not any(config.share)


def test_env_values_stay_as_typed(files):
    words = ["007", "no", "1.10", "null", "~", "0x1F", "2027-01-02", "1:30", "$HOME"]
    text = "env:\n" + "".join(f"  V{n}: {word}\n" for n, word in enumerate(words))
    assert list(files.load(text).env.values()) == words


CLEAN = "agent: claude\nnetwork:\n  mode: off\n  publish: [80]\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[80]", "80"),
        "agent: claude\nnetwork.mode: off\nnetwork.publish: [80]",
        CLEAN.replace("[80]", "['80']").replace("claude", "Claude"),
        f"---\n# mine\n{CLEAN}mounts:\nshare:\n",
    ],
)
def test_files_as_people_save_them(files, saved):
    assert files.load(saved) == files.load(CLEAN) != Config()


@pytest.mark.parametrize("which", ["user", "project"])
def test_a_file_named_yml_is_not_passed_over(files, which):
    getattr(files, which).with_suffix(".yml").write_text(CLEAN)
    with pytest.raises(SandboxError, match="yml is not read"):
        files.load()
    assert files.load("", "") == Config()


@pytest.mark.parametrize("text", ["", "\n", "# nothing\n", "---\n"])
def test_an_empty_file_changes_nothing(files, text):
    assert files.load(text, text) == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workspace:\n  hide: a.pem, b.pem", "one by one"),
        ("workspace: {hide: ['*.{pem,key}']}", "one by one"),
        ("agent: codex\nnetwrok: {}", r"config.yaml:2: unknown key `netwrok`.\n.*`network`"),
        ("network:\n  alow: []", r":2: unknown key `network.alow`.\n.*`network.allow`"),
        ("allow: []", r"Did you mean `network.allow`"),
        ("network: strict", r":1: network must hold.*\n.*`mode: \.\.\.`"),
        ("network:\n\tmode: off", r":2: invalid YAML.*\n.*tabs"),
        ("agent: gemini", r"`gemini` is not valid for agent.\n.*codex"),
        ("git: private\ngit: readonly", r":2: `git` is given twice"),
        ("network: {publish: [70000]}", r"from 1 to 65535"),
        ("resources: {memory: 10}", r"with a unit"),
        ("env: {'A*': x}", r"variable's name"),
        ("env: {A: [x]}", r"plain text"),
        ("workspace: {hide: [../x]}", r"inside the workspace"),
        ("dns: [host, 127.0.0.1]", r"dns is not usable"),
        ("image: {name: --privileged}", r"image name"),
        ('"\\e[2J": 1', r"unknown key `\\x1b\[2J`"),
        ("agent: !!python/object:os.system x", r"not valid for agent"),
        (r'env: {A: "\ud800"}', r"no character"),
        (r'env: {A: "\UFFFFFFFF"}', r"no character"),
        (b"agent: \xe9", r"not UTF-8"),
        pytest.param("[" * 5000, r"nested too deeply", id="deep"),
        ("a: &a [*a]", r"nested too deeply"),
        pytest.param("#" * 200_000, r"larger than 128 KiB", id="large"),
    ],
)
def test_a_bad_file_gets_its_place_cause_and_fix(files, text, message):
    with pytest.raises(SandboxError, match=message):
        files.load(text)


junk = st.recursive(
    st.none() | st.integers() | st.text(max_size=6) | st.sampled_from(["off", "~", "/a:/b", "!x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@settings(quick, max_examples=300, deadline=None)
@given(st.sampled_from(sorted(KEYS)), junk)
def test_any_value_loads_or_is_refused_with_its_line(files, key, value):
    for name in reversed(key.split(".")):
        value = {name: value}
    try:
        assert isinstance(files.load(yaml.safe_dump(value)), Config)
    except SandboxError as error:
        assert "config.yaml:" in error.problem


@pytest.mark.parametrize(
    "text",
    [
        "network: {mode: strict, block: [a.test]}",
        "workspace: {read_only: true, hide: [secret.txt], protect: docs}",
        "{auth: none, share: {skills: false}, resources: {memory: 1g, cpus: 1}}",
        "{agent: codex, env: {A: b}, audit: {commands: true}}",
    ],
)
def test_a_workspace_may_tighten_freely(files, text):
    config = files.load(project=text)
    assert config != Config() and ".env" in config.workspace.hide


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("mounts: /etc", "mounts: adds /etc:/etc:ro"),
        ("network: {mode: host}", "network.mode: practical -> host"),
        ("network: {host_ports: 22}", "network.host_ports: adds 22"),
        ("network: {allow: nas.test}", "network.allow: adds nas.test"),
        ("pass_env: TOKEN", "pass_env: adds TOKEN"),
        ("workspace: {hide: ['!.env']}", "workspace.hide: drops .env"),
        ("workspace: {private: []}", "workspace.private: drops .venv, drops node_modules"),
        ("share: {engine_socket: yes}", "share.engine_socket: false -> true"),
        ("resources: {memory: null}", "resources.memory: 10g -> null"),
        ("runtime: /tmp/x", "runtime: auto -> /tmp/x"),
        ("git: readonly", "git: private -> readonly"),
    ],
)
def test_loosening_needs_trust_in_that_very_content(files, capsys, text, shown):
    with pytest.raises(SandboxError, match="sandbox trust"):
        files.load(project=text)
    assert invoke(["trust"]) == 0
    assert capsys.readouterr().out == f"{shown}\n"
    assert files.load() != Config()
    with pytest.raises(SandboxError, match="sandbox trust"):
        files.load(project=f"{text}\n# edited")


def test_dropping_a_read_only_mount_from_a_writable_one_needs_trust(files):
    with pytest.raises(SandboxError, match="sandbox trust"):
        files.load("mounts: ['/a:rw', /a/keep]", "mounts: ['/a:rw']")


def test_a_linked_workspace_file_is_not_read(files):
    (files.home / "other").write_text("secret: 1")
    files.project.symlink_to(files.home / "other")
    with pytest.raises(SandboxError, match="it is a link"):
        files.load()
