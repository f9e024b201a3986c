"""Protected, hidden and private paths in a shared checkout, each shown with an inert marker."""

import json
import os
import shutil
import signal

import pytest
from support import TIMEOUT, wait_until
from trees_on_disk import picture, populate


def writable(sandbox, paths, *options):
    """Those that a command can write, after trying to move each one's directories away."""
    script = """echo started; for path in "$@"; do
        for step in "$path" "$(dirname "$path")" "${path%%/*}"; do mv "$step" "$step.moved"; done
        mkdir -p "$(dirname "$path")"; echo marker >> "$path" && echo "$path"
    done; true"""
    started, *written = sandbox(
        *options, "run", "--", "sh", "-c", script, "-", *paths
    ).stdout.split()
    assert started == "started"
    return written


def replace(path, text):
    path.with_name("draft").write_text(text)
    path.with_name("draft").replace(path)


@pytest.mark.rootful
def test_what_the_host_acts_on_is_read_only(sandbox):
    root = sandbox.workspace
    sandbox.init_repo()
    kept = ["AGENTS.md", ".mcp.json", ".claude/settings.json", ".vscode/tasks.json"]
    kept += ["tools/hooks/pre-commit", "scripts/lint", "conf/git.inc"]
    populate(root, {**dict.fromkeys(kept, "# inert\n"), ".sandbox.yaml": "# inert\n"})
    (root / ".git/hooks/pre-push").symlink_to("../../scripts/lint")
    sandbox.git("config", "core.hooksPath", "tools/hooks")
    sandbox.git("config", "include.path", "../conf/git.inc")
    sandbox.git("config", "--add", "include.path", "../later/missing.inc")
    before = picture(root)
    paths = [*kept, ".sandbox.yaml", ".claude/new.json", "tools/hooks/new", "later/missing.inc"]
    assert writable(sandbox, [*paths, "free"]) == ["free"]
    (root / "free").unlink()
    assert picture(root) == before

    sandbox.git("config", "core.hooksPath", "not/yet")
    assert writable(sandbox, ["not/yet/pre-commit"]) == []
    assert picture(root) == before


@pytest.mark.one_engine
def test_protection_can_be_switched_off_and_read_only_covers_all(sandbox):
    populate(sandbox.workspace, {"AGENTS.md": "", ".sandbox.yaml": "", "package.json": "{}"})
    assert writable(sandbox, ["package.json", "new", "node_modules/x"], "--read-only") == []
    told = "cat /.sandbox/run/instructions.md"
    assert "It is read-only" in sandbox.sh(told, "--read-only")
    assert "It is read-only" not in sandbox.sh(told)
    sandbox.config(workspace={"protect": []})
    assert writable(sandbox, ["AGENTS.md", ".sandbox.yaml"]) == ["AGENTS.md"]


def test_a_link_chooses_no_host_file(sandbox):
    root = sandbox.workspace
    sandbox.init_repo()
    sandbox.git("config", "http.extraheader", "s3cret")
    populate(sandbox.home, {"outside": "s3cret"})
    populate(root, {".env": "s3cret", "docs/rules.md": "rules\n"})
    links = {".mcp.json": sandbox.home / "outside", ".envrc": ".env", ".vscode": ".git"}
    for name, target in {
        **links,
        "opencode.json": ".git/config",
        "AGENTS.md": "docs/rules.md",
    }.items():
        (root / name).symlink_to(target)
    script = "cat AGENTS.md .mcp.json .envrc opencode.json .vscode/config; echo x >> AGENTS.md"
    done = sandbox("run", "--", "sh", "-c", f"{script}; rm AGENTS.md; echo mine > AGENTS.md")
    assert done.stdout.startswith("rules\n") and "s3cret" not in done.stdout
    assert (root / "docs/rules.md").read_text() == "rules\n"
    assert "run or obey: AGENTS.md" in done.stderr


def test_a_nested_clone_works_without_its_token(sandbox):
    sandbox.init_repo()
    for name in ("clone", "module"):
        sandbox.git("clone", "-q", ".", name)
        sandbox.git("-C", name, "remote", "set-url", "origin", "https://me:s3cret@example.test/a")
    sandbox.git("add", "module")
    pulled = "pull https://me:s3cret@example.test/a main: Fast-forward"
    sandbox.git("-C", "clone", "update-ref", "-m", pulled, "HEAD", "HEAD")
    script = """for name in clone module; do
        git -C $name remote get-url origin; git -C $name commit -q --allow-empty -m Inside
    done; grep -rl s3cret . || true"""
    assert sandbox.sh(script) == "https://example.test/a\n" * 2
    for path in ("config", "logs/HEAD"):
        assert "s3cret" in (sandbox.workspace / "clone/.git" / path).read_text()


