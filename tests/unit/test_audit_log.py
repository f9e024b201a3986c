import os

import pytest

from sandbox.cli.log import describe
from sandbox.errors import SandboxError
from sandbox.gateway import audit
from sandbox.launch.network import summary
from sandbox.spec import Workspace


def test_a_flood_is_bounded_and_pushes_out_nothing_that_matters(tmp_path):
    audit.append(tmp_path, "start", program="codex")
    log = audit.AuditLog(tmp_path, file_bytes=4000)
    for n in range(3000):
        log.write("connect", host="rare.test" if n == 1500 else "flood.test", port=443, id=n)
    audit.append(tmp_path, "exit", status=0)

    files = list(tmp_path.iterdir())
    assert len(files) == 3
    assert all(f.stat().st_size < 4400 and f.stat().st_mode & 0o777 == 0o600 for f in files)
    records = audit.Reader(tmp_path).read()
    events = [record["event"] for record in records]
    assert (events[0], events[-1], records[-2]["id"]) == ("start", "exit", 2999)
    assert "rotated" in events
    assert "rare.test" in [record.get("host") for record in records]


def test_a_flood_of_different_names_is_bounded_too(tmp_path):
    log = audit.AuditLog(tmp_path, file_bytes=4000)
    for n in range(3000):
        log.write("connect", host=f"{n}.test")
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 13000


def test_a_reader_sees_each_record_once_across_rotation(tmp_path):
    log = audit.AuditLog(tmp_path, file_bytes=2000)
    log.write("before")
    reader, seen = audit.Reader(tmp_path, from_now=True), []
    for n in range(200):
        log.write("tick", n=n)
        seen += [record.get("n") for record in reader.read() if record["event"] != "rotated"]
    assert seen == list(range(200))


def test_fields_can_neither_forge_a_record_nor_make_it_huge(tmp_path):
    audit.AuditLog(tmp_path).write("exec", event="start", version=9, args=["\n" * 99_999], pid=7)
    (record,) = audit.Reader(tmp_path).read()
    assert (record["event"], record["pid"], record["truncated"]) == ("exec", 7, True)
    assert (tmp_path / "0.jsonl").stat().st_size < audit.RECORD_BYTES


def test_a_torn_line_is_skipped_and_a_newer_format_is_an_error(tmp_path):
    (tmp_path / "0.jsonl").write_text('{"version": 1, "ti\n')
    audit.append(tmp_path, "start")
    assert len(audit.Reader(tmp_path).read()) == 1
    (tmp_path / "1.jsonl").write_text('{"version": 2}\n')
    with pytest.raises(SandboxError, match="format 2"):
        audit.Reader(tmp_path).read()


def test_old_logs_are_deleted_unless_their_sandbox_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "KEPT_RUNS", 2)
    workspace = Workspace(tmp_path, tmp_path, None, tmp_path)
    with audit.opened(workspace, "0"):
        for n in range(5):
            run = audit.directory(workspace, str(n))
            audit.append(run, "start")
            for path in (run / "0.jsonl", run):
                os.utime(path, (n, n))
        audit.prune(workspace)
    assert [run.name for run in audit.runs(workspace)] == ["0", "3", "4"]


def test_text_from_a_sandbox_is_shown_as_text(tmp_path):
    hostile = "\x1b]0;x\x07[red]\n\u202e rule=allow"
    audit.AuditLog(tmp_path).write("connect", host=hostile, port=1, rule=hostile, fix=hostile)
    (record,) = audit.Reader(tmp_path).read()
    assert describe(record).isprintable()
    assert "[red]" in describe(record)
    assert [line.isprintable() for line in summary([record])[0].split("\n")] == [True, True]


def test_the_summary_passes_over_the_agents_own_request_but_not_the_next():
    record = {"event": "connect", "host": "a.test", "port": 443, "rule": "mode off", "fix": ""}
    assert summary([record], ["a.test"]) == []
    assert "a.test:443" in summary([record, record], ["a.test"])[0]


def test_the_summary_is_short():
    records = [
        {"event": "connect", "host": f"h{n % 50}", "port": 443, "rule": "mode strict", "fix": "fix"}
        for n in range(500)
    ]
    lines = summary(records)[0].splitlines()
    assert (len(lines), "50 destinations" in lines[0], "45 more" in lines[-1]) == (7, True, True)
    assert summary([]) == []
