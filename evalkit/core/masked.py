"""Traces and cases whose secrets are masked, with what is needed to restore and score them again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import PrivateAttr

from evalkit.core.base import Model
from evalkit.core.case import Case
from evalkit.core.result import Check
from evalkit.core.trace import Trace
from evalkit.secrets.placeholders import holds_placeholder, leaves_of
from evalkit.text.jsontext import digest

_TASK = {"input": True, "user": True, "mocks": True, "setup": True, "turns": {"__all__": {"input"}}}
# The keys of `expect` that set limits and levels, and so hold no secret.
LIMITS = frozenset(("max_steps", "max_total_tokens", "max_cost", "max_seconds", "levels"))


class Origin(NamedTuple):
    """Where in its case a secret came from, so that it can be restored without being stored."""

    # A digest of the case's task or expectations. After an edit to them, the secret cannot be restored.
    part: str
    leaf: int
    start: int
    end: int


def task_of(case: Case) -> Any:
    """The parts of a case that reach the agent."""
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


def expectations(case: Case) -> Any:
    """What the case and its turns expect, as JSON, without budgets and levels."""
    return [each.model_dump(mode="json", exclude=set(LIMITS), exclude_defaults=True) for each in case.expects]


def _parts(case: Case) -> dict[str, list[str]]:
    return {digest(part): list(leaves_of(part)) for part in (task_of(case), expectations(case))}


class KeptChecks(Model):
    """One scorer's checks from before the trace was masked."""

    scorer: str
    # A digest of the expectations that the scorer read. None if it reads none.
    asked: str | None = None
    checks: tuple[Check, ...] = ()


class MaskedTrace(Trace):
    """A trace whose placeholders stand for secrets. In any other trace they are just text."""

    origins: dict[int, Origin] = {}
    kept: tuple[KeptChecks, ...] = ()


class MaskedCase(Case):
    """A run's stored copy of a case that held a secret. It keeps the digest of the unmasked task."""

    _task_digest: str = PrivateAttr()

    @classmethod
    def of(cls, record: dict[str, Any], task_digest: str) -> "MaskedCase":
        case = cls.model_validate(record)
        case._task_digest = task_digest
        return case

    @property
    def task_digest(self) -> str:
        return self._task_digest


def read_stored_trace(record: dict[str, Any]) -> Trace:
    """Read a stored trace, which may have been masked."""
    is_masked = "kept" in record or "origins" in record or holds_placeholder(record | {"printed": ""})
    return (MaskedTrace if is_masked else Trace).model_validate(record)
