"""`sandbox diff`, `sandbox undo` and the summary, round real runs."""

import json
import subprocess

import pytest
from engines import refusal
from repositories import commit
from support import wait_until
from trees_on_disk import picture, populate

pytestmark = pytest.mark.slow

DESTROY = "rm -rf ./* ./.[!.]* 2>/dev/null; true"


def run(sandbox, script, *options):
    return sandbox(*options, "run", "--", "bash", "-c", script)


@pytest.mark.rootful
@pytest.mark.parametrize("with_git", [True, False])
def test_deleting_everything_is_undone_exactly(sandbox, with_git):
    root = sandbox.workspace
    if with_git:
        sandbox.init_repo()
        sandbox.git("init", "-q", "../library")
        (root / "../library/code.c").write_text("int x;\n")
        sandbox.git("add", ".", cwd=root / "../library")
        sandbox.git("commit", "-qm", "Start", cwd=root / "../library")
        sandbox.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "lib")
        (root / "README.md").write_text("not committed\n")
    sandbox.git("init", "-q", "vendor/clone")
    populate(root, {".gitignore": "*.db\n", "dev.db": "ignored", "a/b/c.txt": "x\r\n", "run": "#"})
    (root / "run").chmod(0o750)
    (root / "link").symlink_to("a/b")
    (root / "empty").mkdir()
    before = picture(root)

    done = run(sandbox, DESTROY)
    assert "deleted" in done.stderr and "sandbox undo" in done.stderr
    assert not (root / "dev.db").exists() and not (root / "lib/code.c").exists()
    destroyed = picture(root)
    if with_git:
        sandbox.git("gc", "-q", "--prune=now")
    assert run(sandbox, "true").stderr == ""
    assert "--yes" in refusal(sandbox, "undo")
    sandbox("undo", "--yes")
    assert picture(root) == before
    sandbox("undo", "--yes")
    assert picture(root) == destroyed


def test_diff_shows_the_run_and_undo_spares_later_edits(sandbox):
    root = sandbox.workspace
    sandbox.init_repo()
    populate(root, {"mine.txt": "one\n", "theirs.txt": "one\n", ".env": "KEY=s3cret\n"})
    marker = sandbox.home / "marker"
    populate(root, {".gitattributes": "* filter=x diff=x\n"})
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.command"):
        sandbox.git("config", key, f"touch {marker}; cat")
    script = r"echo two | tee -a mine.txt theirs.txt; printf '\033[2J\n' > $'new\033'"
    done = run(sandbox, f"{script}; echo KEY=fresh > .env.local")
    assert "4 files changed (2 added, 2 modified)" in done.stderr

    shown = sandbox("diff").stdout
    assert "+++ b/theirs.txt\n@@ -1 +1,2 @@\n one\n+two\n" in shown
    assert "\x1b" not in shown and "KEY=" not in shown
    assert "+\x1b[2J\n" in sandbox("diff", "--raw").stdout
    assert sandbox("diff", "--name-only", "mine.txt").stdout == "mine.txt\n"
    assert "+1 -0  mine.txt" in sandbox("diff", "--stat").stdout
    report = sandbox("diff", "--json").stdout
    paths = [change["path"] for change in json.loads(report)["changes"]]
    assert paths == [".env.local", "mine.txt", "new\x1b", "theirs.txt"] and "KEY=" not in report

    (root / "mine.txt").write_text("edited later\n")
    (root / ".sandbox.yaml").write_text("not: [valid")
    asking = sandbox.spawn("undo")
    asking.expect("revert +theirs.txt")
    asking.expect("changed since the run.*mine.txt")
    asking.expect("Undo the run")
    asking.sendline("y")
    asking.expect("took back 3 changes")
    assert (root / "mine.txt").read_text() == "edited later\n"
    assert (root / "theirs.txt").read_text() == "one\n"
    assert (root / ".env").read_text() == "KEY=s3cret\n"
    assert [row["undoes"] for row in json.loads(sandbox("diff", "--list", "--json").stdout)] == [
        1,
        None,
    ]
    assert not marker.exists()
    subprocess.run(["git", "status"], cwd=root, env=sandbox.env, input=b"", capture_output=True)
    assert marker.exists(), "the fixture's settings do fire for a plain git command"


@pytest.mark.one_engine
def test_modes_that_shut_the_owner_out_do_not_stop_undo(sandbox):
    populate(sandbox.workspace, {"a/b/c": "old", "a/d": "old", "frozen/file": "old"})
    (sandbox.workspace / "frozen").chmod(0o555)
    before = picture(sandbox.workspace)
    script = "echo new | tee a/d frozen/file; mkdir e; touch e/f; chmod 0 a/b/c a/d a/b a e"
    assert "changed" in run(sandbox, f"{script}; chmod 0 .").stderr
    assert "revert  a/d\n" in sandbox("undo", "--dry-run").stdout
    sandbox("undo", "--yes")
    assert picture(sandbox.workspace) == before


