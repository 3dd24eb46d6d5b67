"""A masked trace and a masked case, with what is needed to score them again."""

from typing import Any

from pydantic import PrivateAttr

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.model import Model
from evalkit.core.secrets.origins import Origin
from evalkit.core.secrets.placeholders import holds_placeholder
from evalkit.core.trace import Trace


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


def stored_trace(record: dict[str, Any]) -> Trace:
    """Read a stored trace, which may have been masked."""
    is_masked = "kept" in record or "origins" in record or holds_placeholder(record)
    return (MaskedTrace if is_masked else Trace).model_validate(record)
