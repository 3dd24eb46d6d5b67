"""The exceptions that evalkit raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class UsageError(Exception):
    """Bad usage or input. Each problem reads `file:line: cause` where a file is at fault."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class Undecided(Exception):
    """Something other than the agent went wrong, so the trial or check is an error and not a failure."""


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """Catch a `UsageError` and add its problems to the list, so that all are reported at once."""
    try:
        yield
    except UsageError as error:
        problems += error.problems
