"""Both ends of a private git directory, with real git and a thread in place of the container."""

import os
import socket
import subprocess
import threading
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
from machines import HOST

from sandbox.config.schema import Config
from sandbox.guest import git as guest
from sandbox.launch import git, git_link, pull
from sandbox.spec import Dirs
from sandbox.workspace.discover import discover
from sandbox.workspace.git import gitfacts, gitstate, gitwork
from sandbox.workspace.guards import GuardFacts


class Pair:
    def __init__(self, top):
        self.workspace = top / "project"
        self.workspace.mkdir()
        dirs = Dirs(top / "config", top / "state", top / "cache")
        self.host = HOST._replace(home=top / "home", dirs=dirs, environ=os.environ)
        self.said = []
        self.dials = 0
        self.git("init", "-qb", "main")
        self.commit(self.git, "first")

    def git(self, *args, cwd=None):
        done = subprocess.run(
            ["git", *map(str, args)], cwd=cwd or self.workspace, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def inside(self, *args):
        return self.git(f"--git-dir={self.private}", f"--work-tree={self.workspace}", *args)

    def commit(self, side, name, text="text\n"):
        (self.workspace / name).write_text(text)
        side("add", name)
        side("commit", "-qm", name)
        return side("rev-parse", "HEAD")

    def box(self):
        workspace, config = discover(self.workspace, self.host), Config()
        found = gitfacts.observe(self.host, workspace, config)
        facts = SimpleNamespace(host=self.host, workspace=workspace, git=found, guards=GuardFacts())
        plan = SimpleNamespace(mounts=(), guards=())
        launch = SimpleNamespace(config=config, facts=facts, plan=plan)
        git.prepare(launch)
        self.private = found.checkouts[0].private(workspace)
        return SimpleNamespace(
            launch=launch, say=self.said.append, dial=self._dial, explained=nullcontext
        )

    def _dial(self, request):
        def serve():
            with theirs:
                guest.serve(theirs, request, {})

        self.dials += 1
        ours, theirs = socket.socketpair()
        threading.Thread(target=serve, daemon=True).start()
        return ours

    def run(self):
        return git.session(self.box(), self.said)

    def work(self, name, text="text\n"):
        with self.run():
            return self.commit(self.inside, name, text)

    def pull(self, merge=False):
        box = self.box()
        entries = gitwork.load(box.launch.facts.workspace)
        assert git_link.sync(box, box.launch.facts.git.checkouts, entries) == []
        return "\n".join(pull.bring(box, entries, merge=merge))

    def prune(self):
        self.git("reflog", "expire", "--expire=now", "--all")
        self.git("gc", "-q", "--prune=now")

    def waiting(self):
        return git.waiting(discover(self.workspace, self.host))


@contextmanager
def paired(top):
    with pytest.MonkeyPatch.context() as patch:
        (top / "gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.test\n")
        patch.setenv("GIT_CONFIG_GLOBAL", str(top / "gitconfig"))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        pair = Pair(top)
        patch.chdir(pair.workspace)
        keep = discover(pair.workspace, pair.host).slot / "git/keep/top"
        patch.setattr(gitfacts.Checkout, "inside", gitfacts.Checkout.private)
        patch.setattr(gitstate, "alternates", lambda c: [str(c.objects[0].source), str(keep)])
        yield pair
