"""A secret that the case itself spells out is stored as its place there, and so can be put back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evalkit.core.case import Case
from evalkit.core.jsontext import digest
from evalkit.core.secrets.placeholders import leaves_of

_TASK = {"input": True, "user": True, "mocks": True, "setup": True, "turns": {"__all__": {"input"}}}
# The keys of `expect` that hold no text of the agent's.
LIMITS = frozenset(("max_steps", "max_total_tokens", "max_cost", "max_seconds", "levels"))


class Origin(NamedTuple):
    # The digest of the case's task, or of its expectations. Once that changes, the place is lost.
    part: str
    leaf: int
    start: int
    end: int


def task_of(case: Case) -> Any:
    """All that the agent meets."""
    return case.model_dump(mode="json", include=_TASK, exclude_defaults=True)  # type: ignore[arg-type]


def find_origins(numbers: Mapping[str, int], case: Case) -> dict[int, Origin]:
    origins: dict[int, Origin] = {}
    for part, leaves in _parts(case).items() if numbers else ():
        for index, leaf in enumerate(leaves):
            for secret, number in numbers.items():
                if (start := leaf.find(secret)) >= 0:
                    origins.setdefault(number, Origin(part, index, start, start + len(secret)))
    return origins


def read_origins(origins: Mapping[int, Origin], case: Case) -> dict[int, str]:
    """The secrets that the case still holds, by number."""
    parts = _parts(case) if origins else {}
    return {
        number: parts[part][leaf][start:end]
        for number, (part, leaf, start, end) in origins.items()
        if leaf < len(parts.get(part, ()))
    }


def _parts(case: Case) -> dict[str, list[str]]:
    expects = [
        each.model_dump(mode="json", exclude=set(LIMITS), exclude_defaults=True) for each in case.expects
    ]
    return {digest(part): list(leaves_of(part)) for part in (task_of(case), expects)}
