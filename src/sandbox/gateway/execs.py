"""The host's end of the command audit."""

from __future__ import annotations

import os
import socket
from fnmatch import fnmatchcase
from typing import Any

from sandbox.config.schema import Audit
from sandbox.gateway.audit import AuditLog
from sandbox.guest import wire

MAX_RECORD = 64 << 10


def serve(settings: Audit, stream: socket.socket, _: dict[str, Any], log: AuditLog) -> None:
    """Answers each record with whether it is accounted for."""
    while True:
        fields = fields_to_log(settings, wire.read_message(stream, MAX_RECORD))
        try:
            if fields:
                log.write("exec", **fields)
            answer = b"y"
        except OSError:
            answer = b"n"
        stream.sendall(answer)


def fields_to_log(settings: Audit, record: dict[str, Any]) -> dict[str, Any] | None:
    pid, path, argv, cwd = (record.get(key) for key in ("pid", "path", "argv", "cwd"))
    pid = pid if isinstance(pid, int) else None
    if not (isinstance(path, str) and isinstance(cwd, str) and isinstance(argv, list)):
        return {"pid": pid, "unreadable": True}
    names = (path, os.path.basename(path))
    if any(fnmatchcase(name, pattern) for pattern in settings.exclude for name in names):
        return None
    fields: dict[str, Any] = {"pid": pid, "path": path, "cwd": cwd}
    if settings.args == "full":
        fields["argv"] = [word for word in argv if isinstance(word, str)]
        if record.get("cut"):
            fields["truncated"] = True
    return fields
