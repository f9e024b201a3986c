"""OpenCode. It has many providers, and gets each one that the user has a key for."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sandbox import nofollow
from sandbox.agents import mcp
from sandbox.agents.credential import ANTHROPIC, OPENAI, Credential, anthropic_url
from sandbox.agents.formats import load_jsonc
from sandbox.agents.profile import Brief, Login, Places, Profile, Setup, Share
from sandbox.agents.userfiles import (
    Json,
    UserFiles,
    layered,
    loads_table,
    moment,
    only,
    string,
    strings,
    table,
)
from sandbox.errors import SandboxError
from sandbox.spec import INSIDE_FILES, File
from sandbox.text import printable

CONFIG = ".config/opencode"
DATA = ".local/share/opencode"
SETTINGS = (
    "model small_model default_agent agent command username compaction (en|dis)abled_providers"
)
# The built-in providers that the broker relays: the variable for the key, and the base URL.
PROVIDERS = {
    "openai": ("OPENAI_API_KEY", OPENAI),
    "anthropic": ("ANTHROPIC_API_KEY", ANTHROPIC),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    "opencode": ("OPENCODE_API_KEY", "https://opencode.ai/zen/v1"),
}
SECRET = r"(?i)headers|authorization|.*(api[_-]?key|access[_-]?key|token|secret|password)"
MAX_SEARCHED = 8 << 20  # a larger database is taken to hold a conversation
RELAYED = ("@ai-sdk/openai-compatible", "@ai-sdk/openai", "@ai-sdk/anthropic")
# Unless it finds these, each start tries to download the library for writing plugins.
INSTALLED: dict[str, Json] = {
    f"{CONFIG}/package-lock.json": {
        "packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}
    },
    f"{CONFIG}/node_modules/.package-lock.json": {"lockfileVersion": 3},
}


class OpenCode(Profile):
    name = "opencode"
    title = "OpenCode"
    package = "opencode-ai"
    version = "1.19.5"
    variables = "OPENAI_API_KEY or ANTHROPIC_API_KEY"
    spelling = {  # noqa: RUF012
        "start": ("opencode", "run", "--auto"),
        "resume": ("--continue",),
        "--json": ("--format=json",),
        "-": (),
    }
    standalone = (
        "completion acp mcp attach run debug providers auth agent upgrade uninstall serve web "
        "models stats export import github pr session plugin plug db "
        "-h --help -v --version -c --continue -s --session"
    )
    conversations = (
        f"{DATA}/opencode.db*",
        f"{DATA}/storage",
        f"{DATA}/snapshot",
        ".local/state/opencode/prompt-history.jsonl",
    )
    skills = ".agents/skills"
    login = Login(("opencode", "auth", "login"), ("models.opencode.ai",), f"{DATA}/auth.json")

    def places(self, user: UserFiles) -> Places:
        home = user.directory("XDG_CONFIG_HOME", ".config") / "opencode"
        shares = (
            Share("settings", home / "AGENTS.md", f"{CONFIG}/AGENTS.md"),
            *(
                Share("prompts", home / name, f"{CONFIG}/{name}")
                for name in ("command", "commands", "agent", "agents")
            ),
            *(Share("skills", home / name, f"{CONFIG}/{name}") for name in ("skill", "skills")),
            Share("skills", user.host.home / ".agents/skills", ".agents/skills"),
            Share("skills", user.host.home / ".claude/skills", ".claude/skills"),
        )
        settings = tuple(home / name for name in ("config.json", "opencode.json", "opencode.jsonc"))
        auth = user.directory("XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
        return Places(home, settings, (auth,), shares)

    def config(self, user: UserFiles) -> Json:
        config: Json = {}
        for path in self.places(user).settings:
            config = layered(config, user.parse(path, load_jsonc))
        for key in config.keys() & {"model", "small_model"}:
            config[key] = self.expand(user, config[key])
        return config

    def expand(self, user: UserFiles, value: object) -> str:
        """With each `{env:NAME}` and `{file:PATH}` filled in, as OpenCode would on the host."""

        def replace(found: re.Match[str]) -> str:
            if found[1] == "env":
                return user.variable(found[2])
            named = re.sub(r"^~(?=/)", lambda _: str(user.host.home), found[2])
            return user.text(self.places(user).directory / named).strip()

        return re.sub(r"\{(env|file):([^{}\0\ud800-\udfff]+)\}", replace, str(value or ""))

    def entries(self, user: UserFiles, defined: Json) -> Json:
        """Models, agents or commands, without secrets and with the prompts that files hold."""
        kept = {name: without_secrets(table(defined, name)) for name in defined}
        for entry in kept.values():
            for key in entry.keys() & {"model", "prompt", "template"}:
                if key == "model" or string(entry, key).startswith("{file:"):
                    entry[key] = self.expand(user, entry[key])
        return kept

    def credentials(self, user: UserFiles) -> tuple[Credential, ...]:
        config = self.config(user)
        logins = {
            name: (path, table(auth, name))
            for path, auth in reversed([*self.logins(user)])
            for name in auth
        }
        chosen = (user.option("-m", "--model") or string(config, "model")).partition("/")[0]
        found = tuple(
            credential._replace(required=name == chosen)
            for name in {**PROVIDERS, **table(config, "provider"), **logins}
            for credential in self.provider(user, config, name, *logins.get(name, (Path(), {})))
        )
        if chosen and not any(credential.required for credential in found):
            raise SandboxError(
                f"OpenCode's model is from {printable(chosen)}, and no key for that was found.",
                "Run `sandbox --agent opencode login`, or set `auth: none` and use `pass_env`.",
            )
        return found

    def provider(
        self, user: UserFiles, config: Json, name: str, path: Path, login: Json
    ) -> Iterator[Credential]:
        expand = partial(self.expand, user)
        provider = table(config, "provider", name)
        options, package = table(provider, "options"), string(provider, "npm")
        variable, default = PROVIDERS.get(name, ("", ""))
        url = expand(options.get("baseURL"))
        keys = {}
        exported = user.variable(f"{name.upper()}_BASE_URL")
        if name in ("openai", "anthropic") and exported and not url:
            url = anthropic_url(exported) if name == "anthropic" else exported
            keys[variable] = user.variable(variable)  # the key beside that URL comes first
        keys |= {
            "OpenCode's config": expand(options.get("apiKey")),
            str(path): string(login, "key") if login.get("type") == "api" else "",
            **{own: user.variable(own) for own in (*strings(provider, "env"), variable)},
        }
        origin = next((origin for origin, key in keys.items() if key), "OpenCode's config")
        details = {"provider": only(provider, "name npm (white|black)list")}
        if models := table(provider, "models"):
            details["provider"]["models"] = self.entries(user, models)
        if string(config, "model").startswith(f"{name}/") and not default:
            details["config"] = only(config, "model")  # there is no default model there
        if keys[origin] or (url and not default):
            yield Credential(
                name,
                "API key" if keys[origin] else "no key",
                origin,
                (url or default) if package in ("", *RELAYED) or default else "",
                keys[origin],
                "x-api-key"
                if "anthropic" in (name, package.partition("/")[2])
                else "authorization",
                {key: expand(value) for key, value in table(options, "headers").items()},
                details=details,
            )
        elif login.get("type") == "oauth" and string(login, "access"):
            # OpenCode sends these to a fixed host, whatever the base URL.
            yield Credential(
                name,
                "ChatGPT login" if name == "openai" else "login",
                str(path),
                "",
                string(login, "access"),
                expires=moment(login.get("expires") or None, 1000),
                details=details | {"login": only(login, "type expires accountId")},
            )

    def settings(self, user: UserFiles, root: Path) -> tuple[Json, list[str]]:
        def by_name(server: Json, names: list[str]) -> Json:
            return server | {"environment": {name: f"{{env:{name}}}" for name in names}}

        config = self.config(user)
        servers, withheld = mcp.without_secrets(table(config, "mcp"), by_name)
        settings = only(config, SETTINGS) | {"mcp": servers}
        for key in settings.keys() & {"agent", "command"}:
            settings[key] = self.entries(user, table(settings, key))
        return settings, withheld

    def configure(self, brief: Brief) -> Setup:
        config: Json = brief.settings | {
            "$schema": "https://opencode.ai/config.json",  # or OpenCode tries to add it
            "permission": "allow",
            "instructions": [str(INSIDE_FILES / "instructions.md")],
            "provider": {},
        }
        logins = {}
        for one in brief.credentials:
            options = {"baseURL": one.base_url, "headers": dict(one.headers)}
            if "login" in one.details:
                logins[one.provider] = {**one.details["login"], "access": one.secret, "refresh": ""}
            else:
                options["apiKey"] = one.secret
            chosen = {"options": {key: value for key, value in options.items() if value}}
            config["provider"][one.provider] = one.details["provider"] | chosen
            config |= one.details.get("config", {})
        if brief.credentials:  # or the TUI picks a free hosted model, and sends the code there
            config.setdefault("enabled_providers", list(config["provider"]))
        # OpenCode stops at a {file:...} that it cannot read, and the host's are not there.
        text = json.dumps(config).replace("{file:", r"\u007bfile:")
        files = [File("opencode/opencode.json", text, "OpenCode's settings")]
        if logins:
            files.append(File("opencode/auth.json", json.dumps(logins), "access tokens"))
        env = {
            "OPENCODE_CONFIG": str(INSIDE_FILES / files[0].name),
            "OPENCODE_DISABLE_AUTOUPDATE": "1",  # `autoupdate` counts only in the global config
        }
        if not brief.online:
            env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
        links = {f"{DATA}/auth.json": files[1].name} if logins else {}
        seeds = {place: {} if brief.online else values for place, values in INSTALLED.items()}
        return Setup(tuple(files), env, links, seeds)

    def interactive(self, args: Sequence[str], resume: bool) -> list[str]:
        auto = ["--auto"] * self.is_session(args)  # it is an error before a subcommand
        return ["opencode", *auto, *["--continue"] * resume, *args]

    def has_history(self, home: Path, cwd: Path) -> bool:
        """With nothing to continue in this directory the TUI opens on an error.

        The database is a sandbox's to write, so it is searched for a session's row, not opened.
        """
        row = rb'(?s)ses_[0-9a-f]{12}[^/]{0,200}%b(?![/"])' % re.escape(bytes(cwd))
        for name in ("opencode.db-wal", "opencode.db"):
            with suppress(OSError):
                data = nofollow.read(home, f"{DATA}/{name}", MAX_SEARCHED)
                if len(data) == MAX_SEARCHED or re.search(row, data):
                    return True
        return False

    def keep(self, result: bytes, earlier: Json) -> Json:
        auth = loads_table(result)
        keys = {name: auth[name] for name in auth if table(auth, name).get("type") == "api"}
        if not keys:
            raise ValueError("it holds no API key, and only those can be brokered for OpenCode")
        return earlier | keys


def without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if isinstance(value, dict):
        return {k: without_secrets(v) for k, v in value.items() if not re.fullmatch(SECRET, k)}
    return value


PROFILE = OpenCode()
