"""The host's requests about private git directories: any number of them on one stream."""

from __future__ import annotations

import socket

from . import git_modules, git_sync, git_work, wire
from .git_repo import GitFailure, Private
from .git_text import lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_JOB = 1 << 31  # the host's refs, or its index


def serve(stream: socket.socket, request: dict[str, Any], setup: dict[str, Any]) -> None:
    while True:
        try:
            job = wire.read_message(stream, MAX_JOB)
        except ConnectionError:
            return
        repo = Private(job["git_dir"], job["tree"], request["env"])
        if job["do"] == "pack":  # the rest of the stream, which the host checks as it reads
            command = ("pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q")
            revisions = [*job["tips"], *(f"^{oid}" for oid in job["had"])]
            repo.run(*command, stdin=lines(revisions), out=stream.fileno())
            return
        index = {
            name: (wire.read_frame(stream, MAX_JOB)[1], mtime)
            for name, mtime in job["index"].items()
        }
        try:
            answer = _do(repo, job, index)
        except (GitFailure, OSError) as error:
            answer = {"error": str(error)}
        stream.sendall(wire.message(answer))


def _do(repo: Private, job: dict[str, Any], index: dict[str, tuple[bytes, int]]) -> dict[str, Any]:
    if job["do"] == "sync":
        return {"saved": git_sync.sync(repo, job["host"], index, job["isolated"], job["rewind"])}
    if job["do"] == "report":
        return git_work.report(repo, job["copied"])
    if job["do"] == "merge":
        git_work.merge(repo, job["tips"])
    elif job["do"] == "hand over":
        git_modules.hand_over(repo)
    elif job["do"] == "forget":  # old objects are gone, and reflog entries may name them
        repo.git("reflog", "expire", "--stale-fix", "--all")
    return {}
