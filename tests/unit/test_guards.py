"""Which paths are guarded, and which nested repositories are disabled, on real files and git."""

import os
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import HOST
from trees_on_disk import picture, populate

from sandbox.config.schema import Config, WorkspaceRules
from sandbox.launch.inotify import wakings
from sandbox.spec import Dirs
from sandbox.workspace import guards, nested
from sandbox.workspace.discover import discover
from sandbox.workspace.survey import Survey


class Project:
    def __init__(self, base):
        self.root = base / "tree"
        self.root.mkdir()
        self.host = HOST._replace(home=base / "home", dirs=Dirs(*[base / "state"] * 3))
        self.git("init")

    def git(self, *args, **more):
        options = ["user.name=A", "user.email=a@example.com", "protocol.file.allow=always"]
        argv = ["git", *(word for option in options for word in ("-c", option)), *args]
        more = {"check": True, "capture_output": True, "env": {"PATH": os.environ["PATH"]}, **more}
        return subprocess.run(argv, cwd=self.root, text=True, **more).stdout

    @property
    def workspace(self):
        return discover(self.root, self.host)

    def observe(self, **rules):
        facts = guards.observe(self.host, self.workspace, Config(workspace=WorkspaceRules(**rules)))
        guards.remember(self.workspace, facts)
        return facts

    def hidden(self, **rules):
        return [place.path for place in self.observe(**rules).hidden]

    def disabled_by(self, action):
        survey = Survey(self.workspace, [".git", "HEAD"])
        before = nested.risks(self.workspace, survey.look({".git"}.__contains__), {".git"})
        action()
        nested.disarm(self.workspace, survey, {".git"}, before)
        return sorted(path for path in picture(self.root) if path.endswith(".disabled"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_observing_writes_nothing(project, tmp_path):
    populate(project.root, {".env": "", "package.json": ""})
    before = picture(tmp_path)
    assert guards.observe(project.host, project.workspace, Config()).hidden
    assert picture(tmp_path) == before


def test_the_caches_follow_the_tree_the_index_and_the_patterns(project):
    populate(project.root, {"a/b/code": "", "keys/x.pem": "", "a/keys/x.pem": ""})
    time.sleep(0.05)  # or nothing is cached
    assert project.hidden() == []
    populate(project.root, {"a/b/.env": "x"})
    assert project.hidden() == ["a/b/.env"]
    project.git("add", "a")
    assert project.hidden() == []
    assert project.hidden(hide=("keys/*.pem",)) == ["keys/x.pem"]
    assert project.hidden(hide=("keys",)) == ["a/keys", "keys"]


def test_the_users_own_patterns_hide_what_is_tracked_too(project):
    populate(project.root, {"secrets/.gitkeep": "", "prod.yml": "", ".env": ""})
    project.git("add", ".")
    populate(project.root, {"secrets/key": "s3cret", "prod.yml": "s3cret"})
    assert project.hidden(hide=(".env", "secrets", "prod.yml")) == ["prod.yml", "secrets"]


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("url = https://me:s3cret@example.test/a.git", "url = https://example.test/a.git"),
        (f"url = https://{'t0' * 10}@example.test/a", "url = https://example.test/a"),
        ("url = http://example.test/a?token=s3cret", "url = http://example.test/a"),
        ('[url "https://me:s3cret@example.test/"]', '[url "https://example.test/"]'),
        ("extraHeader = AUTHORIZATION: basic s3cret", ""),
        ('helper = "!f() { echo password=s3cret; }; f"', ""),
        ("token = s3cret", ""),
        ('url = "HTTPS://me:s3#cret@example.test/a"', 'url = "HTTPS://example.test/a"'),
        ("proxy = me:s3cret@proxy.test:3128", "proxy = proxy.test:3128"),
        ("url = https://me@example.test/a", None),
        ("url = https://a-company-with-a-long-name@example.test/a", None),
        ("url = ssh://git@example.test/a", None),
    ],
)
def test_a_nested_repository_is_shown_without_its_tokens(project, setting, shown):
    populate(project.root, {"a/.git/HEAD": "", "a/.git/config": f"[x]\n{setting}\n[y]\n"})
    expected = {} if shown is None else {"a/.git/config": f"[x]\n{shown}\n[y]\n"}
    assert project.observe().scrubbed == expected
    (project.root / "a/.git/HEAD").unlink()
    assert project.observe().scrubbed == expected
    assert project.hidden(hide=()) == []


@pytest.mark.parametrize(
    ("entry", "private"),
    [
        ("pull https://me:s3cret@example.test/a main: Fast-forward", ("a/.git/logs",)),
        ("commit: See https://example.test/?issue=1", ()),
    ],
)
def test_a_reflog_that_holds_a_token_stays_on_the_host(project, entry, private):
    log = f"{'0' * 40} {'1' * 40} Ada <ada@example.test> 1 +0000\t{entry}\n"
    populate(project.root, {"a/.git/HEAD": "", "a/.git/config": "[x]\n", "a/.git/logs/HEAD": log})
    assert project.observe().private == private
    (project.root / "a/.git/HEAD").unlink()
    assert project.observe().private == private


