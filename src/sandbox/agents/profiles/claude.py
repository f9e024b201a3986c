"""Claude Code. What belongs to one run is in its managed settings, which outrank all others."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sandbox import nofollow
from sandbox.agents import mcp
from sandbox.agents.credential import Credential, anthropic_url
from sandbox.agents.profile import Brief, Login, Places, Profile, Setup, Share
from sandbox.agents.userfiles import Json, UserFiles, moment, only, string, strings, table
from sandbox.errors import SandboxError
from sandbox.spec import File

BYPASS = "--dangerously-skip-permissions"
MANAGED = Path("/etc/claude-code")
SETTINGS = (
    "model effortLevel alwaysThinkingEnabled outputStyle language theme editorMode verbose "
    "attribution includeCoAuthoredBy cleanupPeriodDays spinnerTipsEnabled"
)
MODELS = r"ANTHROPIC_(\w+_)?MODEL CLAUDE_CODE_SUBAGENT_MODEL"
CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
TRUE = ("1", "true", "yes", "on")


class Claude(Profile):
    name = "claude"
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    version = "2.1.358"
    variables = "ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN"
    spelling = {  # noqa: RUF012
        "start": ("claude", BYPASS, "--print"),
        "resume": ("--continue",),
        "--json": ("--output-format=stream-json", "--verbose"),
        "-": (),
    }
    standalone = (
        "accept-program agents attach auth auto-mode doctor gateway import install logs mcp plugin "
        "plugins purge respawn rm setup-token stop kill ultrareview update upgrade "
        "-h --help -v --version -p --print -c --continue -r --resume --session-id --from-pr"
    )
    conversations = (
        ".claude/projects/*/*.jsonl",
        ".claude/projects/*/*-*-*-*-*",  # a conversation's subagents; `memory` beside them stays
        ".claude/history.jsonl",
        ".claude/file-history",
        ".claude/todos",
    )
    skills = ".claude/skills"
    login = Login(("claude", "setup-token"), ("platform.claude.com", "api.anthropic.com"), None)

    def places(self, user: UserFiles) -> Places:
        home = user.directory("CLAUDE_CONFIG_DIR", ".claude")
        shares = (
            Share("settings", home / "CLAUDE.md", ".claude/CLAUDE.md"),
            Share("settings", home / "rules", ".claude/rules"),
            Share("settings", home / "output-styles", ".claude/output-styles"),
            Share("prompts", home / "commands", ".claude/commands"),
            Share("prompts", home / "agents", ".claude/agents"),
            Share("skills", home / "skills", ".claude/skills"),
        )
        state = user.directory("CLAUDE_CONFIG_DIR", "") / ".claude.json"
        return Places(home, (home / "settings.json",), (home / ".credentials.json", state), shares)

    def credentials(self, user: UserFiles) -> tuple[Credential, ...]:
        places = self.places(user)
        settings = user.parse(places.settings[0])
        # As in Claude Code, the variables in settings.json outrank the shell's.
        own = {key: str(text) for key, text in table(settings, "env").items() if text is not None}
        env = {**user.host.environ, **own}
        if cloud := next((n for n in CLOUDS if string(env, n).lower() in TRUE), None):
            raise SandboxError(
                f"{cloud} is set, and a cloud account's credentials cannot be brokered.",
                "Set `auth: none`, and name the variables that it needs under `pass_env`.",
            )
        lines = [
            line.partition(":") for line in string(env, "ANTHROPIC_CUSTOM_HEADERS").split("\n")
        ]
        base = Credential(
            "anthropic",
            "Claude subscription",
            "",
            anthropic_url(string(env, "ANTHROPIC_BASE_URL")),
            "",
            headers={name.strip(): value.strip() for name, _, value in lines if name.strip()},
            details=only(env, MODELS),
        )
        key = base._replace(kind="API key", header="x-api-key")
        for name, form in (
            ("ANTHROPIC_AUTH_TOKEN", base._replace(kind="token")),
            ("ANTHROPIC_API_KEY", key),
            ("CLAUDE_CODE_OAUTH_TOKEN", base),
        ):
            if secret := string(env, name):
                return (form._replace(origin=name, secret=secret),)
        if secret := string(self.saved(user.host), "token"):
            return (base._replace(origin=str(self.saved_login(user.host)), secret=secret),)
        if "apiKeyHelper" in settings:
            raise SandboxError(
                "Claude Code's settings name an apiKeyHelper, which sandbox does not run.",
                "Set ANTHROPIC_API_KEY to what it prints.",
            )
        # This login's refresh token stays the host's Claude Code's alone: we only ever read.
        login_file, state_file = places.secrets
        login = table(user.parse(login_file), "claudeAiOauth")
        if secret := string(login, "accessToken"):
            expires = moment(login.get("expiresAt"), 1000)
            return (base._replace(origin=str(login_file), secret=secret, expires=expires),)
        if secret := string(user.parse(state_file), "primaryApiKey"):
            return (key._replace(origin=str(state_file), secret=secret),)
        return ()

    def settings(self, user: UserFiles, root: Path) -> tuple[Json, list[str]]:
        def by_name(server: Json, names: list[str]) -> Json:
            return server | {"env": {name: f"${{{name}:-}}" for name in names}}

        places = self.places(user)
        state = user.parse(places.secrets[1])
        project = table(state, "projects", str(root))
        defined = table(state, "mcpServers") | table(project, "mcpServers")
        for name in strings(project, "disabledMcpServers"):
            defined.pop(name, None)
        servers, withheld = mcp.without_secrets(defined, by_name)
        return {
            "settings": only(user.parse(places.settings[0]), SETTINGS),
            "state": only(state, "theme editorMode") | {"mcpServers": servers},
        }, withheld

    def configure(self, brief: Brief) -> Setup:
        env: dict[str, str] = {}
        state = table(brief.settings, "state") | {
            "hasCompletedOnboarding": True,
            "projects": {str(brief.root): {"hasTrustDialogAccepted": True}},
        }
        managed: Json = {
            "env": env,
            "permissions": {"defaultMode": "bypassPermissions"},
            "skipDangerousModePermissionPrompt": True,
        }
        for credential in brief.credentials:
            env |= credential.details
            env["ANTHROPIC_BASE_URL"] = credential.base_url.removesuffix("/v1")
            if credential.headers:
                lines = (f"{name}: {value}" for name, value in credential.headers.items())
                env["ANTHROPIC_CUSTOM_HEADERS"] = "\n".join(lines)
            if credential.kind == "Claude subscription":
                env["CLAUDE_CODE_OAUTH_TOKEN"] = credential.secret
            elif credential.header == "authorization":
                env["ANTHROPIC_AUTH_TOKEN"] = credential.secret
            else:  # with ANTHROPIC_API_KEY, the TUI would ask whether to use it
                from shlex import quote

                managed["apiKeyHelper"] = f"printf %s {quote(credential.secret)}"
        settings, memory = MANAGED / "managed-settings.json", MANAGED / "CLAUDE.md"
        return Setup(
            files=(
                File("claude/settings.json", json.dumps(managed), "Claude's settings", settings),
                File("claude/CLAUDE.md", brief.instructions, "the agent's instructions", memory),
            ),
            env={
                "IS_SANDBOX": "1",  # or it refuses to skip permissions as root
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",  # updates and telemetry
                "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            },
            seeds={
                ".claude.json": state,
                ".claude/settings.json": table(brief.settings, "settings"),
            },
        )

    def interactive(self, args: Sequence[str], resume: bool) -> list[str]:
        return ["claude", BYPASS, *["--continue"] * resume, *args]

    def check(self, args: Sequence[str]) -> None:
        if any(arg.partition("=")[0] in ("-w", "--worktree") for arg in args):
            raise SandboxError(
                "Claude Code keeps its worktrees in .claude, which is read-only in a sandbox.",
                "Use `sandbox --agent claude --isolated NAME` instead.",
            )

    def has_history(self, home: Path, cwd: Path) -> bool:
        """With nothing to continue the TUI exits, and it passes over one-shot conversations."""

        def entries(folder: Path) -> list[Path]:
            with suppress(OSError), nofollow.directory(home, folder) as descriptor:
                return [folder / name for name in os.listdir(descriptor)]
            return []

        slug = re.sub(r"[^A-Za-z0-9]", "-", str(cwd))[:200]  # a longer one ends in a hash
        for folder in entries(Path(".claude/projects")):
            for path in entries(folder) if folder.name[:200] == slug else ():
                with suppress(OSError):
                    if b'"entrypoint":"cli"' in nofollow.read(home, path, 64 << 10):
                        return True
        return False

    def keep(self, result: bytes, earlier: Json) -> Json:
        token = "".join(result.decode().split())  # a terminal wraps it
        if not re.fullmatch(r"sk-ant-oat[\w-]+", token, re.ASCII):
            raise ValueError("it does not look like one from `claude setup-token` (sk-ant-oat...)")
        return {"token": token}


PROFILE = Claude()
