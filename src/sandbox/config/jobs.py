"""The job file of `sandbox cron`, and when its jobs are due."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from cronsim import CronSim, CronSimError

from sandbox.config import document, names
from sandbox.config.checks import matching
from sandbox.config.values import Reader, unknown
from sandbox.errors import SandboxError
from sandbox.text import printable

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
REQUIRED = ("name", "schedule", "instruction")
TYPES = dict.fromkeys((*REQUIRED, "agent", "model", "timeout", "isolated"), str) | {
    "continue": bool
}


class Job(NamedTuple):
    name: str
    schedule: str
    instruction: str
    agent: str | None = None
    model: str | None = None
    timeout: float | None = None  # seconds
    isolated: str | None = None
    resume: bool = False

    def next_after(self, moment: float, zone: tzinfo) -> float:
        """Across a clock change, a job at a fixed time runs exactly once, as in Debian's cron."""
        times = map(
            datetime.timestamp, CronSim(self.schedule, datetime.fromtimestamp(moment, zone))
        )
        return next(due for due in times if due > moment)  # in a repeated hour, one is past


def schedule(text: str) -> str:
    text = NICKNAMES.get(text, text)
    try:
        next(CronSim(text, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        cause = str(error) or "It never comes due"
        raise ValueError(f'{cause}. Use five cron fields, as in "30 2 * * *", or six.') from None
    return " ".join(text.split())


def duration(text: str) -> float:
    """`90`, `90s`, `30m` or `1h30m`."""
    text = text.lower().replace(" ", "")
    parts = re.findall(r"([0-9]{1,7}(?:\.[0-9]+)?)([smhd]|\Z)", text)
    total = sum(float(number) * SECONDS[unit or "s"] for number, unit in parts)
    if "".join(map("".join, parts)) != text or not total:
        raise ValueError("Use a duration such as 90s, 30m or 1h30m.")
    return total


def isolated_name(text: str) -> str:
    if not names.is_isolated_name(text):
        raise ValueError(names.ADVICE)
    return text


CHECKS: dict[str, Callable[[Any], Any]] = {
    "name": matching(r"[^\x00-\x1f]{1,64}", "Use one line of up to 64 characters."),
    "schedule": schedule,
    "timeout": duration,
    "model": matching(r"\w[!-~]*", "Use the model's name, without spaces."),
    "isolated": isolated_name,
}


def read(path: Path, checks: Mapping[str, Callable[[Any], Any]]) -> list[Job]:
    try:
        with path.open("rb") as file:
            root = document.parse(file.read(document.MAX_BYTES + 1), str(path))
    except OSError as error:
        raise SandboxError(
            f"Cannot read {printable(path)}: {error.strerror}.", "Name a YAML file of jobs."
        ) from None
    reader = Reader(path.parent, path.parent, {**CHECKS, **checks})
    top = reader.mapping(root, "the file", "jobs: ...")
    for key in top.keys() - {"jobs"}:
        raise unknown("key", key, ["jobs"], top[key].where)
    if "jobs" not in top or not top["jobs"].value or top["jobs"].null:
        raise SandboxError(
            f"{printable(path)} has no jobs.",
            f"List them under `jobs:`, each with {', '.join(REQUIRED)}.",
        )
    jobs: dict[str, Job] = {}
    for node in top["jobs"].value if isinstance(top["jobs"].value, list) else [top["jobs"]]:
        job = read_job(reader, node)
        if jobs.setdefault(job.name, job) is not job:
            raise SandboxError(f"{node.where}: two jobs are named {job.name}.", "Rename one.")
    return list(jobs.values())


def read_job(reader: Reader, node: document.Node) -> Job:
    fields = {}
    for key, child in reader.mapping(node, "a job", "name: ...").items():
        if key not in TYPES:
            raise unknown("key", key, list(TYPES), child.where)
        if key == "instruction" and child.cut:
            raise SandboxError(
                f"{child.where}: YAML drops the instruction from its ` #` on, as a comment.",
                "Put the instruction in quotes, or a space after the `#` of a real comment.",
            )
        if not child.null:
            fields[key] = reader.value(child, TYPES[key], key)
    if missing := [key for key in REQUIRED if key not in fields]:
        raise SandboxError(f"{node.where}: this job has no {missing[0]}.", f"Add `{missing[0]}:`.")
    # `isolated: true` is the natural way to ask for a checkout of the job's own.
    switch = fields.get("isolated", "").lower()
    if switch in ("true", "yes", "false", "no"):
        slug = re.sub(r"[^A-Za-z0-9]+", "-", fields["name"]).strip("-")[:40] or "job"
        fields["isolated"] = slug if switch in ("true", "yes") else None
    return Job(resume=fields.pop("continue", False), **fields)
