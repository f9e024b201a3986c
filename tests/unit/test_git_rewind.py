"""An undo takes the sandbox's git back, and loses nothing that it was not asked to."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from private_git import paired

from sandbox.workspace.undo import heads


def mark(pair):
    """Where an undo of the next run would lead."""
    with pair.run():
        return heads.marks(pair.box().launch.facts.workspace)


def undo(pair, goal):
    """Returns what the user is told, and where a second undo would lead."""
    workspace = pair.box().launch.facts.workspace
    told, before = heads.outlook(workspace, goal), heads.marks(workspace)
    heads.rewind(workspace, goal)
    return told, before


def subjects(pair):
    """What the host has after a pull."""
    pair.pull()
    assert pair.waiting() == ""
    return set(pair.git("log", "--all", "--format=%s").split())


def play(pair, steps, prefix):
    """Returns the commits that the sandbox made."""
    made = set()
    for number, step in enumerate(steps):
        name = f"{prefix}{number}"
        if step == "host":
            pair.commit(pair.git, name)
        elif step == "pull":
            pair.pull()
        elif step == "gc":
            pair.prune()
        else:
            with pair.run():
                if step in ("branch", "aside"):
                    pair.inside("switch", "-qc", name)
                if step != "idle":
                    made.add(pair.commit(pair.inside, name))
                if step == "aside":
                    pair.inside("switch", "-q", "-")
    return made


WORK = st.lists(st.sampled_from(["commit", "branch", "aside"]), max_size=2)
MEANWHILE = st.lists(st.sampled_from(["host", "pull", "gc", "idle"]), max_size=3)


@settings(max_examples=20)
@given(WORK, WORK, MEANWHILE, MEANWHILE, st.booleans())
def test_undo_drops_just_the_unpulled_commits_and_can_be_undone(kept, run, late, later, again):
    with tempfile.TemporaryDirectory() as top, paired(Path(top)) as pair:
        workspace = pair.box().launch.facts.workspace
        wanted = play(pair, [*kept, "idle"], "kept")
        before = heads.marks(workspace)
        undone = play(pair, [*run, *late], "run")
        wanted |= undone & set(pair.git("rev-list", "--all").split())
        after = heads.marks(workspace)
        heads.rewind(workspace, before)
        play(pair, later, "later")
        if again:
            heads.rewind(workspace, after)
            wanted |= undone
        pair.pull()
        assert (wanted | undone) & set(pair.git("rev-list", "--all").split()) == wanted
        assert pair.waiting() == ""


def test_an_undo_that_git_refuses_does_not_drop_later_work(pair):
    pair.work("one")
    workspace = pair.box().launch.facts.workspace
    heads.rewind(workspace, heads.marks(workspace))
    (pair.private / "index.lock").touch()
    with pair.run():
        assert "index.lock" in pair.said[-1]
        (pair.private / "index.lock").unlink()
        tip = pair.commit(pair.inside, "two")
    pair.pull()
    assert pair.git("rev-parse", "HEAD") == tip


def test_a_branch_survives_whose_name_the_host_has_since_needed(pair):
    play(pair, ["aside"], "kept")
    goal = mark(pair)
    pair.work("bad")
    pair.git("branch", "kept0/x")
    mark(pair)
    undo(pair, goal)
    assert subjects(pair) == {"first", "kept0"}


@pytest.mark.parametrize("again", [False, True])
def test_a_renamed_branch_goes_back_and_forth(pair, again):
    goal = mark(pair)
    with pair.run():
        pair.inside("branch", "-m", "main/new")
        pair.commit(pair.inside, "one")
    redo = undo(pair, goal)[1]
    mark(pair)
    assert pair.inside("branch") == "* main"
    if again:
        undo(pair, redo)
    assert subjects(pair) == ({"first", "one"} if again else {"first"})


@pytest.mark.parametrize("synced", [False, True])
@pytest.mark.parametrize("undos", [1, 3])
@pytest.mark.parametrize("first", ["commit", "branch", "aside"])
def test_what_the_user_pulled_and_then_dropped_stays_away(pair, first, undos, synced):
    start = pair.git("rev-parse", "HEAD")
    play(pair, [first], "dropped")
    goal = mark(pair)
    pair.work("later")
    pair.pull()
    pair.git("checkout", "-qB", "main", start)
    pair.git("update-ref", "-d", "refs/heads/dropped0")
    if synced:
        mark(pair)
    for _ in range(undos):
        told, goal = undo(pair, goal)
        assert told == ""
    assert subjects(pair) == {"first"}
    assert pair.inside("branch") == pair.git("branch") == "* main"


def test_every_branch_that_goes_back_is_named(pair):
    goal = mark(pair)
    pair.work("one")
    redo = undo(pair, goal)[1]
    play(pair, ["aside"], "side")
    assert undo(pair, redo)[0].endswith("on main, side0")


def test_tags_deleted_branches_and_popped_stashes_go_back(pair):
    pair.git("branch", "old")
    with pair.run():
        pair.inside("tag", "-am", "Kept", "kept")
        (pair.workspace / "first").write_text("mine")
        pair.inside("stash", "-q")
    listings = (["for-each-ref"], ["stash", "list"])
    goal, before = mark(pair), [pair.inside(*listing) for listing in listings]
    with pair.run():
        pair.inside("branch", "-D", "old")
        pair.inside("stash", "pop", "-q")
        pair.inside("tag", "v1", pair.commit(pair.inside, "bad"))
    redo = undo(pair, goal)[1]
    mark(pair)
    assert [pair.inside(*listing) for listing in listings] == before
    undo(pair, redo)
    mark(pair)
    assert pair.inside("log", "-1", "--format=%s", "v1") == "bad"


@pytest.mark.parametrize("how", [("-b", "side"), ("--detach",)])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_worktree_that_the_agent_added_goes_back_too(pair, how, earlier):
    tree = pair.workspace / "tree"

    def there(*args):
        return pair.git(*args, cwd=tree)

    goal = mark(pair)
    with pair.run():
        pair.inside("worktree", "add", "-q", *how, tree)
    if earlier:
        goal = mark(pair)
    with pair.run():
        (tree / "bad").touch()
        there("add", "bad")
        there("commit", "-qm", "bad")
    (tree / "bad").unlink()
    if not earlier:
        shutil.rmtree(tree)
    undo(pair, goal)
    assert subjects(pair) == {"first"}
    assert not earlier or there("status", "--porcelain") == ""


def test_a_rebase_that_cannot_be_taken_up_again_leaves_the_user_on_a_branch(pair):
    with pair.run():
        pair.commit(pair.inside, "one")
        pair.inside("-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "-qi", "HEAD~")
        pair.commit(pair.inside, "two")
    goal = mark(pair)
    with pair.run():
        pair.inside("rebase", "--continue")
        pair.commit(pair.inside, "bad")
    undo(pair, goal)
    assert subjects(pair) == {"first", "one", "two"}
    assert pair.git("branch", "--show-current") == "main"
