"""The exceptions that evalkit raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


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
def collect_problems(problems: list[str]) -> Iterator[None]:
    """Catch a `UsageError` and add its problems to the list, so that all are reported at once."""
    try:
        yield
    except UsageError as error:
        problems += error.problems


class NewerVersion(UsageError):
    """The file was written by a later version of evalkit."""


def refuse_newer(record: Any, format: str, newest: int, where: str) -> None:
    """Every stored format has a version. A later one is refused before it can be misread."""
    version = record.get("version") if isinstance(record, dict) else None
    if isinstance(version, int) and version > newest:
        raise NewerVersion(
            f"{where}: {format} version {version} is newer than this evalkit, "
            f"which reads up to version {newest}; upgrade evalkit-agents"
        )


class MatchError(Exception):
    """A matcher cannot tell whether a value matches, so not even `$not` may turn this into a pass."""


class LimitExceeded(MatchError):
    """A valid pattern or schema takes more time or memory than is allowed."""
