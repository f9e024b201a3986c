import re
from datetime import datetime
from importlib.resources import files
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from machines import HOST

from sandbox.config import jobs
from sandbox.config.layers import Layers
from sandbox.errors import SandboxError

BERLIN = ZoneInfo("Europe/Berlin")
ONE = "jobs:\n  - name: a\n    schedule: '0 2 * * *'\n    instruction: go\n"


def read(tmp_path, text):
    (tmp_path / "jobs.yaml").write_bytes(text.encode())
    return jobs.read(tmp_path / "jobs.yaml", {})


def fires(schedule, start, times):
    moment, seen = datetime.fromisoformat(start).timestamp(), []
    for _ in range(times):
        moment = jobs.Job("a", schedule, "go").next_after(moment + 0.01, BERLIN)
        seen.append(datetime.fromtimestamp(moment, BERLIN).strftime("%d %H:%M:%S%z"))
    return seen


def test_a_job_in_the_skipped_hour_runs_when_that_ends():
    assert fires("30 2 * * *", "2027-03-27T12:00+01:00", 2) == [
        "28 03:00:00+0200",
        "29 02:30:00+0200",
    ]


def test_a_job_in_the_repeated_hour_runs_once():
    assert fires("30 2 * * *", "2027-10-30T12:00+02:00", 2) == [
        "31 02:30:00+0200",
        "01 02:30:00+0100",
    ]
    assert fires("30 2 * * *", "2027-10-31T02:10+01:00", 1) == ["01 02:30:00+0100"]


def test_an_hourly_job_keeps_its_pace_through_the_repeated_hour():
    assert fires("0 * * * *", "2027-10-31T01:30+02:00", 2) == [
        "31 02:00:00+0200",
        "31 02:00:00+0100",
    ]


def test_six_fields_start_with_seconds():
    assert fires("15 5 * * * *", "2027-01-01T00:00+01:00", 1) == ["01 00:05:15+0100"]


def test_every_key(tmp_path):
    lines = ["agent: claude", "model: m", "timeout: 1h 30m", "isolated: true", "continue: yes"]
    more = "".join(f"    {line}\n" for line in lines)
    assert read(tmp_path, f"\ufeff{ONE}{more}".replace("\n", "\r\n")) == [
        jobs.Job("a", "0 2 * * *", "go", "claude", "m", 5400, "a", True)
    ]


@pytest.mark.parametrize("written", ["'Fix #12'", '"Fix #12" #why', "|-\n      Fix #12"])
def test_an_instruction_may_hold_a_hash_or_be_followed_by_a_comment(tmp_path, written):
    assert read(tmp_path, ONE.replace("go", written))[0].instruction == "Fix #12"
    assert read(tmp_path, ONE.replace("go", "go  # why"))[0].instruction == "go"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no jobs"),
        (ONE.replace("go", "Fix issue #12 only"), "jobs.yaml:4: YAML drops"),
        ("job: []", "Did you mean `jobs`"),
        (ONE.replace("instruction", "instructions"), ":4: unknown key.*\n.*`instruction`"),
        (ONE.replace("    instruction: go\n", ""), ":2: this job has no instruction"),
        (ONE.replace("'0 2 * * *'", "* * * * *"), ":3: invalid YAML.*\n.*quotes"),
        (ONE.replace("0 2 * * *", "0 2 30 2 *"), ":3: .* not valid for schedule"),
        (ONE + ONE.removeprefix("jobs:\n"), ":5: two jobs are named a"),
        (f"{ONE}    timeout: soon", ":5: .*\n.*30m"),
    ],
)
def test_a_broken_file_names_its_line(tmp_path, text, message):
    with pytest.raises(SandboxError, match=message):
        read(tmp_path, text)


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99))
def test_durations_add_up(hours, minutes, seconds):
    assert jobs.duration(f"{hours}h{minutes}m{seconds}s") == hours * 3600 + minutes * 60 + seconds


def test_each_line_of_the_init_template_is_a_valid_setting():
    _, _, body = files("sandbox.config").joinpath("template.yaml").read_text().partition("\n\n")
    content = re.sub("(?m)^# ", "", body).encode()
    settings = Layers(HOST, {}).file_settings(HOST.home / "config.yaml", content)
    assert {"agent", "network.allow", "workspace.hide"} < {setting.key for setting in settings}
