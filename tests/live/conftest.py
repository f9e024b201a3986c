"""Live tests use the real command on a real engine. Run them through `tests/on`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pexpect
import pytest
import yaml
from support import TIMEOUT

LIVE = Path(__file__).parent
ENGINE = os.environ.get("TEST_ENGINE")


def belongs(item):
    if LIVE not in item.path.parents:
        return True
    if item.get_closest_marker("root_only"):
        return ENGINE == "rootful"
    if ENGINE == "rootful" or (ENGINE == "remote" and not os.environ.get("ALL")):
        return item.get_closest_marker("rootful")
    if ENGINE != "docker" or item.get_closest_marker("rootful"):
        return True
    if item.get_closest_marker("one_engine"):
        return False
    return os.environ.get("ALL") or not item.get_closest_marker("slow")


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


def pytest_runtest_setup(item):
    if not ENGINE:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Live tests run through tests/on, which keeps their traffic on this machine.")


class Sandbox:
    """The `sandbox` command, for a user with an empty home and an empty workspace."""

    def __init__(self, root):
        self.home = root / "home"
        self.workspace = root / "project"
        self.state = self.home / ".local/state/sandbox"
        self.engine = os.environ["SANDBOX_ENGINE"]
        self.env = {
            **os.environ,
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "XDG_STATE_HOME": str(self.home / ".local/state"),
            "XDG_CACHE_HOME": str(self.home / ".cache"),
            "TERM": "xterm-256color",
        }
        self._processes = []
        self._terminals = []
        self.home.mkdir()
        self.workspace.mkdir()

    def __call__(self, *args, input=None, cwd=None, env=None, check=True, text=True):
        result = subprocess.run(
            ["sandbox", *map(str, args)],
            **({"stdin": subprocess.DEVNULL} if input is None else {"input": input}),
            **self._place(cwd, env),
            capture_output=True,
            text=text,
            timeout=TIMEOUT,
        )
        if check and result.returncode:
            pytest.fail(f"{result.args} exited {result.returncode}\n{result.stdout}{result.stderr}")
        return result

    def _place(self, cwd, env):
        return {"cwd": cwd or self.workspace, "env": {**self.env, **(env or {})}}

    def sh(self, script, *options, **kwargs):
        return self(*options, "run", "--", "bash", "-ec", script, **kwargs).stdout

    def popen(self, *args, cwd=None, env=None, **kwargs):
        """Unless told otherwise: text, no stdin, and stdout and stderr to pipes."""
        pipe = subprocess.PIPE
        defaults = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "text": True}
        command = ["sandbox", *map(str, args)]
        self._processes.append(
            subprocess.Popen(command, **self._place(cwd, env) | defaults | kwargs)
        )
        return self._processes[-1]

    def spawn(self, *args, cwd=None, env=None, **kwargs):
        """On a terminal."""
        defaults = {"encoding": "utf-8", "codec_errors": "replace", "timeout": TIMEOUT}
        options = self._place(cwd, env) | defaults | kwargs
        self._terminals.append(pexpect.spawn("sandbox", [*map(str, args)], **options))
        return self._terminals[-1]

    def config(self, **settings):
        """Replace the user's config.yaml. Paths may be `Path`s."""
        path = self.home / ".config/sandbox/config.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(json.loads(json.dumps(settings, default=str))))

    def git(self, *args, cwd=None):
        """The host's git."""
        command = ["git", *map(str, args)]
        result = subprocess.run(command, **self._place(cwd, None), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def init_repo(self):
        """Give the user an identity, and the workspace one commit on main that holds README.md."""
        self.git("config", "--global", "user.name", "Test User")
        self.git("config", "--global", "user.email", "user@example.test")
        self.git("init", "--quiet", "--initial-branch=main")
        (self.workspace / "README.md").write_text("# Project\n")
        self.git("add", "README.md")
        self.git("commit", "--quiet", "--message=First commit")

    def close(self):
        for terminal in self._terminals:
            terminal.close(force=True)
        for process in self._processes:
            process.kill()
            process.wait()
        self("stop", "--all", cwd="/", check=False)


@pytest.fixture(scope="session")
def engine_facts(tmp_path_factory):
    """A cache of what the engine says of itself. Asking anew would add a sixth to each test."""
    first = Sandbox(tmp_path_factory.mktemp("first"))
    first("plan")
    return first.home / ".cache"


@pytest.fixture
def sandbox(engine_facts):
    root = Path(tempfile.mkdtemp(prefix=""))
    sandbox = Sandbox(root)
    shutil.copytree(engine_facts, sandbox.home / ".cache")
    yield sandbox
    sandbox.close()
    shutil.rmtree(root, ignore_errors=True)


class Model:
    def __init__(self, url, log):
        self.url = url
        self._log = log

    def requests(self):
        """What the scripted model has logged so far, with bodies."""
        text = self._log.read_text() if self._log.exists() else ""
        *whole, _still_being_written = text.split("\n")
        return [json.loads(line) for line in whole]


@pytest.fixture
def model(sandbox, tmp_path):
    log = tmp_path / "model.jsonl"
    command = [sys.executable, LIVE.parent / "scripted_model.py", "--port=0", "--bodies"]
    with subprocess.Popen([*command, f"--log={log}"], stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        sandbox.env |= {
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "sk-made-up-openai",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "sk-ant-made-up",
        }
        yield Model(url, log)
        server.kill()
