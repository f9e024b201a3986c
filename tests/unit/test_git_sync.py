"""The host wins, and the sandbox's commits are kept."""

import errno
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from private_git import paired

from sandbox.errors import SandboxError
from sandbox.workspace.git import gitstamps
from sandbox.workspace.git.gitconfig import shared, without_credentials

ON_THE_HOST = ("host", "amend", "host branch", "gc", "pull", "merge")
INSIDE = ("inside", "inside", "branch", "detach", "stash", "killed")
STEPS = st.tuples(
    st.sampled_from([*ON_THE_HOST, *INSIDE]),
    st.sampled_from(["a", "b", "a/b"]),
)


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=4, max_size=10))
def test_no_interleaving_loses_a_commit(steps):
    def switch(side, name):
        clash = {"a": "a/b", "a/b": "a"}.get(name)
        names = side("branch", "--format=%(refname:lstrip=2)").split()
        # Leaving a detached HEAD would be git's own way to lose a commit.
        if not {name, clash} & set(names):
            side("switch", "-qc", name)

    with tempfile.TemporaryDirectory() as top, paired(Path(top)) as pair:
        made, hosts = set(), set()
        for number, (step, branch) in enumerate(steps):
            name = f"file{number}"
            if step in ("host", "amend", "host branch"):
                if step == "host branch":
                    switch(pair.git, branch)
                hosts.add(tip := pair.commit(pair.git, name))
                if step == "amend":  # after the sandbox has built on it
                    made.add(pair.work(f"on-{name}"))
                    pair.git("commit", "-q", "--amend", "-m", "amended")
                    hosts.remove(tip)
            elif step == "gc":
                pair.prune()
            elif step in ("pull", "merge"):
                pair.pull(merge=step == "merge")
            elif step == "killed":
                with pair.run():
                    pass
                made.add(pair.commit(pair.inside, name))
                assert pair.waiting()
            else:
                with pair.run():
                    assert pair.inside("rev-list", pair.git("rev-parse", "HEAD"), "^HEAD") == ""
                    if step == "branch":
                        switch(pair.inside, branch)
                    elif step == "detach":
                        pair.inside("switch", "-q", "--detach")
                    made.add(pair.commit(pair.inside, name))
                    if step == "stash":
                        (pair.workspace / name).write_text("stashed")
                        pair.inside("stash", "push", "-q", name)
                        made.add(pair.inside("rev-parse", "stash"))
        pair.pull()
        assert pair.waiting() == ""
        stashes = pair.git("stash", "list", "--format=%H").split()
        assert made | hosts <= set(pair.git("rev-list", "--all", *stashes).split())
        pair.git("fsck")


def test_a_quiet_run_starts_no_process_and_asks_nothing(pair, monkeypatch):
    pair.work("one")
    pair.dials = 0
    monkeypatch.setattr(subprocess, "Popen", None)
    with pair.run():
        pass
    assert pair.dials == 0
    assert pair.said[-2:] == ["1 commit waiting: `sandbox pull`"] * 2


def test_refs_settings_and_staging_follow_the_host(pair):
    pair.git("branch", "gone")
    with pair.run():
        pair.inside("config", "branch.main.remote", "mine")
    pair.git("branch", "-D", "gone")
    pair.git("tag", "-a", "v1", "-m", "v1")
    pair.git("remote", "add", "origin", "https://token@example.test/a")
    (pair.workspace / "staged").touch()
    pair.git("add", "staged")
    with pair.run():
        for command in (["for-each-ref"], ["status", "--porcelain"]):
            assert pair.inside(*command) == pair.git(*command)
        assert pair.inside("remote", "get-url", "origin") == "https://example.test/a"
        assert pair.inside("config", "branch.main.remote") == "mine"
    assert pair.said == []


def test_the_hosts_staging_does_not_undo_waiting_commits(pair):
    pair.work("one")
    (pair.workspace / "staged").touch()
    pair.git("add", "staged")
    with pair.run():
        assert pair.inside("status", "--porcelain") == "?? staged"


