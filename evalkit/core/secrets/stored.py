"""A trace and a case whose secrets are masked, with what it takes to score them as before."""

from typing import Any

from pydantic import PrivateAttr

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.model import Model
from evalkit.core.secrets.origins import Origin
from evalkit.core.secrets.placeholders import holds_placeholder
from evalkit.core.trace import Trace


class KeptChecks(Model):
    """What one scorer found while the secrets were still there."""

    scorer: str
    # A digest of what the case asked of it. None where that makes no difference.
    asked: str | None = None
    checks: tuple[Check, ...] = ()


class MaskedTrace(Trace):
    """Its placeholders stand for secrets. In any other trace they are just text."""

    origins: dict[int, Origin] = {}
    kept: tuple[KeptChecks, ...] = ()


class MaskedCase(Case):
    """A run's own copy of a case that held a secret. It asks what the run's traces were scored by."""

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
    """Read a trace that has been through masking."""
    is_masked = "kept" in record or "origins" in record or holds_placeholder(record)
    return (MaskedTrace if is_masked else Trace).model_validate(record)
