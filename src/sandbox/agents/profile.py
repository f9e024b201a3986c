"""What we need to know of an agent."""


class Profile:
    name: str
    package: str  # on npm
    version: str