@pytest.mark.parametrize("change", [("-D", "side"), ("-m", "side", "side/x")])
def test_the_sandbox_follows_when_the_host_takes_its_branch_away(pair, change):
    pair.git("branch", "side")
    with pair.run():
        pair.inside("switch", "-q", "side")
        tip = pair.commit(pair.inside, "one")
    pair.git("branch", *change)
    with pair.run():
        assert pair.inside("status", "--porcelain", "--branch") == "## main\n?? one"
    pair.pull()
    assert tip in pair.git("rev-list", "--all")


def test_a_rebase_left_half_done_gives_way_to_the_host(pair):
    with pair.run():
        pair.commit(pair.inside, "one")
        pair.inside("-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "-qi", "HEAD~")
        extra = pair.commit(pair.inside, "two")
    assert "middle of a merge or rebase" in pair.pull()
    moved = pair.commit(pair.git, "three")
    with pair.run():
        assert pair.inside("rev-parse", "main", "HEAD").split() == [moved, moved]
        assert not (pair.private / "rebase-merge").exists()
    assert extra in pair.git("rev-list", "--all")


def test_a_wiped_private_directory_is_made_anew(pair):
    pair.work("one")
    with pair.run():
        shutil.rmtree(pair.private)
        pair.private.mkdir()
    assert "which held 1 commit" in pair.said[-1]
    with pair.run():
        assert pair.inside("log", "--format=%s") == "first"
        assert pair.inside("status", "--porcelain") == "?? one"


def test_objects_are_copied_where_they_cannot_be_linked(pair, monkeypatch):
    def link(*args, **kwargs):
        raise OSError(errno.EXDEV, "another file system")

    monkeypatch.setattr(os, "link", link)
    with pair.run():
        pass
    tip = pair.commit(pair.inside, "one")  # and no summary follows: the launcher was killed
    pair.git("commit", "-q", "--amend", "-m", "amended")
    pair.prune()
    pair.pull()
    assert pair.git("log", "--format=%s", tip).split() == ["one", "first"]

    def full(*args):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(shutil, "copyfileobj", full)
    pair.commit(pair.git, "two")
    with pytest.raises(SandboxError, match="No space left"):
        pair.work("three")


def test_a_stamp_from_a_clock_that_ticks_in_seconds_is_not_trusted_at_once(tmp_path, monkeypatch):
    for age, trusted in ((0, False), (3, True)):
        tick = (int(time.time()) - age) * 10**9
        status = SimpleNamespace(st_ctime_ns=tick, st_mtime_ns=tick, st_size=0, st_ino=1)
        with monkeypatch.context() as patch:
            patch.setattr(os, "lstat", lambda path, status=status: status)
            held = gitstamps.hold(gitstamps.take([tmp_path]))
        assert held == trusted


def test_kept_objects_are_let_go_when_nothing_waits(pair):
    old = pair.commit(pair.git, "doomed")
    with pair.run():
        pass
    pair.git("reset", "-q", "--hard", "HEAD~")
    pair.prune()
    with pair.run():
        assert old not in pair.inside("cat-file", "--batch-check", "--batch-all-objects")
        pair.inside("fsck")


def test_a_branch_switch_during_a_run_is_pointed_out(pair):
    with pair.run():
        pair.git("switch", "-qc", "other")
        pair.commit(pair.inside, "one")
    assert "you switched branches" in pair.said[0]


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://token@example.test/a.git", "https://example.test/a.git"),
        ("https://me:p@ss@example.test:8/a?token=x", "https://example.test:8/a"),
        ("ssh://git:secret@example.test/a", "ssh://git@example.test/a"),
        ("helper::https://me:secret@example.test/a@b", "helper::https://example.test/a@b"),
        ("git@example.test:a.git", "git@example.test:a.git"),
        ("../a", "../a"),
    ],
)
def test_addresses_lose_their_credentials(address, shown):
    assert without_credentials(address) == shown


def test_only_inert_settings_are_shared():
    keys = ["core.sshcommand", "credential.helper", "http.extraheader", "filter.x.clean", "alias.a"]
    keys += ["url.https://t@a/.insteadof", "remote.https://t@a/.promisor", "core.eol"]
    assert shared((key, "x") for key in keys) == {"core.eol": ["x"]}
