"""What `pull` moves, what it leaves, and that the command it names does the rest."""

import re
import shlex
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from repositories import contents

from sandbox.errors import SandboxError
from sandbox.workspace.discover import PLAIN
from sandbox.workspace.git import gitwork, hostgit


def obey(pair, advice):
    commands = re.findall(r"`git (.*?)`", advice)
    assert commands
    for command in commands:
        pair.git(*shlex.split(command))


def assert_refused(pair, message, **options):
    before = contents(pair.workspace)
    with pytest.raises(SandboxError, match=message):
        pair.pull(**options)
    assert contents(pair.workspace) == before


def test_a_new_branch_is_followed_and_other_staging_is_kept(pair):
    with pair.run():
        pair.inside("switch", "-qc", "topic")
        tip = pair.commit(pair.inside, "one")
    (pair.workspace / "mine").touch()
    pair.git("add", "mine")
    pair.pull()
    assert pair.git("rev-parse", "HEAD") == tip
    assert pair.git("status", "-sb") == "## topic\nA  mine"
    assert pair.pull() == pair.waiting() == ""


def test_different_staged_content_holds_the_branch_back(pair):
    (pair.workspace / "one").write_text("staged")
    pair.git("add", "one")
    tip = pair.work("one")
    advice = pair.pull()
    assert pair.git("show", ":one") == "staged"
    obey(pair, advice)
    pair.pull()
    assert pair.git("rev-parse", "main") == tip


def test_divergence_is_parked_and_can_be_merged(pair):
    tips = []
    for round in "ab":
        tips += [pair.work(f"inside-{round}"), pair.commit(pair.git, f"host-{round}")]
    assert "sandbox pull --merge" in pair.pull()
    assert pair.git("rev-parse", "HEAD") == tips[-1]
    assert pair.waiting() == ""
    pair.pull(merge=True)
    assert set(tips) <= set(pair.git("rev-list", "HEAD").split())
    assert pair.git("status", "--porcelain") == pair.pull() == ""


def test_a_conflicting_merge_changes_nothing(pair):
    pair.work("one", "inside")
    pair.commit(pair.git, "one", "host")
    assert_refused(pair, "both sides changed one", merge=True)


def test_work_that_the_user_committed_too_can_be_dropped(pair):
    pair.work("one")
    pair.git("add", "one")
    pair.git("commit", "-qm", "by hand")
    obey(pair, pair.pull())
    assert pair.pull() == pair.waiting() == pair.git("for-each-ref", "refs/sandbox") == ""


@pytest.mark.parametrize("current", ["main", "other"])
def test_rewritten_history_needs_the_users_word(pair, current):
    pair.git("branch", "other")
    old = pair.git("rev-parse", "HEAD")
    with pair.run():
        pair.inside("commit", "-q", "--amend", "-m", "reworded")
        pair.inside("switch", "-q", current)
    advice = pair.pull()
    assert pair.git("rev-parse", "main") == old
    obey(pair, advice)
    assert pair.git("log", "--format=%s", "main") == "reworded"


def test_commits_that_the_user_dropped_are_not_advised_back(pair):
    pair.commit(pair.git, "mistake")
    pair.work("one")
    pair.git("reset", "-q", "--hard", "HEAD~")
    obey(pair, pair.pull())
    assert pair.git("log", "--format=%s").split() == ["one", "first"]
    assert pair.git("status", "--porcelain") == ""


def test_a_branch_in_another_worktree_stays(pair):
    pair.git("worktree", "add", "-q", "../other")
    with pair.run():
        pair.inside("switch", "-q", "other")
        tip = pair.commit(pair.inside, "one")
    assert "other is checked out" in pair.pull()
    assert (
        pair.git("rev-parse", "refs/sandbox/shared/other") == tip != pair.git("rev-parse", "other")
    )
    assert pair.git("branch", "--show-current") == "main"


def test_a_merge_that_the_user_began_can_be_concluded_inside(pair):
    pair.git("switch", "-qc", "side")
    pair.commit(pair.git, "first", "side")
    pair.git("switch", "-q", "main")
    pair.commit(pair.git, "first", "main")
    subprocess.run(["git", "merge", "side"], cwd=pair.workspace, capture_output=True)
    tip = pair.work("first", "both")
    assert "your merge is still in progress" in pair.said[0]
    obey(pair, pair.pull())
    pair.pull()
    assert pair.git("rev-parse", "HEAD", "HEAD^2").split() == [tip, pair.git("rev-parse", "side")]
    assert pair.git("status", "--porcelain") == ""
    assert not (pair.workspace / ".git/MERGE_HEAD").exists()


