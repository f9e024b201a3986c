"""Run a coding agent with approvals off, in a container over the current directory."""

__version__ = "0.1.0"
