"""Which directory is the workspace, and that nothing planted in one widens the next run."""

import subprocess

import pytest
from machines import HOST

from sandbox.config.schema import Config
from sandbox.errors import SandboxError
from sandbox.spec import Dirs
from sandbox.workspace.discover import PLAIN, discover
from sandbox.workspace.git import gitfacts


@pytest.fixture
def host(tmp_path):
    home = tmp_path / "home"
    dirs = Dirs(home / "config/sandbox", tmp_path / "var/state", home / "cache")
    for directory in dirs:
        directory.mkdir(parents=True)
    return HOST._replace(home=home, dirs=dirs)


def init(path, *options):
    subprocess.run(["git", "init", "-q", *options, path], check=True)
    return path


def used(path, host):
    slot = discover(path, host).slot
    slot.mkdir(parents=True)
    return slot


@pytest.mark.parametrize(
    ("place", "why"),
    [
        ("home", "is your home directory"),
        (".", "contains your home directory"),
        ("var", "contains sandbox's state"),
        ("home/config", "contains sandbox's configuration"),
        ("home/cache", "part of sandbox's cache"),
        ("missing", "not a directory"),
    ],
)
def test_refusals(tmp_path, host, place, why):
    (tmp_path / "link").symlink_to(place)
    with pytest.raises(SandboxError, match=why):
        discover(tmp_path / "link", host)


def test_the_top_level_is_the_workspace_unless_it_is_home(host):
    init(host.home)
    project = host.home / "project"
    (project / "src").mkdir(parents=True)
    assert discover(project / "src", host)[:3] == (project / "src", project / "src", None)
    init(project)
    assert discover(project / "src", host)[:3] == (
        project,
        project / "src",
        (project / ".git",) * 2,
    )


def test_a_git_directory_is_no_workspace(host):
    for place in (init(host.home / "bare", "--bare"), init(host.home / "a") / ".git/hooks"):
        with pytest.raises(SandboxError, match="is a git directory"):
            discover(place, host)


@pytest.mark.parametrize("name", ["", "..", "a/b", "-a", "a b", "a\n", "x" * 41])
def test_bad_names_for_an_isolated_checkout(host, name):
    with pytest.raises(SandboxError, match="cannot name"):
        discover(init(host.home / "a"), host, name)


def test_core_worktree_does_not_move_the_root(host):
    nested = init(init(host.home / "a") / "src")
    subprocess.run(["git", "-C", nested, "config", "core.worktree", host.home], check=True)
    assert discover(nested, host).root == nested


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("way", ["pointer", "commondir", "alternates", "objects", "lfs"])
def test_a_planted_repository_cannot_lead_to_another(host, way, nested):
    other = init(host.home / "other") / ".git"
    project = host.home / "project"
    project.mkdir()
    slot = discover(init(project) if nested else project, host).slot
    place = project / "src" if nested else project
    place.mkdir(exist_ok=True)
    git_dir = place / ".git" if way == "pointer" else init(place) / ".git"
    if way == "pointer":
        git_dir.write_text(f"gitdir: {other}\n")
    elif way == "commondir":
        (git_dir / "commondir").write_text(f"{other}\n")
    elif way == "alternates":
        (git_dir / "objects/info/alternates").write_text(f"{other}/objects\n")
    elif way == "objects":
        (git_dir / "objects").rename(git_dir / "old")
        (git_dir / "objects").symlink_to(other / "objects")
    else:
        (git_dir / "lfs").symlink_to(other)

    def observe():
        return gitfacts.observe(host, discover(place, host), Config())

    assert str(other) in repr(observe().checkouts)  # where no sandbox has been, it is the user's
    slot.mkdir(parents=True)
    if not nested:
        (slot / PLAIN).touch()
    with pytest.raises(SandboxError, match="could have written it"):
        observe()


def test_a_directory_dressed_up_as_a_git_directory_is_refused(host):
    project = init(host.home / "a")
    used(project, host)
    init(project / "src", f"--separate-git-dir={project}/backend")
    subprocess.run(["git", "-C", project / "src", "config", "core.worktree", "../src"], check=True)
    with pytest.raises(SandboxError, match="could have written it"):
        discover(project / "src", host)


def test_a_planted_excludes_file_is_not_read(host):
    (host.home / "secret").write_text("made-up secret")
    project = init(host.home / "a")
    setting = ["core.excludesFile", host.home / "secret"]
    subprocess.run(["git", "-C", project, "config", *setting], check=True)
    assert "made-up" not in gitfacts.observe(host, discover(project, host), Config()).ignores


def test_the_users_own_nested_worktree_is_found_and_guarded(host):
    project = init(host.home / "a")
    used(project, host)
    git = ["git", "-C", project, "-c", "user.name=a", "-c", "user.email=a@example.test"]
    subprocess.run([*git, "commit", "-qm", "x", "--allow-empty"], check=True)
    subprocess.run([*git, "worktree", "add", "-q", "trees/b"], check=True)
    assert discover(project / "trees/b", host).repo.common_dir == project / ".git"
    facts = gitfacts.observe(host, discover(project, host), Config())
    assert facts.pointers == (project / "trees/b/.git",)
