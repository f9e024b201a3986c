"""Codex. All that we set is in /etc/codex/config.toml, which it reads below its own config."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from sandbox.agents import chatgpt, mcp
from sandbox.agents.credential import OPENAI, Credential
from sandbox.agents.formats import dump_toml, load_toml
from sandbox.agents.profile import Brief, Login, Places, Profile, Setup, Share
from sandbox.agents.userfiles import Json, UserFiles, layered, loads_table, only, string, table
from sandbox.errors import SandboxError
from sandbox.spec import File
from sandbox.text import printable

YOLO = "--dangerously-bypass-approvals-and-sandbox"
SETTINGS = (
    r"model model_(reasoning|supports|auto_compact)_\w+ model_verbosity model_context_window "
    r"review_model plan_mode_reasoning_effort service_tier personality web_search tools features "
    r"developer_instructions compact_prompt project_doc_\w+ \w+_agent_reasoning tui notice "
    "file_opener"
)
FEATURES = {
    "daemon_auto_start": False,  # it would copy Codex into the home and update that copy
    "plugins": False,  # these two act on the account, which the broker does not open
    "apps": False,
    "enable_request_compression": False,  # only ChatGPT's own backend reads it
}


class Codex(Profile):
    name = "codex"
    title = "Codex"
    package = "@openai/codex"
    version = "0.177.4"
    variables = "OPENAI_API_KEY"
    spelling = {"start": ("codex", YOLO, "exec"), "resume": ("resume", "--last")}  # noqa: RUF012
    standalone = (
        "agents exec e review login logout mcp plugin app-server remote-control completion update "
        "doctor sandbox debug resume queue archive delete migrate-rollouts migrate-nfs-db "
        "unarchive fork exec-server features help execpolicy responses-api-proxy "
        "-h --help -V --version"
    )
    conversations = (
        ".codex/sessions",
        ".codex/archived_sessions",
        ".codex/history.jsonl",
        ".codex/session_index.jsonl",
        ".codex/*.sqlite*",
    )
    skills = ".agents/skills"
    login = Login(
        ("codex", "login"),
        ("auth.openai.com",),
        ".codex/auth.json",
        1455,
        ("--device-auth", "--with-api-key"),
    )

    def places(self, user: UserFiles) -> Places:
        home = user.directory("CODEX_HOME", ".codex")
        shares = (
            Share("settings", home / "AGENTS.md", ".codex/AGENTS.md"),
            Share("settings", home / "AGENTS.override.md", ".codex/AGENTS.override.md"),
            Share("prompts", home / "prompts", ".codex/prompts"),
            Share("skills", home / "skills", ".codex/skills"),
            Share("skills", user.host.home / ".agents/skills", ".agents/skills"),
        )
        return Places(home, (home / "config.toml",), (home / "auth.json",), shares)

    def config(self, user: UserFiles) -> Json:
        """With the chosen profile applied here, since it may name another provider."""
        home = self.places(user).directory
        config = user.parse(home / "config.toml", load_toml)
        name = user.option("-p", "--profile") or string(config, "profile")
        config = layered(config, table(config, "profiles", name))
        if re.fullmatch(r"[\w-]{1,200}", name):
            return layered(config, user.parse(home / f"{name}.config.toml", load_toml))
        return config

    def credentials(self, user: UserFiles) -> tuple[Credential, ...]:
        config = self.config(user)
        if (name := string(config, "model_provider")) not in ("", "openai"):
            return self.custom(user, config, name)
        exported = user.variable("OPENAI_BASE_URL")
        base = exported or string(config, "openai_base_url")
        # Codex itself prefers a login to OPENAI_API_KEY, which would be billed by the token. A
        # base URL beside the key says that the key is meant.
        if base and (found := from_variable(user, "OPENAI_API_KEY", base)):
            return found
        found = self.openai(user, config, base)
        if exported and found and found[0].login:  # Codex itself would never send it there
            raise SandboxError(
                "OPENAI_BASE_URL is set without a key, and a ChatGPT login is never sent there.",
                "Set OPENAI_API_KEY (to any text, if that server needs no key), or unset the URL.",
            )
        return found

    def openai(self, user: UserFiles, config: Json, base: str) -> tuple[Credential, ...]:
        """In Codex's own order."""
        if found := from_variable(user, "CODEX_API_KEY", base):
            return found
        for path, auth in self.logins(user):
            key = string(auth, "OPENAI_API_KEY")
            if key and string(auth, "auth_mode") in ("", "apikey"):
                return (api_key(user, str(path), base, key),)
            if string(table(auth, "tokens"), "access_token"):
                backend = string(config, "chatgpt_base_url").rstrip("/") or chatgpt.BACKEND
                return (chatgpt.credential(auth, user.real(path), base or f"{backend}/codex"),)
        # With OPENAI_BASE_URL set, that key is another server's.
        paired = user.variable("OPENAI_BASE_URL") not in ("", base)
        return () if paired else from_variable(user, "OPENAI_API_KEY", base)

    def custom(self, user: UserFiles, config: Json, name: str) -> tuple[Credential, ...]:
        provider = table(config, "model_providers", name)
        url, label = string(provider, "base_url"), f"Codex's model provider {printable(name)}"
        if not url or "auth" in provider or "aws" in provider:
            raise SandboxError(
                f"{label} cannot be served: it needs a base_url, and a fixed key or none.",
                "Give it those in config.toml, or set `auth: none` and set it up inside.",
            )
        if query := table(provider, "query_params"):
            url += "?" + "&".join(f"{key}={value}" for key, value in query.items())
        headers = {key: str(value) for key, value in table(provider, "http_headers").items()}
        for header, variable in table(provider, "env_http_headers").items():
            if value := user.variable(str(variable)):
                headers[header] = value
        variable = string(provider, "env_key")
        key = user.variable(variable) or string(provider, "experimental_bearer_token")
        if variable and not key:
            raise SandboxError(
                f"{label} takes its key from {printable(variable)}, which is not set.",
                "Set it, and run this again.",
            )
        details = {
            "provider": only(provider, r"name wire_api \w+_max_retries \w+_timeout_ms"),
            "config": only(config, "model"),  # no default model is likely to exist there
        }
        found: tuple[Credential, ...] = (
            Credential(name, "API key" if key else "no key", variable or "config.toml", url, key),
        )
        if not key and provider.get("requires_openai_auth"):
            found = self.openai(user, config, url)
        return tuple(
            one._replace(headers={**one.headers, **headers}, details={**one.details, **details})
            for one in found
        )

    def settings(self, user: UserFiles, root: Path) -> tuple[Json, list[str]]:
        def by_name(server: Json, names: list[str]) -> Json:
            own = server.get("env_vars")
            return server | {"env_vars": [*(own if isinstance(own, list) else ()), *names]}

        config = self.config(user)
        servers, withheld = mcp.without_secrets(table(config, "mcp_servers"), by_name)
        return only(config, SETTINGS) | {"mcp_servers": servers}, withheld

    def configure(self, brief: Brief) -> Setup:
        config = brief.settings | {
            "approval_policy": "never",
            "sandbox_mode": "danger-full-access",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "features": table(brief.settings, "features") | FEATURES,
            "projects": {str(brief.root): {"trust_level": "trusted"}},
        }
        # Codex reads this file instead of AGENTS.md. A project's own config could replace
        # `developer_instructions`, but not this.
        own = brief.texts.get(".codex/AGENTS.override.md") or brief.texts.get(".codex/AGENTS.md")
        text = f"{own}\n\n{brief.instructions}" if own else brief.instructions
        files = [File("codex/instructions.md", text, "the agent's instructions, after yours")]
        links = {".codex/AGENTS.override.md": "codex/instructions.md"}
        for credential in brief.credentials:
            config |= provider_config(credential)
            if credential.provider == "openai":
                auth = json.dumps(auth_file(credential))
                files.append(File("codex/auth.json", auth, "Codex's credential or its stand-in"))
                links[".codex/auth.json"] = "codex/auth.json"
        target = Path("/etc/codex/config.toml")
        files.append(File("codex/config.toml", dump_toml(config), "Codex's settings", target))
        return Setup(tuple(files), links=links)

    def interactive(self, args: Sequence[str], resume: bool) -> list[str]:
        # Codex refuses the flag twice, and beside another approval policy.
        chosen = {YOLO, "--yolo", "-a", "--ask-for-approval"} & {a.partition("=")[0] for a in args}
        return ["codex", *([] if chosen else [YOLO]), *["resume", "--last"] * resume, *args]

    def unprompted(self, argv: Sequence[str]) -> tuple[str, ...]:
        """The TUI fetches announcements, and no setting stops it."""
        tui = self.is_session([word for word in argv if word not in ("resume", "fork")])
        return ("raw.githubusercontent.com",) if "codex" in argv[:1] and tui else ()

    def keep(self, result: bytes, earlier: Json) -> Json:
        auth = loads_table(result)
        if not string(auth, "OPENAI_API_KEY") and not string(table(auth, "tokens"), "access_token"):
            raise ValueError("it holds neither a key nor a ChatGPT login")
        return only(auth, "auth_mode OPENAI_API_KEY tokens last_refresh")


