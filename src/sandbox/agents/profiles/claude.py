"""Claude Code."""

from sandbox.agents.profile import Profile


class Claude(Profile):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    version = "2.1.358"


PROFILE = Claude()
