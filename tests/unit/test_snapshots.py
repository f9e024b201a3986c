"""Snapshots and undo on real files, with ordinary file operations in the place of a sandbox."""

import errno
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import HOST
from trees_on_disk import picture, populate

from sandbox.config.schema import WorkspaceRules
from sandbox.errors import SandboxError
from sandbox.spec import Workspace
from sandbox.workspace import access
from sandbox.workspace.git.hostview import HostView
from sandbox.workspace.undo import history, restore, snapshot, stale, summary, uncovered
from sandbox.workspace.undo.history import History, Record
from sandbox.workspace.undo.ignores import Ignores
from sandbox.workspace.undo.patch import hunks, patches

RULES = WorkspaceRules()
quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)


class Project:
    def __init__(self, base):
        self.root = base / "tree"
        self.root.mkdir()
        self.workspace = Workspace(self.root, self.root, None, base / "store")
        self.history = History(self.workspace, HostView(HOST, self.workspace))

    @contextmanager
    def run(self):
        with ExitStack() as holding:
            with self.history.locked():
                before = self.history.take([], RULES, review=True)
                record = Record(before.top, time.time(), before.gaps, [], RULES)
                record = record._replace(uncovered=uncovered.hold(self.root, before.gaps, holding))
                file = self.history.open(record, holding)
            yield record
            with self.history.locked():
                self.notes = self.history.close(file, None)

    def undo(self, number=None, resuming=False):
        with self.history.locked():
            work = restore.plan(self.history, self.history.find(number), resuming=resuming)
            return work.left | restore.apply(self.history, work)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


paths = st.lists(st.sampled_from(["a", "b", "\udcff\n"]), min_size=1, max_size=3).map("/".join)
kinds = st.sampled_from(["one", "two", "delete", "directory", "link", "fifo", "chmod"])
edits = st.lists(st.tuples(kinds, paths), max_size=6)


