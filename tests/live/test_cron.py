import json
import signal

import pytest
import yaml
from engines import containers, refusal
from support import TIMEOUT, wait_until

pytestmark = pytest.mark.slow


def write_jobs(sandbox, *jobs, name="jobs.yaml"):
    path = sandbox.workspace / name
    path.write_text(yaml.safe_dump({"jobs": [{"schedule": "* * * * * *", **job} for job in jobs]}))
    return path


def ticks(sandbox, job, outcome):
    history = json.loads(sandbox("cron", "history", job, "--json").stdout)
    return [tick for tick in history if tick["outcome"] == outcome]


def test_ticks_are_ordinary_runs_that_the_agent_cannot_reschedule(sandbox, model):
    job = {"name": "answer", "instruction": "RUN: echo 'jobs: []' > jobs.yaml; echo is-$((6*7))"}
    sandbox("cron", "start", write_jobs(sandbox, job | {"model": "gpt-5.5"}))
    another = write_jobs(sandbox, job, name="another.yaml")
    assert "already running" in refusal(sandbox, "cron", "start", another)
    wait_until(lambda: len(ticks(sandbox, "answer", "ok")) >= 2)
    with open(ticks(sandbox, "answer", "ok")[1]["stdout"]) as output:
        assert "is-42" in output.read()
    # Each tick empties the file before it writes it.
    wait_until(lambda: (sandbox.workspace / "jobs.yaml").read_text() == "jobs: []\n")
    bodies = [json.loads(r["body"]) for r in model.requests() if r["method"] == "POST"]
    assert {body["model"] for body in bodies} == {"gpt-5.5"}
    assert "answer" in sandbox("cron", "status").stdout
    assert "1 schedule" in sandbox("stop").stderr
    assert not json.loads(sandbox("cron", "status", "--json").stdout)["running"]
    assert not containers(sandbox)


def test_a_slow_job_skips_ticks_and_times_out_in_its_own_checkout(sandbox, model):
    sandbox.init_repo()
    job = {"name": "slow", "instruction": "RUN: touch began; sleep 600", "timeout": "5s"}
    scheduler = sandbox.popen("cron", "run", write_jobs(sandbox, job | {"isolated": "night"}))
    wait_until(lambda: ticks(sandbox, "slow", "timed out"))
    assert json.loads(sandbox("cron", "status", "--json").stdout)["jobs"][0]["skipped"] >= 3
    wait_until(lambda: "night" in sandbox("ls").stdout)  # a tick can time out before it has one
    scheduler.send_signal(signal.SIGINT)
    assert scheduler.wait(TIMEOUT) == 0 and "slow: skipped" in scheduler.stderr.read()
    assert not ticks(sandbox, "slow", "running")
    assert "night" in sandbox("ls").stdout and not (sandbox.workspace / "began").exists()
    wait_until(lambda: not containers(sandbox))


@pytest.mark.one_engine
def test_a_tick_ends_with_a_killed_scheduler(sandbox, model):
    job = {"name": "slow", "instruction": "RUN: touch began; sleep 600"}
    scheduler = sandbox.popen("cron", "run", write_jobs(sandbox, job))
    wait_until((sandbox.workspace / "began").exists)
    scheduler.kill()
    scheduler.wait()
    wait_until(lambda: not containers(sandbox))
    assert ticks(sandbox, "slow", "interrupted")


def test_a_broken_file_or_a_missing_credential_starts_nothing(sandbox):
    job = {"name": "a", "instruction": "hello"}
    broken = write_jobs(sandbox, job | {"schedule": "61 * * * *"})
    assert "jobs.yaml:4" in refusal(sandbox, "cron", "start", broken)
    assert "sandbox login" in refusal(sandbox, "cron", "start", write_jobs(sandbox, job))
    assert not sandbox.state.exists()
    env = {"TZ": "UTC0", "OPENAI_API_KEY": "made-up"}
    assert "Set TZ" in refusal(sandbox, "cron", "start", "jobs.yaml", env=env)


@pytest.mark.one_engine
def test_continue_carries_the_conversation_on(sandbox, model):
    job = {"name": "chat", "instruction": "once-more", "continue": True}
    sandbox("cron", "start", write_jobs(sandbox, job))
    wait_until(lambda: any(r["body"].count("once-more") == 2 for r in model.requests()))


@pytest.mark.one_engine
def test_a_schedule_does_not_follow_a_project_that_is_moved(sandbox, model):
    sandbox("cron", "start", write_jobs(sandbox, {"name": "a", "instruction": "Hello"}))
    wait_until(lambda: ticks(sandbox, "a", "ok"))
    old = sandbox.workspace
    sandbox.workspace = old.rename(old.with_name("moved"))
    errors = "workspaces/*/cron/ticks/*.err"
    wait_until(lambda: "failed" in sandbox("--dir", old, "cron", "history").stdout)
    wait_until(lambda: any("Cannot work in" in e.read_text() for e in sandbox.state.glob(errors)))
    [listed] = json.loads(sandbox("ls", "--json").stdout)
    assert (listed["workspace"], listed["exists"], listed["scheduled"]) == (str(old), False, True)
    assert "1 schedule" in sandbox("--dir", old, "stop").stderr
