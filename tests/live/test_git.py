"""Living with a private git directory, on real engines."""

import json
import re
import shlex
from pathlib import Path

import pytest
from engines import refusal, running, start
from repositories import commit, contents
from support import wait_until

pytestmark = pytest.mark.slow

COMMIT = "echo {0} > {0}; git add -A; git commit -qm {0}"


@pytest.fixture
def repo(sandbox):
    sandbox.init_repo()
    return sandbox


def subjects(sandbox, *revisions):
    return sandbox.git("log", "--format=%s", *revisions).splitlines()


@pytest.mark.rootful
def test_push_works_and_no_token_or_hook_crosses(repo):
    remote = repo.workspace.parent / "remote.git"
    repo.git("clone", "-q", "--bare", ".", remote)
    repo.git("branch", "theirs", cwd=remote)
    repo.git("remote", "add", "-f", "origin", remote)
    repo.git("remote", "add", "hub", "https://me:made-up-token@example.test/a.git")
    repo.git("config", "http.extraheader", "Authorization: made-up-token")
    before = contents(repo.workspace / ".git")
    script = f"""
    git switch -q theirs; git switch -qc mine origin/theirs; {COMMIT.format("one")}
    git push -qu origin mine; git rev-parse --abbrev-ref @{{u}}; git remote get-url hub
    git config core.fsmonitor inert; mkdir -p .git/hooks; echo inert > .git/hooks/pre-commit
    grep -rls made-up-token .git /.sandbox/run /.sandbox/host /.sandbox/keep || true
    for objects in /.sandbox/host$PWD/.git/objects /.sandbox/keep/top; do
        test -d $objects; if touch $objects/x 2>/dev/null; then echo $objects; fi
    done
    """
    output = repo.sh(script, "--rw", remote, "--rw", ".git")
    assert output == "origin/mine\nhttps://example.test/a.git\n"
    assert repo.git("log", "-1", "--format=%s", "mine", cwd=remote) == "one\n"
    assert contents(repo.workspace / ".git") == before


def test_read_only_and_hidden_paths_do_not_get_in_the_way(repo):
    commit(repo, "AGENTS.md", "old\n")
    commit(repo, ".vscode/settings.json", "{}\n")
    repo.git("branch", "old")
    commit(repo, "AGENTS.md", "new\n")
    for name in (".env", ".vscode/mine.json", "node_modules/a.js"):
        (repo.workspace / name).parent.mkdir(exist_ok=True)
        (repo.workspace / name).write_text("untracked\n")
    script = f"""
    git switch -q old; touch node_modules/b.js; {COMMIT.format("one")}; git status --porcelain
    git rebase -q main; touch loose; git stash -qu; git stash pop -q >&2; git clean -qfd
    git show HEAD:AGENTS.md main~:AGENTS.md; git show --name-only --format=
    blob=$(echo changed | git hash-object -w --stdin)
    git update-index --cacheinfo 100644,$blob,AGENTS.md; git commit -qm quiet
    """
    assert repo.sh(script) == "new\nold\none\n"
    said = repo("pull").stdout
    assert f"commit {repo.git('rev-parse', 'old')[:7]} changes protected AGENTS.md" in said
    assert (repo.workspace / "AGENTS.md").read_text() == "new\n"
    assert "could not update your AGENTS.md; `git restore :/AGENTS.md`" in said
    repo.git("restore", ":/AGENTS.md", cwd=repo.workspace / ".vscode")
    assert repo.git("status", "--porcelain", "-uno") == ""


@pytest.mark.one_engine
def test_pull_does_not_advise_restoring_a_read_only_file_that_the_user_has_edited(repo):
    commit(repo, "AGENTS.md", "old\n")
    (repo.workspace / "AGENTS.md").write_text("staged\n")
    repo.git("add", "AGENTS.md")
    (repo.workspace / "AGENTS.md").write_text("edited\n")
    repo.sh(COMMIT.format("one"))
    said = repo("pull").stdout
    assert "`git diff :/AGENTS.md`" in said and "restore" not in said


@pytest.mark.one_engine
def test_switching_to_a_branch_that_tracks_a_read_only_file(repo):
    repo.git("branch", "before")
    commit(repo, "AGENTS.md", "tracked\n")
    repo.git("switch", "-q", "before")
    (repo.workspace / "AGENTS.md").write_text("untracked\n")
    script = "git switch -q main; git status --porcelain; git switch -q before; cat AGENTS.md"
    assert repo.sh(script) == "untracked\n"