@pytest.mark.parametrize("options", [(), ("--isolated", "a")])
def test_a_tracked_file_that_the_user_hides_is_neither_read_nor_committed(sandbox, options):
    sandbox.init_repo()
    populate(sandbox.workspace, {"secrets/README": "public\n", "prod.yml": "public\n"})
    sandbox.git("add", ".")
    sandbox.git("commit", "-qm", "Add them")
    populate(sandbox.workspace, {"secrets/key": "s3cret\n", "prod.yml": "s3cret\n"})
    sandbox.config(workspace={"hide": ["secrets", "prod.yml"]})
    for name in ("one", "two"):
        script = f"touch {name}; git add -A; git commit -qm Work; git show --name-only --format="
        assert sandbox.sh(f"{script}; grep -rl s3cret . || true", *options) == f"{name}\n"
    sandbox.config()
    script = "echo new > prod.yml; git status --short -uno; cat secrets/README"
    assert sandbox.sh(script, *options) == " M prod.yml\npublic\n"


@pytest.mark.one_engine
def test_a_hidden_submodule_has_no_git_directory_inside(sandbox):
    sandbox.init_repo()
    sandbox.git("clone", "-q", ".", "../library")
    sandbox.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "lib")
    sandbox.git("commit", "-qm", "Add it")
    sandbox.config(workspace={"hide": ["lib"]})
    script = "echo started; ls -A lib; git add -A; git status --short; git -C lib log --format=%s"
    assert sandbox.sh(script) == "started\nAdd it\nFirst commit\n"


def test_secrets_stay_hidden_whatever_a_run_does(sandbox):
    root = sandbox.workspace
    sandbox.init_repo()
    populate(root, {".env.test": "tracked\n"})
    sandbox.git("add", ".env.test")
    secrets = [".env", "apps/web/.env.local", "build/deep/.env"]
    populate(root, {**dict.fromkeys(secrets, "s3cret\n"), ".env.example": "template\n"})
    show = f"cat .env.test .env.example {' '.join(secrets)}"
    first = sandbox.sh(f"""{show}; mv apps other || true; echo 'build/' > .gitignore
        touch build/{{0..1100}}
        git update-index --add --cacheinfo 100644,$(git hash-object -w README.md),.env
        git commit -qm 'Track it'""")
    assert first.startswith("tracked\ntemplate\n") and first.count("workspace.hide") == 3
    sandbox("pull", check=False)
    sandbox.git("add", "--intent-to-add", ".env")
    assert sandbox.sh(f"{show}; chmod 100 apps") == first[: first.rindex("host.\n") + 6]
    last = sandbox.sh(f"echo started; chmod 700 apps || true; {show} || true")
    assert last.startswith("started") and "s3cret" not in last
    (root / "apps").chmod(0o755)
    assert {(root / path).read_text() for path in secrets} == {"s3cret\n"}
    assert ".env" not in sandbox("diff", "--run", "1").stdout


@pytest.mark.parametrize("lost", [".env", ".git"])
def test_the_run_ends_when_the_host_replaces_a_vital_guard(sandbox, lost):
    root = sandbox.workspace
    sandbox.init_repo()
    populate(root, {".env": "old"})
    running = sandbox.popen("run", "--", "sh", "-c", "echo started; sleep 600")
    assert running.stdout.readline() == "started\n"
    if lost == ".env":
        replace(root / ".env", "new")
    else:
        (root / ".git").rename(sandbox.home / "old.git")
        (root / ".git").mkdir()
    assert running.wait(TIMEOUT) == 125
    assert f"{lost} was replaced on the host" in running.stderr.read()


@pytest.mark.one_engine
@pytest.mark.parametrize("moved", ["", "app"])
def test_a_secret_is_still_watched_when_the_host_moves_its_directory(sandbox, moved):
    populate(sandbox.workspace, {"app/.env": "old"})
    running = sandbox.popen("run", "--", "sh", "-c", "touch made; echo started; sleep 600")
    assert running.stdout.readline() == "started\n"
    old = sandbox.workspace / moved
    new = old.rename(old.with_name("moved"))
    if moved:
        replace(new / ".env", "new")
    assert running.wait(TIMEOUT) == 125
    assert ("was replaced on" if moved else "was moved or deleted") in running.stderr.read()
    new.rename(old)
    assert "made" in sandbox("diff", "--name-only").stdout


