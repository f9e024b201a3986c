"""A stand-in for ChatGPT: a login server with single-use refresh tokens, and a model behind it."""

import json
import ssl
import threading
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from urllib.parse import parse_qsl
from urllib.request import Request, urlopen

import scripted_model

ACCOUNT = "account-made-up"


def jwt(**claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, uuid.uuid4().hex))
    return ".".join(urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Issuer(scripted_model.Server):
    def __init__(self):
        super().__init__(0)
        self.RequestHandlerClass = Handler
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.access, self.refresh = set(), set()  # the tokens that work
        self.refreshes, self.reuses, self.revoked, self.served = 0, 0, [], []
        self.device_login = True
        self.tls = self.trust = None
        self.answering = threading.Event()  # clear it to hold refreshes after the token is spent
        self.answering.set()

    def use_authority(self, authority):
        """Serve TLS, also under the real login server's name. Call it before the first request."""
        self.tls, self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
        authority.issue_cert("auth.openai.com", "127.0.0.1").configure_cert(self.tls)
        authority.configure_trust(self.trust)
        self.url = self.url.replace("http:", "https:")

    def finish_request(self, request, client_address):
        if self.tls:
            request = self.tls.wrap_socket(request, server_side=True)
        with request:
            super().finish_request(request, client_address)

    def issue(self, lifetime=3600):
        account = {"chatgpt_account_id": ACCOUNT, "chatgpt_plan_type": "plus"}
        tokens = {
            "id_token": jwt(email="user@example.test", **{"https://api.openai.com/auth": account}),
            "access_token": jwt(exp=int(time.time()) + lifetime),
            "refresh_token": f"refresh-{uuid.uuid4().hex}",
        }
        self.refresh.add(tokens["refresh_token"])
        if lifetime > 0:
            self.access.add(tokens["access_token"])
        return tokens

    def log_in(self, path, lifetime=3600):
        """Write an auth.json as Codex does, by rename."""
        tokens = self.issue(lifetime) | {"account_id": ACCOUNT}
        auth = {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": tokens, "other": "kept"}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(json.dumps(auth))
        path.with_suffix(".new").replace(path)
        return tokens

    def still_works(self, path):
        """Refresh as the host's Codex would."""
        token = json.loads(path.read_text())["tokens"]["refresh_token"]
        body = json.dumps({"grant_type": "refresh_token", "refresh_token": token}).encode()
        with urlopen(Request(f"{self.url}/oauth/token", body), context=self.trust) as answer:
            return "access_token" in json.load(answer)

    @property
    def env(self):
        return {
            "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{self.url}/oauth/token",
            "CODEX_REVOKE_TOKEN_URL_OVERRIDE": f"{self.url}/oauth/revoke",
        }


class Handler(scripted_model.Handler):
    def serve(self):
        issuer, token = self.server, self.headers.get("authorization", "").removeprefix("Bearer ")
        is_model = self.path.startswith("/backend-api/")
        if is_model and token in issuer.access and self.headers["chatgpt-account-id"] == ACCOUNT:
            issuer.served.append((self.path, token))
            return super().serve()
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        if is_model:
            return self.refuse(401, "the token is not valid")
        fields = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        status, answer = self.login(fields)
        return self.send(status, "application/json", json.dumps(answer))

    do_GET = do_POST = serve

    def login(self, fields):
        issuer = self.server
        if self.path == "/oauth/revoke":
            issuer.revoked.append(fields["token"])
            issuer.refresh.discard(fields["token"])
            return 200, {}
        if fields.get("grant_type") == "refresh_token":
            with issuer.lock:
                if fields["refresh_token"] not in issuer.refresh:
                    issuer.reuses += 1
                    return 401, {"error": {"code": "refresh_token_reused"}}
                issuer.refresh.remove(fields["refresh_token"])
                issuer.refreshes += 1
            issuer.answering.wait()
            return 200, issuer.issue()
        if fields.get("grant_type") == "authorization_code" and fields["code"] == "granted":
            return 200, issuer.issue()
        if issuer.device_login and self.path.endswith("/deviceauth/usercode"):
            return 200, {"device_auth_id": "device", "user_code": "ABCD-1234", "interval": "0"}
        if issuer.device_login and self.path.endswith("/deviceauth/token"):
            return 200, {
                "authorization_code": "granted",
                "code_challenge": "c",
                "code_verifier": "v",
            }
        return 404, {}


@contextmanager
def running():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield issuer
        finally:
            issuer.answering.set()
            issuer.shutdown()
