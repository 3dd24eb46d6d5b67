"""How well a judge's passes and fails agree with labels that are taken to be right."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from evalkit.stats.intervals import Estimate, wilson


@dataclass(frozen=True, slots=True)
class Confusion:
    """Named by what the judge said. A figure is None where these counts do not define it."""

    true_pass: int = 0
    true_fail: int = 0
    false_pass: int = 0
    false_fail: int = 0

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> "Confusion":
        """From whether the label, and then the judge, says pass."""
        counts = Counter(pairs)
        return cls(counts[True, True], counts[False, False], counts[False, True], counts[True, False])

    @property
    def total(self) -> int:
        return self.true_pass + self.true_fail + self.false_pass + self.false_fail

    @property
    def agreement(self) -> Estimate | None:
        return _share(self.true_pass + self.true_fail, self.total)

    @property
    def false_pass_rate(self) -> Estimate | None:
        """The share of the labelled failures that the judge passed."""
        return _share(self.false_pass, self.false_pass + self.true_fail)

    @property
    def false_fail_rate(self) -> Estimate | None:
        """The share of the labelled passes that the judge failed."""
        return _share(self.false_fail, self.false_fail + self.true_pass)

    @property
    def kappa(self) -> Estimate | None:
        """Cohen's kappa: agreement beyond chance. Labels that are all alike say nothing about that.

        The interval is that of the agreement, rescaled, so it has width even when the judge is never wrong.
        """
        labelled_pass, judged_pass = self.true_pass + self.false_fail, self.true_pass + self.false_pass
        if self.agreement is None or labelled_pass in (0, self.total):
            return None
        # In whole numbers, so that a kappa which is exactly at a threshold reaches it.
        squared = self.total**2
        chance = labelled_pass * judged_pass + (self.total - labelled_pass) * (self.total - judged_pass)
        agreed = (self.true_pass + self.true_fail) * self.total
        bounds = (self.agreement.low * squared, self.agreement.high * squared)
        return Estimate(*(max(-1.0, (count - chance) / (squared - chance)) for count in (agreed, *bounds)))


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value for two judges being equally good, given where only one was right."""
    differing = only_first + only_second
    tail = sum(math.comb(differing, count) for count in range(min(only_first, only_second) + 1))
    return min(1.0, 2 * tail / (1 << differing))


def _share(count: int, total: int) -> Estimate | None:
    return Estimate(count / total, *wilson(count, total)) if total else None
