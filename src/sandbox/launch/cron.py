"""The scheduler: forks an ordinary `exec` whenever a job is due."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from tzlocal import get_localzone

from sandbox import store
from sandbox.config.jobs import Job
from sandbox.errors import SandboxError
from sandbox.launch import registry, schedules
from sandbox.launch.channel import shell_status
from sandbox.launch.daemon import detach
from sandbox.spec import Workspace

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
KILL_AFTER = 10.0  # seconds from asking a job to end
LONGEST_SLEEP = 30.0  # the clock may jump, or the machine sleep


class Tick(NamedTuple):
    job: Job
    path: Path
    record: dict[str, Any]
    lifeline: socket.socket


@contextmanager
def claimed(workspace: Workspace) -> Iterator[int]:
    """A workspace has one scheduler. Yields the descriptor that holds the claim."""
    directory = store.make_dir(schedules.directory(workspace.store))
    for _ in range(20):  # `cron status` holds the lock for an instant
        with registry.hold(directory, fcntl.LOCK_EX | fcntl.LOCK_NB) as claim:
            if claim:
                schedules.record_path(workspace.store).unlink(missing_ok=True)
                yield claim
                return
        time.sleep(0.005)
    raise SandboxError("A schedule is already running here.", "Run `sandbox stop` first.")


def local_zone() -> tzinfo:
    try:
        return get_localzone()
    except (KeyError, ValueError):
        raise SandboxError(
            "The local time zone has no name that we know.", "Set TZ to one, such as Europe/Paris."
        ) from None


class Scheduler:
    def __init__(
        self,
        workspace: Workspace,
        claim: int,
        source: Path,
        jobs: Sequence[Job],
        execute: Callable[[Job], int],
        say: Callable[[str], None],
    ) -> None:
        """`execute` runs in a child, with the job's instruction on stdin."""
        self.store, self.source, self.execute, self.say = workspace.store, source, execute, say
        self.claim = claim
        self.zone = local_zone()
        self.started = time.time()
        self.due = {job: job.next_after(self.started, self.zone) for job in jobs}
        self.skipped = dict.fromkeys(jobs, 0)
        self.running: dict[int, Tick] = {}
        self.deadlines: dict[int, float] = {}
        self.stopping = False

    def run(self) -> None:
        """Until SIGINT, SIGTERM or SIGHUP."""
        woken, waker = socket.socketpair()
        waker.setblocking(False)
        signal.set_wakeup_fd(waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in STOP_SIGNALS:
            signal.signal(number, self.stop)
        self.publish()
        while not self.stopping or self.running:
            moments = [*self.deadlines.values(), *(() if self.stopping else self.due.values())]
            pause = min([LONGEST_SLEEP, *(max(0.0, moment - time.time()) for moment in moments)])
            if select.select([woken], [], [], pause)[0]:
                woken.recv(4096)
            try:
                self.step()
            except OSError as error:  # a full disk costs this tick, not the schedule
                print(f"sandbox: a tick failed: {error}", file=sys.stderr)

    def stop(self, *_: object) -> None:
        self.stopping = True

    def step(self) -> None:
        for pid in list(self.running):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self.finish(pid, os.waitstatus_to_exitcode(status))
            else:
                self.hurry(pid)
        for job, moment in self.due.items():
            if moment <= time.time() and not self.stopping:
                # From now, so that ticks missed while the machine slept run once, not each.
                self.due[job] = job.next_after(time.time(), self.zone)
                if any(tick.job == job for tick in self.running.values()):
                    self.skipped[job] += 1
                    self.say(f"{job.name}: skipped, still running")
                else:
                    self.start(job)
                self.publish()

    def hurry(self, pid: int) -> None:
        record = self.running[pid].record
        overdue = time.time() >= self.deadlines.get(pid, float("inf"))
        if record["outcome"] == "running" and (overdue or self.stopping):
            record["outcome"] = "stopped" if self.stopping else "timed out"
            os.kill(pid, signal.SIGTERM)
            self.deadlines[pid] = time.time() + KILL_AFTER
        elif overdue:
            os.kill(pid, signal.SIGKILL)
            del self.deadlines[pid]

    def start(self, job: Job) -> None:
        path = schedules.new_tick(self.store, job.name)
        record = {"job": job.name, "started": time.time(), "outcome": "running"}
        store.save(path, record | {"status": None, "seconds": None})
        lifeline, far_end = socket.socketpair()
        with TemporaryFile(dir=path.parent) as prompt, far_end:
            prompt.write(job.instruction.encode())
            prompt.seek(0)
            errors, output = path.with_suffix(".err"), path.with_suffix(".out")
            pid = detach(
                partial(self.become, job, far_end),
                errors,
                keep=[far_end.fileno()],
                stdin=prompt.fileno(),
                output=output,
            )
        self.running[pid] = Tick(job, path, record, lifeline)
        if job.timeout:
            self.deadlines[pid] = time.time() + job.timeout
        self.say(f"{job.name}: started")

    def become(self, job: Job, lifeline: socket.socket) -> int:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, *STOP_SIGNALS):
            signal.signal(number, signal.SIG_DFL)
        # Nobody would time the job out if the scheduler were killed, so it ends then too.
        signal.signal(signal.SIGIO, lambda *_: signal.raise_signal(signal.SIGTERM))
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        return self.execute(job)

    def finish(self, pid: int, code: int) -> None:
        job, path, record, lifeline = self.running.pop(pid)
        lifeline.close()
        self.deadlines.pop(pid, None)
        status = shell_status(code)
        if record["outcome"] == "running":
            record["outcome"] = "failed" if status else "ok"
        seconds = round(time.time() - record["started"], 1)
        self.say(f"{job.name}: {record['outcome']} after {seconds} s")
        store.save(path, record | {"status": status, "seconds": seconds})

    def publish(self) -> None:
        jobs = [
            {"name": job.name, "schedule": job.schedule, "next": due, "skipped": self.skipped[job]}
            for job, due in self.due.items()
        ]
        record = {"pid": os.getpid(), "started": self.started, "file": str(self.source)}
        store.save(schedules.record_path(self.store), record | {"jobs": jobs})
