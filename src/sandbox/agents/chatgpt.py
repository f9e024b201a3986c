"""A ChatGPT login, as Codex keeps it in auth.json."""

from __future__ import annotations

import json
from pathlib import Path

from sandbox.agents.credential import Credential, claims
from sandbox.agents.userfiles import Json, moment, string, table

BACKEND = "https://chatgpt.com/backend-api"
ACCOUNT = "https://api.openai.com/auth"  # the claim that describes the account


def credential(auth: Json, path: Path, base_url: str) -> Credential:
    tokens = table(auth, "tokens")
    token = string(tokens, "access_token")
    account = table(claims(string(tokens, "id_token")), ACCOUNT)
    number = string(tokens, "account_id") or string(account, "chatgpt_account_id")
    headers = {"ChatGPT-Account-ID": number} if number else {}
    if account.get("chatgpt_account_is_fedramp"):
        headers["X-OpenAI-Fedramp"] = "true"
    return Credential(
        "openai",
        "ChatGPT login",
        str(path),
        base_url,
        token,
        headers=headers,
        expires=moment(claims(token).get("exp")),
        login=path,
        details={"plan": string(account, "chatgpt_plan_type") or "unknown"},
    )


def without_refresh(credential: Credential) -> Json:
    """An auth.json that Codex uses as it is, and never tries to renew or revoke.

    It names no account: given one, Codex asks the backend where to send its model requests, and
    then goes there directly.
    """
    from base64 import urlsafe_b64encode

    parts = ({"alg": "none"}, {ACCOUNT: {"chatgpt_plan_type": credential.details["plan"]}}, "")
    identity = b".".join(urlsafe_b64encode(json.dumps(p).encode()).rstrip(b"=") for p in parts)
    return {
        "auth_mode": "chatgptAuthTokens",
        "tokens": {
            "id_token": identity.decode(),
            "access_token": credential.secret,
            "refresh_token": "",
        },
        "last_refresh": "2026-01-01T00:00:00Z",  # required, and unused in this mode
    }
