"""The coding agents. Each module in `profiles/` describes one, and is loaded on demand."""

from __future__ import annotations

import os
from importlib import import_module

from sandbox.agents.profile import Profile
from sandbox.errors import SandboxError
from sandbox.text import printable


def names() -> tuple[str, ...]:
    files = os.listdir(os.path.join(__path__[0], "profiles"))
    return tuple(sorted(f[:-3] for f in files if f.endswith(".py") and f != "__init__.py"))


def get(name: str) -> Profile:
    if name not in names():
        raise SandboxError(
            f"There is no agent named '{printable(name)}'.", f"Choose from {', '.join(names())}."
        )
    profile: Profile = import_module(f"{__name__}.profiles.{name}").PROFILE
    return profile
