"""OpenCode."""

from sandbox.agents.profile import Profile


class OpenCode(Profile):
    name = "opencode"
    package = "opencode-ai"
    version = "1.19.5"


PROFILE = OpenCode()