def test_only_the_hosts_index_says_what_is_tracked(project):
    populate(project.root, dict.fromkeys(["lib/.env.ci", "clone/.env", "x\t.env", ".env"], ""))
    for name in ("lib", "clone"):
        for args in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            project.git("-C", name, *args)
    project.git("submodule", "add", "./lib")
    project.git("submodule", "absorbgitdirs")
    project.git("add", "x\t.env")
    populate(project.root, {"lib/.env": ""})
    assert project.hidden() == [".env", "clone/.env", "lib/.env"]
    for name in ("lib", "clone"):
        project.git("-C", name, "config", "core.hooksPath", "hooks")
        populate(project.root, {f"{name}/hooks/pre-commit": "inert"})
    assert [place.path for place in project.observe().protected] == ["lib/hooks"]


def test_the_scripts_that_huskys_stubs_run_are_protected(project):
    populate(project.root, {"web/.husky/_/pre-commit": "stub", "web/.husky/pre-commit": "inert"})
    project.git("config", "core.hooksPath", "web/.husky/_")
    assert [place.path for place in project.observe().protected] == ["web/.husky"]


def test_deleting_a_link_does_not_uncover_its_target(project):
    populate(project.root, {"conf/dev": "s3cret"})
    (project.root / ".env").symlink_to("conf/dev")
    (project.root / ".env.all").symlink_to("conf")
    assert project.hidden() == ["conf/dev"]
    (project.root / ".env").unlink()
    assert project.hidden() == ["conf/dev"]
    assert project.hidden(hide=("other",)) == []


def test_private_directories_exist_or_are_expected(project):
    names = [
        "package.json",
        "pkg/a/package.json",
        "web/yarn.lock",
        "pkg/b/node_modules/c/yarn.lock",
    ]
    populate(project.root, dict.fromkeys([*names, "api/uv.lock"], ""))
    (project.root / "api/.venv").symlink_to("/")
    assert project.observe().private == ("node_modules", "pkg/b/node_modules", "web/node_modules")
    assert project.observe(read_only=True).private == ("pkg/b/node_modules",)
    assert project.observe(private=()).private == ()


def test_a_mount_point_that_another_run_makes_meanwhile_is_still_private(project, monkeypatch):
    populate(project.root, {"package.json": "{}"})
    look = Survey.look

    def overtaken(*args):
        finds = look(*args)
        (project.root / "node_modules").mkdir(exist_ok=True)
        return finds

    monkeypatch.setattr(Survey, "look", overtaken)
    assert project.observe().private == ("node_modules",)


def test_our_own_mount_points_do_not_change_the_next_plan(project):
    project.git("config", "core.hooksPath", "not/yet")
    project.git("config", "include.path", "../git.inc")
    populate(project.root, {"package.json": ""})
    first = project.observe()
    assert [place[:2] for place in first.vacant] == [("git.inc", False), ("not", True)]
    populate(project.root, {"git.inc": ""})
    for name in ("not", "node_modules"):
        (project.root / name).mkdir()
    assert project.observe()[:5] == first[:5]


HEAD = ["sub/.git/HEAD.disabled"]


@pytest.mark.parametrize(
    ("files", "disabled"),
    [
        ({"sub/.git/config": '[remote "o"]\r\n\turl = git@example.com:x\r\n'}, []),
        ({"sub/.git/config": '[remote "o"]\nurl = ext::inert\n'}, HEAD),
        ({"sub/.git/config": "[core]\nworktree = ../../..\n"}, HEAD),
        ({"sub/.git/config.worktree": "[include]\npath = x\n"}, HEAD),
        ({"sub/.git/hooks/pre-commit": "inert"}, HEAD),
        ({"sub/.git/commondir": "../../other", "other/hooks/pre-commit": "inert"}, HEAD),
        ({"new/.git": "gitdir: ../../elsewhere"}, ["new/.git.disabled"]),
        ({"new/.git": "gitdir: ../.git/worktrees/new"}, []),
    ],
)
def test_what_disables_a_nested_repository(project, files, disabled):
    project.git("init", "sub")
    project.git("-C", "sub", "config", "alias.st", "status")
    assert project.disabled_by(lambda: populate(project.root, files)) == disabled


def test_no_spelling_slips_a_setting_past_the_check(project):
    pieces = ["[core]", "[user]", '[user "a]', "pager = x", "name = x", "\n", "\n", "\n"]
    pieces += ["\\", '"', "#", "\r", " ", "\f", "\ufeff"]

    @settings(max_examples=300, deadline=None, derandomize=True, database=None)
    @given(*[st.lists(st.sampled_from(pieces), max_size=4).map("".join)] * 3)
    def check(first, second, third):
        text = f"{first}[core]{second}pager = x{third}"
        if not list(nested._settings(text.encode(), project.root, "")):
            read = project.git(
                "config", "--file=-", "--list", "--name-only", input=text, check=False
            )
            assert "pager" not in read

    check()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is only the interval")
def test_the_watch_wakes_on_a_rename_without_waiting_for_its_interval(tmp_path):
    populate(tmp_path, {"draft": ""})
    watch = wakings([tmp_path], 30)
    next(watch)
    (tmp_path / "draft").rename(tmp_path / ".env")
    began = time.monotonic()
    next(watch)
    assert time.monotonic() - began < 30