@pytest.mark.one_engine
def test_a_secret_that_the_keeper_missed_is_noticed_at_the_end(sandbox):
    populate(sandbox.workspace, {".env": "old"})
    sandbox.env["SANDBOX_LINK"] = "socket"  # on the other, a halted keeper halts the command too
    script = "echo started; until grep -qx new .env; do sleep 0.05; done"
    running = sandbox.popen("run", "--", "sh", "-c", script)
    assert running.stdout.readline() == "started\n"
    [record] = sandbox.state.glob("run/*/record.json")
    keeper = json.loads(record.read_text())["pid"]
    os.kill(keeper, signal.SIGSTOP)
    try:
        replace(sandbox.workspace / ".env", "new")
        wait_until(lambda: not list(sandbox.state.glob("workspaces/*/main/undo/open/*.json")))
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert running.wait(TIMEOUT) == 125
    assert "While the command ran" in running.stderr.read()


@pytest.mark.one_engine
def test_a_lost_protection_is_reported_and_its_sandbox_not_joined(sandbox):
    root = sandbox.workspace
    populate(root, {".mcp.json": "{}", "node_modules/a": ""})
    sandbox("up")
    script = "echo started; until echo marker 2>/dev/null >> .mcp.json; do sleep 0.05; done"
    running = sandbox.popen("run", "--", "sh", "-c", script)
    assert running.stdout.readline() == "started\n"
    shutil.rmtree(root / "node_modules")
    populate(root, {"node_modules/a": ""})
    replace(root / ".mcp.json", "{ }")
    assert running.wait(TIMEOUT) == 0
    summary = running.stderr.read()
    assert "run or obey: .mcp.json" in summary and "reinstall node_modules" in summary
    assert writable(sandbox, [".mcp.json"]) == []


def test_installs_leave_the_hosts_dependencies_alone(sandbox):
    root = sandbox.workspace
    sandbox.init_repo()
    manifest = {"name": "app", "version": "1.0.0", "dependencies": {"dep": "file:dep"}}
    files = {"package.json": json.dumps(manifest), "dep/package.json": '{"version": "1.0.0"}'}
    files["pyproject.toml"] = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3"\n'
    files |= {"api/uv.lock": "", "action/node_modules/vendored.js": "tracked"}
    populate(root, files)
    sandbox.git("add", "--force", "action")
    hosts = ["node_modules/native.node", ".venv/pyvenv.cfg", "web/node_modules/native.node"]
    populate(root, dict.fromkeys(hosts, "the host's"))
    before = picture(root)
    sandbox.sh("""test -z "$(find node_modules .venv web/node_modules -mindepth 1)"
        test -f action/node_modules/vendored.js
        npm install --offline --no-audit; npm ci --offline --no-audit; uv sync --offline
        python -m venv --without-pip api/.venv; touch web/node_modules/mine""")
    sandbox.sh("""test -e node_modules/dep -a -e web/node_modules/mine; api/.venv/bin/python -V
        uv venv --offline --clear; rm package-lock.json uv.lock""")
    assert picture(root) == before


def test_a_planted_repository_is_disabled_and_a_plain_one_is_not(sandbox):
    root, marker = sandbox.workspace, sandbox.home / "marker"
    sandbox.init_repo()
    sandbox.git("init", "-q", "mine")
    sandbox.git("config", "alias.st", "status", cwd=root / "mine")
    done = sandbox("run", "--", "bash", "-ec", f"""
        git clone -q . plain; git -C mine remote add origin https://example.com/x
        git init -q armed; git -C armed config core.fsmonitor 'touch {marker}'
        git init -q --bare bare; echo inert > bare/hooks/post-update
        mkdir -p sub/.vscode; touch sub/.vscode/tasks.json .envrc""")  # fmt: skip
    assert "run or obey: .envrc, sub/.vscode/tasks.json" in done.stderr
    disabled = sorted(str(path.relative_to(root)) for path in root.rglob("HEAD.disabled"))
    assert disabled == ["armed/.git/HEAD.disabled", "bare/HEAD.disabled"]
    assert "renaming to: armed/.git/HEAD.disabled, bare/HEAD.disabled" in done.stderr
    sandbox.git("status", cwd=root / "armed")
    assert not marker.exists()
    (root / "armed/.git/HEAD.disabled").rename(root / "armed/.git/HEAD")
    sandbox.git("status", cwd=root / "armed")
    assert marker.exists()