def test_a_stash_comes_once_and_tags_stay_out(pair):
    with pair.run():
        pair.inside("tag", "v1", pair.inside("commit-tree", "-m", "tagged", "HEAD:"))
        (pair.workspace / "first").write_text("changed")
        pair.inside("stash", "-q")
    pair.pull()
    pair.git("stash", "pop")
    pair.pull()
    assert pair.git("stash", "list") == pair.git("tag") == ""
    assert pair.git("log", "--format=%s", "refs/sandbox/shared/tags/v1") == "tagged"


def test_a_tag_on_a_branch_or_a_fetched_commit_is_no_work(pair):
    with pair.run():
        pair.inside("tag", "-am", "v1", "v1", pair.commit(pair.inside, "one"))
        fetched = pair.inside("commit-tree", "-m", "upstream", "HEAD:")
        pair.inside("update-ref", "refs/remotes/origin/main", fetched)
        pair.inside("tag", "v2", fetched)
    assert pair.waiting() == "1 commit"
    pair.pull()
    pair.commit(pair.git, "two")
    assert pair.pull() == pair.git("for-each-ref", "refs/sandbox") == ""


def test_a_tree_that_holds_dot_git_is_refused(pair):
    with pair.run():
        entry = f"040000 tree {pair.inside('rev-parse', 'HEAD:')}\t.git\n"
        command = ["git", f"--git-dir={pair.private}", "mktree"]
        tree = subprocess.check_output(command, input=entry, text=True).strip()
        pair.inside("branch", "bad", pair.inside("commit-tree", "-m", "bad", tree))
    assert_refused(pair, "failed git's checks")


def test_a_pack_with_an_object_missing_is_refused(pair):
    pair.work("one", "only here")
    blob = pair.inside("rev-parse", "HEAD:one")
    (pair.private / "objects" / blob[:2] / blob[2:]).unlink()
    assert_refused(pair, "failed git's checks")


def test_a_damaged_lfs_object_is_refused(pair):
    pair.work("one")
    folder = pair.private / "lfs/objects/ab/ab"
    folder.mkdir(parents=True)
    (folder / ("ab" * 32)).write_text("something else")
    assert_refused(pair, "is damaged")


def test_no_write_goes_through_a_link_in_a_repository_that_a_sandbox_made(pair, tmp_path):
    pair.work("one")
    (pair.box().launch.facts.workspace.slot / PLAIN).touch()
    (tmp_path / "outside").touch()
    (pair.workspace / ".git/logs/HEAD").unlink()
    (pair.workspace / ".git/logs/HEAD").symlink_to(tmp_path / "outside")
    assert_refused(pair, "could have written it")


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_another_gits_lock_is_respected(pair, lock):
    pair.work("one")
    (pair.workspace / ".git" / lock).touch()
    assert_refused(pair, lock)


def test_ctrl_c_waits_and_a_kill_can_be_made_good(pair, monkeypatch):
    real = hostgit.git

    def interrupt(with_):
        def git(repo, *args, **kwargs):
            if args[:2] == ("update-ref", "-m"):
                with_()
            return real(repo, *args, **kwargs)

        with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SystemExit)):
            patch.setattr(hostgit, "git", git)
            pair.pull()

    tip = pair.work("one")
    interrupt(lambda: signal.raise_signal(signal.SIGINT))
    assert pair.git("rev-parse", "HEAD") == tip
    tip = pair.work("two")
    interrupt(exit)
    pair.pull()
    assert (pair.git("rev-parse", "HEAD"), pair.git("status", "--porcelain")) == (tip, "")


@given(st.lists(st.sampled_from([*"a./@{-\\ ~\n\x7fé", ".lock", "HEAD"]), max_size=5).map("".join))
def test_what_we_take_for_a_branch_git_does_too(name):
    if gitwork.is_branch(f"refs/heads/{name}"):
        subprocess.run(["git", "check-ref-format", f"refs/heads/{name}"], check=True)


@pytest.mark.parametrize("change", [{"tips": {"a": "--all"}}, {"head": [1, ""]}, {"stashes": 3}])
def test_a_forged_report_is_rejected(change):
    sound = gitwork.Work()._asdict()
    assert gitwork.parse(sound) == gitwork.Work()
    with pytest.raises(ValueError):
        gitwork.parse(sound | change)
