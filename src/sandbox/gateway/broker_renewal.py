"""Renewing a ChatGPT login. Its refresh token works once, so the new one must never be lost.

The work is done by a process in a session of its own, which finishes even if the sandbox is
stopped meanwhile. It takes the two locks that Codex takes, in Codex's order.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import h11

from sandbox import store
from sandbox.agents.credential import address
from sandbox.agents.userfiles import Json, loads_table, only, string, table
from sandbox.errors import SandboxError
from sandbox.gateway.broker_upstream import Outbound, authority
from sandbox.text import printable

CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"  # Codex's public OAuth client
ENDPOINTS = {  # with the variables by which Codex itself moves them
    "token": ("CODEX_REFRESH_TOKEN_URL_OVERRIDE", "https://auth.openai.com/oauth/token"),
    "revoke": ("CODEX_REVOKE_TOKEN_URL_OVERRIDE", "https://auth.openai.com/oauth/revoke"),
}
TIMEOUT = 60.0
LOG_IN = "Run `sandbox login`."


def renew(login: Path, stale: str, outbound: Outbound) -> None:
    """Make the login hold another access token than `stale`."""
    job = json.dumps([str(login), stale, dict(outbound.environ), outbound.extra_pem])
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=job.encode(),
        capture_output=True,
        cwd="/",
        start_new_session=True,
        check=True,
    )
    if done.stdout:
        raise SandboxError(*json.loads(done.stdout))


def renew_here(login: Path, stale: str, outbound: Outbound) -> None:
    with store.locked(login.with_name("auth.lock")):
        tokens = table(loads_table(login.read_bytes()), "tokens")
        if string(tokens, "access_token") != stale:
            return  # somebody else was first
        if not string(tokens, "refresh_token"):
            raise SandboxError("The ChatGPT login has expired.", LOG_IN)
        if not os.access(login.parent, os.W_OK):
            raise PermissionError("a new one could not be saved")
        request = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        status, body = post("token", request, outbound)
        if status in (400, 401):
            raise SandboxError("The ChatGPT login has expired or was revoked.", LOG_IN)
        if status != 200:
            raise ConnectionError(f"the login server answered {status}")
        answer = only(loads_table(body), "id_token access_token refresh_token")
        with store.locked(login.with_suffix(".json.lock")):
            auth = loads_table(login.read_bytes())
            if table(auth, "tokens") == tokens:  # or the user has logged in or out meanwhile
                auth["tokens"] |= {name: value for name, value in answer.items() if value}
                auth["last_refresh"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                store.write(login, json.dumps(auth, indent=2).encode(), durable=True)


def revoke(token: str, outbound: Outbound) -> bool:
    """Whether the server has withdrawn the refresh token."""
    try:
        request = {"token": token, "token_type_hint": "refresh_token"}
        return post("revoke", request, outbound)[0] == 200
    except (OSError, h11.ProtocolError):
        return False


def post(endpoint: str, fields: Json, outbound: Outbound) -> tuple[int, bytes]:
    variable, default = ENDPOINTS[endpoint]
    where = address(outbound.environ.get(variable) or default, variable)
    body = json.dumps({"client_id": CLIENT_ID, **fields}).encode()
    headers = [
        ("host", authority(where)),
        ("user-agent", "sandbox"),
        ("content-type", "application/json"),
        ("content-length", str(len(body))),
    ]
    server = outbound.connect(where)
    with server.stream:
        server.stream.settimeout(TIMEOUT)
        request = h11.Request(method="POST", target=where.path or "/", headers=headers)
        server.send(request, h11.Data(body), h11.EndOfMessage())
        if not isinstance(response := server.receive(), h11.Response):
            raise ConnectionError("the login server gave no answer")
        return response.status_code, server.start_body(1 << 20)


def main() -> None:
    login, stale, environ, extra_pem = json.load(sys.stdin)
    try:
        renew_here(Path(login), stale, Outbound(environ, extra_pem))
    except SandboxError as error:
        print(json.dumps(error.args))
    except (OSError, ValueError, h11.ProtocolError) as error:
        why = printable(error) if isinstance(error, OSError) else "the answer was malformed"
        print(json.dumps([f"Cannot renew the ChatGPT login: {why}.", "Fix that, and try again."]))


if __name__ == "__main__":
    main()
