"""What patterns and schemas share to keep within their limits."""

from collections import Counter
from dataclasses import dataclass, field

from evalkit.matching.errors import Undecidable

_OVERRUNS_ALLOWED = 3


class PastLimit(Undecidable):
    """A pattern or a schema is well formed, but takes more time or memory than it may."""


@dataclass
class TimeLimit:
    """For one value. What keeps running out gets less, or every case that shares it would wait in full."""

    seconds: float
    reduced_seconds: float
    _overruns: Counter[str] = field(default_factory=Counter, init=False)

    def seconds_for(self, source: str) -> float:
        return self.seconds if self._overruns[source] < _OVERRUNS_ALLOWED else self.reduced_seconds

    def note_overrun(self, source: str) -> None:
        self._overruns[source] += 1