@pytest.mark.one_engine
def test_moving_a_project_does_not_make_its_dependencies_the_runs_work(sandbox):
    root = sandbox.workspace
    populate(root, {"web/app.py": "", "web/node_modules/native.node": "the host's"})
    assert "2 files changed" in run(sandbox, "mv web site").stderr
    assert run(sandbox, "cd site; python -c 'import app'; ls __pycache__").stderr == ""
    assert "move it back to web/node_modules" in sandbox("undo", "--yes").stderr
    assert (root / "site/node_modules/native.node").read_text() == "the host's"
    assert (root / "web/app.py").exists()


def test_a_run_whose_launcher_was_killed_is_undone(sandbox):
    root = sandbox.workspace
    populate(root, {"a": "a", "b": "b"})
    launcher = sandbox.popen("run", "--", "sh", "-c", "rm a; echo gone; sleep 600")
    assert launcher.stdout.readline() == "gone\n"
    assert sandbox("diff", "--name-only").stdout == "a\n"
    assert "still running" in refusal(sandbox, "undo", "--yes")
    launcher.kill()
    launcher.wait()
    wait_until(lambda: list(sandbox.state.glob("workspaces/*/main/undo/runs/1.json")))
    (root / "b").write_text("later")
    assert "cut off" in sandbox("undo", "--yes").stderr
    assert ((root / "a").read_text(), (root / "b").read_text()) == ("a", "later")


@pytest.mark.one_engine
def test_an_isolated_checkout_has_its_own_history(sandbox):
    sandbox.init_repo()
    before = picture(sandbox.workspace)
    done = run(sandbox, "rm README.md", "--isolated", "one")
    assert "1 file changed (1 deleted)" in done.stderr and "--isolated one undo" in done.stderr
    assert sandbox("diff").stdout == ""
    assert sandbox("--isolated", "one", "diff", "--name-only").stdout == "README.md\n"
    sandbox("--isolated", "one", "undo", "--yes")
    assert sandbox.sh("ls; git status --short", "--isolated", "one") == "README.md\n"
    assert picture(sandbox.workspace) == before


@pytest.mark.one_engine
@pytest.mark.parametrize("options", [(), ("--isolated", "a")])
def test_undo_takes_back_commits_and_a_second_one_restores_them(sandbox, options):
    sandbox.init_repo()
    state = "git branch --show-current; git log --format=%s; git status --short"
    sandbox.sh("echo 1 > kept; git add kept; git commit -qm Kept", *options)
    before = sandbox.sh(state, *options)
    sandbox.sh("git rm -q kept; git commit -qm Bad; echo 2 > staged; git add staged", *options)
    assert "commits back as they were, on main" in sandbox(*options, "undo", "--yes").stderr
    assert sandbox.sh(state, *options) == before == "main\nKept\nFirst commit\n"
    sandbox(*options, "undo", "--yes")
    assert sandbox.sh(state, *options) == "main\nBad\nKept\nFirst commit\n?? staged\n"
    sandbox(*options, "undo", "--yes")
    sandbox(*options, "pull")
    assert sandbox.git("log", "--all", "--topo-order", "--format=%s") == "Kept\nFirst commit\n"


@pytest.mark.one_engine
@pytest.mark.parametrize("command", ["merge", "rebase", "cherry-pick", "switch"])
def test_what_an_undone_run_began_in_git_is_not_in_the_next_commit(sandbox, command):
    sandbox.init_repo()
    sandbox.git("switch", "-qc", "other")
    commit(sandbox, "README.md", "theirs\n")
    sandbox.git("switch", "-q", "main")
    commit(sandbox, "README.md", "ours\n")
    start = sandbox.git("rev-parse", "HEAD").strip()
    run(sandbox, f"git {command} other; true")
    assert "theirs" in (sandbox.workspace / "README.md").read_text()
    sandbox("undo", "--yes")
    sandbox.sh("touch new; git add new; git commit -qam New")
    sandbox("pull")
    assert sandbox.git("show", "--format=%P", "--name-only", "main").split() == [start, "new"]
    assert sandbox.git("status", "--porcelain") == ""


@pytest.mark.one_engine
def test_undo_leaves_the_commits_that_were_pulled_and_those_of_later_runs(sandbox):
    sandbox.init_repo()
    for name in ("one", "two"):
        sandbox.sh(f"touch {name}; git add {name}; git commit -qm {name}")
    sandbox("undo", "--yes", "--run", 1)
    sandbox("pull")
    sandbox.sh("touch three; git add three; git commit -qm three")
    sandbox("pull")
    sandbox("undo", "--yes")
    assert sandbox.sh("git log -3 --format=%s").split() == ["three", "two", "one"]
    assert sandbox.git("status", "--porcelain") == " D one\n D three\n"
