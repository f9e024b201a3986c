"""In each shape of repository the agent commits, the host's git is untouched, and pull works."""

import re
import subprocess
from pathlib import Path

import pytest
from engines import refusal
from repositories import SHAPES, commit, contents

pytestmark = pytest.mark.slow

WORK = """
test -z "${GIT_DIR-}$(git status --porcelain)"
echo 1 > one; git add -A; git commit -qm one
start=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD)
git switch -qc topic; echo 2 > two; git add -A; git commit -qm two
git checkout -q $start; echo 3 > three; git add -A; git commit -qm three
start=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD)
echo more >> one; git stash -q; git rebase -q $start topic; git checkout -q $start
git merge -q --no-ff --no-edit topic; git stash pop -q; git commit -qam four
git fsck --no-dangling >&2
git rev-parse HEAD
"""


@pytest.fixture
def project(sandbox):
    sandbox.init_repo()
    for name in ("AGENTS.md", "src/a.py", "other/b.py", "src/a.py"):
        commit(sandbox, name, sandbox.git("rev-parse", "HEAD"))
    return sandbox


def common_dir(sandbox, cwd):
    return Path(
        sandbox.git("rev-parse", "--path-format=absolute", "--git-common-dir", cwd=cwd)[:-1]
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_commit_then_pull(project, shape):
    cwd = SHAPES[shape](project)
    common = common_dir(project, cwd)

    def host_git():
        return {name: data for name, data in contents(common).items() if name[:5] != "main/"}

    before = host_git()
    result = project("run", "--", "bash", "-ec", WORK, cwd=cwd)
    assert "5 commits waiting: `sandbox pull`" in result.stderr
    assert host_git() == before

    written = (cwd / "one").stat().st_ctime_ns
    project("pull", cwd=cwd)
    assert project.git("rev-parse", "HEAD", cwd=cwd) == result.stdout
    assert project.git("log", "-1", "--format=%s %an", "topic", cwd=cwd) == "two Test User\n"
    assert project.git("status", "--porcelain", cwd=cwd) == ""
    assert project.git("fsck", "--no-dangling", cwd=cwd) == ""
    assert (cwd / "one").stat().st_ctime_ns == written


@pytest.mark.parametrize("shape", ["subdirectory", "worktree", "submodule", "alternates"])
def test_readonly_shows_history_and_refuses_writes(project, shape):
    cwd = SHAPES[shape](project)
    common = common_dir(project, cwd)
    project.config(git="readonly")
    before = contents(common)
    script = f"""
    git status --porcelain; git log -1 -p --format=%s | head -1
    for attempt in 'touch {common}/hooks/x' 'git commit --allow-empty -m x' 'git config a.b c'; do
        if $attempt 2>/dev/null; then echo "$attempt"; fi
    done
    """
    assert project.sh(script, "--rw", common, cwd=cwd) == "Write src/a.py\n"
    assert contents(common) == before


def test_a_worktree_sees_no_other_checkout_and_keeps_its_pointer(project):
    cwd = SHAPES["worktree"](project)
    pointer = (cwd / ".git").read_text()
    script = (
        f"git log -1 --format=%s; test ! -e {project.workspace}; (: > .git || rm .git) || echo no"
    )
    assert project.sh(script, cwd=cwd) == "Write src/a.py\nno\n"
    assert (cwd / ".git").read_text() == pointer


def test_commits_in_a_submodule_and_above_it(project):
    top = SHAPES["submodule"](project).parent
    add = ("-c", "protocol.file.allow=always", "submodule", "add", project.workspace)
    project.git(*add, "vendor/unused", cwd=top)
    project.git("commit", "-qm", "Add submodules", cwd=top)
    project.git("submodule", "deinit", "-q", "vendor/unused", cwd=top)
    before = contents(top / ".git")
    script = """
    cd lib; echo 1 > one; git add one; git commit -qm one; cd ..; git commit -qam bump
    for attempt in 'mkdir vendor/unused/.git' 'mv vendor moved' 'rm lib/.git'; do
        if $attempt 2>/dev/null; then echo "$attempt"; fi
    done
    git status --porcelain
    """
    assert project.sh(script, cwd=top) == ""
    assert contents(top / ".git") == before
    assert project("pull", cwd=top).stdout.startswith("lib: main: ")
    assert project.git("log", "-1", "--format=%s", cwd=top / "lib") == "one\n"
    assert project.git("log", "-1", "--format=%s", cwd=top) == "bump\n"
    assert project.git("status", "--porcelain", cwd=top) == ""


ADD = """
git init -q /tmp/lib; git -C /tmp/lib commit -q --allow-empty -m theirs
git -c protocol.file.allow=always submodule add -q /tmp/lib vendor/lib
(cd vendor/lib; echo 1 > one; git add one; git commit -qm one)
"""


@pytest.mark.parametrize("shape", ["detached", "worktree"])
def test_a_submodule_that_the_agent_adds_comes_over(project, shape):
    cwd = SHAPES[shape](project)
    said = project("run", "--", "bash", "-ec", ADD + "git commit -qam add", cwd=cwd).stderr
    assert "1 commit, 1 submodule commit waiting" in said
    project("pull", cwd=cwd)
    assert project.git("status", "--porcelain", cwd=cwd) == ""
    project.sh("cd vendor/lib; git commit -q --allow-empty -m two", cwd=cwd)
    project("pull", cwd=cwd)
    project("rm", cwd=cwd)
    assert project.git("log", "--format=%s", cwd=cwd / "vendor/lib") == "two\none\ntheirs\n"


@pytest.mark.one_engine
def test_an_added_submodule_brings_no_program_to_the_host(project):
    marker = project.home / "marker"
    project.sh(ADD + f"git commit -qam add; git -C vendor/lib config core.fsmonitor '>{marker}'")
    assert "HEAD.disabled" in project("pull").stderr
    subprocess.run(["git", "status"], cwd=project.workspace, env=project.env, capture_output=True)
    assert not marker.exists()


@pytest.mark.one_engine
def test_submodule_commits_that_cannot_be_pulled_are_not_lost_silently(project):
    clone = "git clone -q /tmp/lib copy; git -C copy commit -q --allow-empty -m mine"
    project.sh(f"{ADD}{clone}; git add -A; git commit -qm add", "--isolated", "a")
    saves = re.findall("`(.*bundle)`", project("pull", "--isolated", "a").stderr)
    assert "2 submodule commits" in refusal(project, "rm", "--isolated", "a")
    subprocess.run(saves[0], shell=True, cwd=project.workspace, env=project.env, check=True)
    project.git("clone", "-q", "saved.bundle", "saved")
    assert (project.workspace / "saved/one").exists()


def test_lfs_objects_go_both_ways(project):
    project.git("lfs", "install")
    project.git("lfs", "track", "*.bin")
    project.git("add", ".gitattributes")
    commit(project, "old.bin", "from the host\n")
    before = contents(project.workspace / ".git")
    script = """
    rm old.bin; git checkout -q old.bin; cat old.bin
    echo from inside > new.bin; git add -A; git commit -qm new
    """
    assert project.sh(script) == "from the host\n"
    assert contents(project.workspace / ".git") == before
    project("pull")
    assert project.git("show", "HEAD:new.bin").startswith("version https://git-lfs")
    (project.workspace / "new.bin").unlink()
    project.git("checkout", "new.bin")
    assert (project.workspace / "new.bin").read_text() == "from inside\n"
    assert project.git("status", "--porcelain") == ""
