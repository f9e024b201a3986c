"""Codex."""

from sandbox.agents.profile import Profile


class Codex(Profile):
    name = "codex"
    package = "@openai/codex"
    version = "0.177.4"


PROFILE = Codex()