def from_variable(user: UserFiles, name: str, base: str) -> tuple[Credential, ...]:
    key = user.variable(name)
    return (api_key(user, name, base, key),) if key else ()


def api_key(user: UserFiles, origin: str, base: str, key: str) -> Credential:
    """With the headers by which Codex chooses whom to bill."""
    names = {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}
    headers = {header: value for header, name in names.items() if (value := user.variable(name))}
    return Credential("openai", "API key", origin, base or OPENAI, key, headers=headers)


def provider_config(credential: Credential) -> Json:
    """A provider of our own: the built-in one tries WebSockets, and other hosts, first."""
    url, _, query = credential.base_url.partition("?")
    provider = {
        # Codex keys the features that only OpenAI has, such as remote compaction, on this name.
        "name": "OpenAI" if credential.provider == "openai" else credential.provider,
        **credential.details.get("provider", {}),
        "base_url": url,
        "query_params": dict(pair.partition("=")[::2] for pair in query.split("&") if pair),
        "http_headers": dict(credential.headers),
        "requires_openai_auth": credential.provider == "openai",
        **({"experimental_bearer_token": credential.secret} if credential.secret else {}),
    }
    return {
        **credential.details.get("config", {}),
        "model_provider": "sandbox",
        "model_providers": {"sandbox": provider},
        "chatgpt_base_url": url.removesuffix("/codex"),
    }


def auth_file(credential: Credential) -> Json:
    if credential.kind != "ChatGPT login":
        return {"auth_mode": "apikey", "OPENAI_API_KEY": credential.secret}
    return chatgpt.without_refresh(credential)


PROFILE = Codex()
