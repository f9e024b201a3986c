"""Our own failures. Anything else that is raised, short of an OSError, is a bug."""

FAILURE_STATUS = 125


class SandboxError(Exception):
    """`problem` names the thing and the cause; `fix` says what to do about it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\n{self.fix}"