def edit(root, steps):
    for kind, name in steps:
        path = root / name
        if any(step.is_symlink() for step in path.parents):
            continue
        with suppress(NotADirectoryError, FileExistsError, FileNotFoundError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind == "chmod":
                if not path.is_symlink():
                    path.chmod(path.stat().st_mode ^ 0o050)
                continue
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
            make = {"directory": path.mkdir, "delete": str, "fifo": lambda p=path: os.mkfifo(p)}
            if kind == "link":
                path.symlink_to(root.parent / "outside")
            elif kind in make:
                make[kind]()
            else:
                path.write_text(kind)


@quick
@given(edits, edits, edits)
def test_undo_restores_exactly_spares_later_edits_and_is_reversible(start, run, later):
    with tempfile.TemporaryDirectory() as base:
        project = Project(Path(base))
        populate(Path(base), {"outside/a": "outside"})
        outside = picture(Path(base, "outside"))
        edit(project.root, start)
        before = picture(project.root)
        with project.run():
            edit(project.root, run)
        after = picture(project.root)
        assert bool(project.notes) == (before != after)
        if before == after:
            return
        assert project.undo() == {} and picture(project.root) == before
        assert project.undo() == {} and picture(project.root) == after

        edit(project.root, later)
        edited = picture(project.root)
        assert not any(map(restore.failed, project.undo(1).values()))
        undone = picture(project.root)
        for path, state in edited.items():
            if state != after.get(path):
                assert undone.get(path) == state
        if undone != edited:
            project.undo()
            assert picture(project.root) == edited
        assert picture(Path(base, "outside")) == outside


@pytest.mark.parametrize("processes", [1, 2])
def test_only_changed_files_are_read_and_a_forged_mtime_hides_nothing(
    project, monkeypatch, processes
):
    if processes == 2:
        monkeypatch.setattr(stale, "_WORTH_A_FORK", 0)
    populate(project.root, {f"{n}/{m}": "old" for n in "abcd" for m in "xy"})
    time.sleep(0.05)  # or their stamps are too fresh to be trusted
    read = []
    real = access.content
    with project.run():
        monkeypatch.setattr(access, "content", lambda *args: read.append(args[1]) or real(*args))
        for path in project.root.glob("*/x"):
            status = path.stat()
            path.write_text("new")
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read == ["x"] * 4 and "4 modified" in project.notes[0]


def test_a_large_ignored_directory_is_left_out_but_a_run_cannot_make_it_so(project):
    many = {f"{n}": "x" for n in range(snapshot.MAX_IGNORED_ENTRIES + 1)}
    populate(project.root / "build", many)
    populate(project.root / "src", many)
    populate(project.root, {".gitignore": "build/\ncache/\n", "cache/small": "kept"})
    before = picture(project.root)
    with project.run() as record:
        populate(project.root, {".gitignore": "*\n", "src/1": "bad", "cache/small": "bad"})
    assert record.gaps == {"build": snapshot.LARGE_IGNORED}
    with project.run() as record:
        pass
    assert "src" in record.gaps
    assert project.undo() == {} and picture(project.root) == before


@pytest.mark.parametrize("new", ["kept", "src"])
def test_a_renamed_directory_that_no_snapshot_holds_is_not_the_runs_work(project, monkeypatch, new):
    monkeypatch.setattr(snapshot, "MAX_IGNORED_BYTES", 3)
    populate(project.root, {".gitignore": "data/", "data/a": "precious", "src/a": "code"})
    with project.run():
        shutil.rmtree(project.root / "src")
        (project.root / "data").rename(project.root / new)
    assert project.undo() == {new: "no snapshot holds it; move it back to data yourself"}
    assert (project.root / new / "a").read_text() == "precious"


def test_a_new_directory_is_not_taken_for_a_deleted_one(project, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_IGNORED_BYTES", 3)
    populate(project.root, {".gitignore": "data/", "data/a": "large"})
    with project.run():
        shutil.rmtree(project.root / "data")
        populate(project.root, {"new/a": ""})
    assert list(project.undo()) == ["data"] and not (project.root / "new").exists()


def test_caches_alone_make_no_run_and_are_still_undone(project):
    populate(project.root, {"a.py": "old", "__pycache__/a.pyc": "old"})
    before = picture(project.root)
    with project.run():
        populate(project.root, {"a.py": "new", "__pycache__/a.pyc": "new", ".ruff_cache/x": ""})
    assert project.notes[0].startswith("1 file changed (1 modified)")
    with project.run():
        populate(project.root, {".ruff_cache/x": "later"})
    assert project.notes == [] and project.history.numbers() == [1]
    assert project.undo() == {}
    shutil.rmtree(project.root / ".ruff_cache")
    assert picture(project.root) == before
    with project.run():
        populate(project.root, {"__pycache__/.envrc": ""})
    assert "__pycache__/.envrc" in project.notes[0]


def test_what_is_too_large_is_named_and_never_deleted(project, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_FILE", 5)
    populate(project.root, {"huge": "123456", "grows": "1"})
    with project.run():
        (project.root / "huge").unlink()
        populate(project.root, {"new/huge": "123456", "new/small": "1", "grows": "123456"})
    assert project.notes[1] == "changed, and not in the snapshot: huge"
    assert set(project.undo()) == {"huge", "new/huge", "grows"}
    files = {path: state[1] for path, state in picture(project.root).items() if state[1]}
    assert files == {"new/huge": b"123456", "grows": b"1", "grows.not-undone": b"123456"}


def test_a_repository_that_was_used_since_is_spared_whole(project):
    with project.run():
        populate(project.root, {"a/.git/HEAD": "", "b/.git/HEAD": "", "b/.git/index": ""})
    populate(project.root, {"a/.git/refs/new": ""})
    assert project.undo()["a/.git"] == restore.SPARED
    assert (project.root / "a/.git/HEAD").exists() and not (project.root / "b").exists()


@pytest.mark.parametrize("call", ["unlink", "rmdir", "mkdir", "chmod", "fchmod", "rename"])
def test_an_undo_that_is_killed_can_be_finished(project, call):
    populate(project.root, {"file": "1", "dir/a": "2", "swap": "3", "other/b": "4"})
    before = picture(project.root)
    with project.run():
        edit(project.root, [("two", "file"), ("delete", "dir"), ("directory", "swap")])
        edit(project.root, [("link", "other"), ("one", "new/a")])
    child = os.fork()
    if not child:
        real = getattr(os, call)
        setattr(os, call, lambda *a, **k: (real(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
        try:
            project.undo()
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert project.undo(1, resuming=True) == {} and picture(project.root) == before


def test_overlapping_runs_are_marked_and_both_kept(project):
    with project.run():
        populate(project.root, {"outer": ""})
        with project.run():
            populate(project.root, {"inner": ""})
    assert [project.history.find(n).overlapped for n in (1, 2)] == [True, True]
    project.undo(1)
    assert list(picture(project.root)) == ["outer"]


def test_pruning_frees_old_runs_and_keeps_the_rest_whole(project, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 3)
    monkeypatch.setattr(history, "_SPARE_RUNS", 2)
    for number in range(1, 7):
        with project.run():
            populate(project.root, {"a/file": str(number)})
        if number == 1:
            first = project.history.find(1)
    assert project.history.numbers() == [6, 5, 4]
    with pytest.raises(SandboxError, match="damaged"), project.history.locked():
        project.history.objects.listing(first.after)
    for number in (6, 5, 4):
        monkeypatch.setattr(history, "KEPT_RUNS", 20)
        project.undo(number)
    assert (project.root / "a/file").read_text() == "3"


def test_an_undo_that_meets_a_full_disk_can_be_finished_whatever_is_pruned(project, monkeypatch):
    populate(project.root, {"a": "old"})
    before = picture(project.root)
    with project.run():
        populate(project.root, {"a": "new", "b": ""})
    monkeypatch.setattr(history, "KEPT_BYTES", 0)
    monkeypatch.setattr(history, "_SPARE_BYTES", -1)

    def full(*args):
        raise OSError(errno.ENOSPC, "No space")

    with monkeypatch.context() as patched:
        patched.setattr(os, "fchmod", full)
        assert project.undo() == {"a": "failed: No space"}
    assert {path: state[1] for path, state in picture(project.root).items()} == {"a": b"new"}
    assert project.undo(1, resuming=True) == {} and picture(project.root) == before


def test_a_damaged_store_is_one_message(project):
    with project.run():
        populate(project.root, {"a": ""})
    project.history.objects.file.write_bytes(b"not a database" * 100)
    with pytest.raises(SandboxError, match="delete it"):
        project.undo()


def git(root, *args, **more):
    environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *args], cwd=root, env=environ, capture_output=True, **more)


segments = st.lists(st.sampled_from(["a", "b", "*", "**", "?", "[a]"]), min_size=1, max_size=3)
rules = st.tuples(
    st.sampled_from(["", "!", "/", "!/"]), segments.map("/".join), st.sampled_from(["", "/"])
).map("".join)


@quick
@given(st.lists(rules, max_size=3), st.lists(rules, max_size=2))
def test_ignored_directories_are_those_that_git_ignores(top, inner):
    directories = ["a", "b", "a/a", "a/b", "b/a", "a/b/a", "b/a/b"]
    with tempfile.TemporaryDirectory() as base:
        project = Project(Path(base))
        git(project.root, "init", check=True)
        for directory in directories:
            (project.root / directory).mkdir()
        populate(project.root, {".gitignore": "\r\n".join(top), "a/.gitignore": "\n".join(inner)})
        ours = list(filter(Ignores(project.workspace).cover, directories))
        assert ours == git(project.root, "check-ignore", *directories, text=True).stdout.split()


texts = st.lists(st.sampled_from([*"abcdefgh", "\n", "\n", "\n", "\n"]), max_size=60).map("".join)


@quick
@given(texts, texts)
def test_git_applies_our_patches(old, new):
    with tempfile.TemporaryDirectory() as base:
        Path(base, "f").write_text(old)
        if lines := list(hunks(old.encode(), new.encode())):
            text = "\n".join(["--- a/f", "+++ b/f", *lines, ""])
            git(base, "apply", input=text, text=True, check=True)
        assert Path(base, "f").read_text() == new


@pytest.mark.parametrize("program", [["git", "apply"], ["patch", "-p1"]])
def test_a_runs_patch_applies_whatever_the_names_and_types(project, tmp_path, program):
    names = ["plain", "a space", "caf\xe9", 'q"\\', "new\nline\udcff"]
    populate(project.root, dict.fromkeys([*names, "gone", "swap", "tool"], "one\r\n\f\n"))
    copy = shutil.copytree(project.root, tmp_path / "copy")
    with project.run():
        populate(project.root, dict.fromkeys([*names, "new/file"], "two\r\n\f\n"))
        edit(project.root, [("delete", "gone"), ("link", "swap"), ("directory", "empty")])
        populate(project.root, {"binary": "\0", "blank": ""})
        (project.root / "tool").chmod(0o755)
    run, objects = project.history.find(1), project.history.objects
    changes = summary.visible(objects.changes(run.before, run.after))
    lines = [line for c in changes for p in patches(c, objects) for line in p.header + p.hunks]
    subprocess.run(program, cwd=copy, input=os.fsencode("\n".join([*lines, ""])), check=True)
    edit(project.root, [("delete", "binary"), ("delete", "empty")])  # only mentioned
    assert picture(copy) == picture(project.root)