@pytest.mark.rootful
def test_the_host_wins_and_its_gc_loses_nothing(repo):
    commit(repo, "doomed")
    repo("up")
    repo.sh(COMMIT.format("inside"))
    repo.git("reset", "-q", "--hard", "HEAD~")
    moved = commit(repo, "outside")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    result = repo("run", "--", "bash", "-ec", "git rev-parse HEAD; git fsck --no-dangling")
    assert result.stdout.strip() == moved
    assert "refs/saved/main-" in result.stderr and "new sandbox" not in result.stderr
    assert "sandbox pull --merge" in repo("pull").stdout
    assert subjects(repo, "refs/sandbox/shared/main") == ["inside", "Write doomed", "First commit"]
    assert repo.git("rev-parse", "HEAD").strip() == moved
    assert repo.git("fsck", "--no-dangling") == ""


def test_work_outlives_a_killed_launcher_and_rm_keeps_it(repo):
    process = start(
        repo, f"{COMMIT.format('one')}; echo x >> one; git stash -q; echo done; sleep 600"
    )
    assert process.stdout.readline() == "done\n"
    process.kill()
    wait_until(lambda: not running(repo))
    assert "1 commit, 1 stash" in refusal(repo, "rm")
    repo("pull")
    repo("rm")
    repo.git("stash", "pop")
    assert (repo.workspace / "one").read_text() == "one\nx\n"
    assert subjects(repo)[0] == "one"


@pytest.mark.one_engine
def test_a_broken_private_directory_names_its_remedies(repo):
    repo.sh(f"{COMMIT.format('one')}; chmod 0 .git/*")
    assert "`sandbox rm --force`" in refusal(repo, "pull")
    assert "\n  Mend it" in repo("run", "--", "bash", "-c", "chmod u+rwX .git/*").stderr
    repo("pull")
    assert subjects(repo)[0] == "one"


@pytest.mark.one_engine
def test_identity(sandbox):
    script = (
        "cd /tmp; git init -q r; cd r; git commit -q --allow-empty -m x; git log --format=%an/%ae"
    )
    sandbox.git("config", "--global", "user.name", 'Ada "\\" Ö')
    sandbox.git("config", "--global", "user.email", "ada@example.test")
    assert sandbox.sh(script) == 'Ada "\\" Ö/ada@example.test\n'
    sandbox.config(share={"git_identity": False})
    assert sandbox.sh(script, env={"SANDBOX_GIT_NAME": "Bot"}) == "Bot/sandbox@localhost\n"


@pytest.mark.one_engine
def test_a_repository_that_the_sandbox_made_runs_nothing_on_the_host(sandbox):
    marker = sandbox.workspace.parent / "marker"
    plant = f"""
    git init -qb main; echo '* filter=x diff=x merge=x' > .gitattributes; {COMMIT.format("one")}
    """
    sandbox.sh(plant)
    git_dir = sandbox.workspace / ".git"
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv"):
        sandbox.git("config", key, f"touch {marker}; cat")
    for hook in ("reference-transaction", "post-index-change"):
        (git_dir / "hooks" / hook).write_text(f"#!/bin/sh\ntouch {marker}\n")
        (git_dir / "hooks" / hook).chmod(0o755)
    sandbox.sh(COMMIT.format("two"))
    sandbox("pull")
    sandbox.sh("true", "--isolated", "copy")
    assert "+two" in sandbox("diff").stdout
    sandbox("undo", "--yes")
    assert not (sandbox.workspace / "two").exists()
    assert not marker.exists()
    assert subjects(sandbox) == ["two", "one"]
    sandbox.git("branch", "proof")
    assert marker.exists()


@pytest.mark.one_engine
def test_a_repository_made_in_a_subdirectory_does_not_shed_the_settings(repo):
    def root(name):
        result = repo("plan", cwd=repo.workspace / name, check=False)
        return result.stderr if result.returncode else "allowed"

    repo.git("init", "-q", "before")
    repo.sh("git init -q made; mv before moved; git init -q before")
    repo.git("init", "-q", "after")
    assert root("after") == "allowed"
    process = start(repo, "git init -q killed; echo done; sleep 600")
    assert process.stdout.readline() == "done\n"
    assert "may have made" in root("killed")
    process.kill()
    wait_until(lambda: not running(repo))
    assert "may have made" in root("killed")
    repo.sh("true")
    assert root("before") == root("after") == "allowed"
    for name in ("moved", "killed", "made"):
        said = refusal(repo, "--dir", name, "run", "--", "true")
        assert f"network rules of {repo.workspace}" in said
    Path(shlex.split(re.search("`mkdir (.*)`", said)[1])[0]).mkdir()
    assert root("made") == "allowed"


