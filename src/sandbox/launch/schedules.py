"""What `sandbox cron` keeps for a workspace: its scheduler's record, and each tick's outcome."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sandbox import store
from sandbox.launch import registry

KEPT_TICKS = 100  # of each job
STOP_WAIT = 15.0


def directory(workspace_store: Path) -> Path:
    """The scheduler holds it locked."""
    return workspace_store / "cron"


def record_path(workspace_store: Path) -> Path:
    return directory(workspace_store) / "scheduler.json"


def scheduler(workspace_store: Path) -> dict[str, Any] | None:
    """Its record, if one is running."""
    running = registry.has_keeper(directory(workspace_store))
    return store.load(record_path(workspace_store)) if running else None


def stop(workspace_store: Path) -> bool:
    """Whether there was one. It ends its running jobs first."""
    record = scheduler(workspace_store)
    if record:
        with suppress(ProcessLookupError):
            os.kill(record["pid"], signal.SIGTERM)
        deadline = time.monotonic() + STOP_WAIT
        while scheduler(workspace_store) and time.monotonic() < deadline:
            time.sleep(0.01)
    return bool(record)


def new_tick(workspace_store: Path, job: str) -> Path:
    """Where its record goes; its output goes beside that. Drops the job's oldest ticks."""
    ticks = store.make_dir(directory(workspace_store) / "ticks")
    tag = store.digest(job, 4)
    for old in sorted(ticks.glob(f"*-{tag}.json"))[: 1 - KEPT_TICKS]:
        for suffix in (".out", ".err", ".json"):
            old.with_suffix(suffix).unlink(missing_ok=True)
    return ticks / f"{time.time_ns() // 1000}-{tag}.json"


def history(workspace_store: Path) -> list[dict[str, Any]]:
    """Oldest first."""
    since = (scheduler(workspace_store) or {}).get("started", float("inf"))
    ticks = []
    for path in sorted(directory(workspace_store).glob("ticks/*.json")):
        if tick := store.load(path):
            if tick["outcome"] == "running" and tick["started"] < since:
                tick["outcome"] = "interrupted"
            paths = {"stdout": path.with_suffix(".out"), "stderr": path.with_suffix(".err")}
            ticks.append(tick | paths)
    return ticks
