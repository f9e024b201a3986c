"""`sandbox cron`."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli.output import emit_json, json_option, reported, say, sayer, table
from sandbox.errors import SandboxError
from sandbox.launch import schedules
from sandbox.launch.lifecycle import locate_even_gone
from sandbox.launch.options import Options
from sandbox.launch.settings import locate
from sandbox.text import count

if TYPE_CHECKING:
    from sandbox.config.jobs import Job
    from sandbox.launch.cron import Scheduler

file_argument = click.argument("file", type=click.Path(path_type=Path, readable=False))


@click.group()
def cron() -> None:
    """Run the agent on a schedule. `sandbox stop` stops it."""


@cron.command()
@file_argument
@click.pass_obj
def run(options: Options, file: Path) -> None:
    """Run the jobs of FILE in the foreground."""
    with scheduler_for(options, file) as scheduler:
        sayer(options)(f"scheduled {count(len(scheduler.due), 'job')}; Ctrl-C stops")
        scheduler.run()


@cron.command()
@file_argument
@click.pass_obj
def start(options: Options, file: Path) -> None:
    """Run the jobs of FILE in the background."""
    from sandbox.launch.daemon import detach

    with scheduler_for(options, file) as scheduler:
        log = schedules.directory(scheduler.store) / "scheduler.log"
        scheduler.say = lambda text: None
        pid = detach(scheduler.run, log, keep=[scheduler.claim])
    while not schedules.scheduler(scheduler.store):
        if os.waitpid(pid, os.WNOHANG)[0]:
            raise SandboxError("The scheduler did not start.", f"See {log}.")
        time.sleep(0.005)
    sayer(options)(f"scheduled {count(len(scheduler.due), 'job')}; `sandbox stop` stops them")


@contextmanager
def scheduler_for(options: Options, file: Path) -> Iterator[Scheduler]:
    """Whatever would make every tick fail is reported now."""
    from sandbox import agents
    from sandbox.cli.run import agent_launch, perform
    from sandbox.config import jobs as job_file
    from sandbox.config.values import one_of
    from sandbox.launch.cron import Scheduler, claimed

    def for_job(job: Job) -> Options:
        agent, isolated = job.agent or options.agent, job.isolated or options.isolated
        # By path: a project that is moved must not take its jobs out of reach of its rules.
        return options._replace(agent=agent, isolated=isolated, dir=str(workspace.cwd))

    def execute(job: Job) -> int:
        launch = agent_launch(for_job(job))
        profile = agents.get(launch.config.agent)
        argv = profile.exec_command(["-"], model=job.model, resume=job.resume)
        return perform(options, launch, argv)

    workspace = locate(options)[1]
    jobs = job_file.read(file.absolute(), {"agent": one_of(agents.names())})
    for each in dict.fromkeys(map(for_job, jobs)):
        agent_launch(each)
    with claimed(workspace) as claim:
        yield Scheduler(
            workspace,
            claim,
            file.absolute(),
            jobs,
            lambda job: reported(lambda: execute(job), debug=options.debug),
            sayer(options),
        )


@cron.command()
@json_option
@click.pass_obj
def status(options: Options, as_json: bool) -> None:
    """Show this workspace's schedule."""
    store = locate_even_gone(options)[1].store
    record = schedules.scheduler(store) or {}
    last = {tick["job"]: tick["outcome"] for tick in schedules.history(store)}
    jobs = [job | {"last": last.get(job["name"])} for job in record.get("jobs", ())]
    if as_json:
        emit_json({"running": bool(record), **record, "jobs": jobs})
    elif not record:
        say("no schedule is running here")
    else:
        table(
            ("JOB", "SCHEDULE", "NEXT", "LAST", "SKIPPED"),
            (
                (
                    job["name"],
                    job["schedule"],
                    when(job["next"]),
                    job["last"] or "-",
                    job["skipped"],
                )
                for job in jobs
            ),
        )


@cron.command()
@click.argument("job", required=False)
@json_option
@click.pass_obj
def history(options: Options, job: str | None, as_json: bool) -> None:
    """List past ticks, and where their output is."""
    store = locate_even_gone(options)[1].store
    ticks = [tick for tick in schedules.history(store) if job in (None, tick["job"])]
    if as_json:
        emit_json(ticks)
        return
    if not ticks:
        say(f"no job named {job} has run here" if job else "no job has run here")
        return
    table(
        ("STARTED", "JOB", "OUTCOME", "STATUS", "SECONDS", "OUTPUT"),
        (
            [
                "-" if cell is None else cell
                for cell in (
                    when(tick["started"]),
                    *(tick[key] for key in ("job", "outcome", "status", "seconds", "stdout")),
                )
            ]
            for tick in ticks
        ),
    )


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