def test_isolated_starts_from_the_users_state(repo):
    commit(repo, ".gitignore", "ignored\n")
    commit(repo, "deleted")
    (repo.workspace / "deleted").unlink()
    for name in ("README.md", "staged", "untracked", "ignored", ".env"):
        (repo.workspace / name).write_text("uncommitted\n")
    (repo.workspace / "link").symlink_to(repo.home)
    repo.git("add", "staged")
    status = repo.git("status", "--porcelain").replace("?? .env\n", "")
    before = contents(repo.workspace)
    assert repo("--isolated", "b", "run", "--", "true").stderr == ""
    repo("rm", "--isolated", "b")
    script = "git status --porcelain; test -L link -a ! -e ignored -a ! -e .env; echo x > new"
    assert repo.sh(script, "--isolated", "a") == status
    assert contents(repo.workspace) == before
    assert "uncommitted file" in refusal(repo, "rm", "--isolated", "a")

    moved = commit(repo, "later")
    script = "git log -1 --format=%s; rm new; git add -A; git commit -qm all"
    assert repo.sh(script, "--isolated", "a") == "Write deleted\n"
    rows = json.loads(repo("ls", "--json").stdout)
    assert [row["unpulled"] for row in rows if row["isolated"]] == ["1 commit"]
    assert "of a holds 1 commit: `sandbox --isolated a pull`" in repo("pull").stderr
    assert "git merge refs/sandbox/a/main" in repo("pull", "--isolated", "a").stdout
    assert repo.git("rev-parse", "HEAD").strip() == moved
    repo("rm", "--isolated", "a")
    assert repo.git("show", "refs/sandbox/a/main:untracked") == "uncommitted\n"


def test_eight_isolated_commit_at_once_and_all_pull(repo):
    names = [f"job{number}" for number in range(8)]
    for command in (("run", "--", "bash", "-ec", COMMIT.format("$N")), ("pull",)):
        jobs = [repo.popen("--isolated", name, "--env", f"N={name}", *command) for name in names]
        for job in jobs:
            errors = job.communicate()[1]
            assert job.returncode == 0, errors
    repo.git("merge", "-q", "--no-edit", *(f"refs/sandbox/{name}/main" for name in names))
    assert repo.git("ls-files").split() == ["README.md", *names]
    assert repo.git("fsck", "--no-dangling") == ""


@pytest.mark.one_engine
def test_what_needs_git_says_so(sandbox):
    assert "git init" in refusal(sandbox, "--isolated", "a", "run", "--", "true")
    assert "not a git repository" in refusal(sandbox, "pull")
    sandbox.init_repo()
    assert "no isolated checkout" in refusal(sandbox, "pull", "--isolated", "a")
    assert "nothing to pull" in sandbox("pull").stderr


@pytest.mark.one_engine
def test_the_commits_of_a_project_that_was_moved_are_found_again(repo):
    repo.sh(COMMIT.format("one"))
    old = repo.workspace
    new = old.rename(old.with_name("moved"))
    assert f"the sandbox of {old} holds 1 commit" in repo("pull", cwd=new).stderr
    assert "back at that path" in refusal(repo, "--dir", old, "rm", cwd=new)
    old.symlink_to(new)
    assert f"the sandbox of {old} holds 1 commit" in repo("pull", cwd=old).stderr
    assert "back at that path" in refusal(repo, "--dir", old, "rm", cwd=new)
    old.unlink()
    new.rename(old)
    repo("pull")
    assert subjects(repo) == ["one", "First commit"]


@pytest.mark.one_engine
def test_an_isolated_checkouts_artifacts_count_as_its_work(repo):
    repo.sh("mkdir tmp; echo findings > tmp/report.md", "--isolated", "a")
    assert "1 uncommitted file" in refusal(repo, "rm", "--isolated", "a")
    place = repo("pull", "--isolated", "a").stderr.partition("copy from ")[2].splitlines()[0]
    assert Path(place, "tmp/report.md").read_text() == "findings\n"
