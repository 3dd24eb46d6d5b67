"""A test of whether numbers fell, case by case, that assumes nothing about how they are distributed."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Values are rounded to this many steps in one standard deviation of the total, so that deals can be counted.
_STEPS = 200
# Deals are counted for the cases that vary most. The sum of the rest is close to normal.
_MOST_CASES_COUNTED = 300
# So is the mean of a case with many trials. This bounds its trials times the square of its smaller side.
_MOST_WORK = 5000


class _Case(NamedTuple):
    """One case's part in the total change, as a sum over the first `drawn` of its `terms`."""

    variance: float
    drawn: int
    # One for each trial of either side. They add up to 0.
    terms: list[float]

    @classmethod
    def of(cls, before: Sequence[float], now: Sequence[float]) -> "_Case":
        few, many, sign = (now, before, 1) if len(now) <= len(before) else (before, now, -1)
        values = [*sorted(few), *sorted(many)]
        mean, weight = fmean(values), 1 / len(few) + 1 / len(many)
        terms = [sign * weight * (value - mean) for value in values]
        return cls(math.fsum(term**2 for term in terms) / (len(terms) - 1) / weight, len(few), terms)

    @property
    def change(self) -> float:
        return math.fsum(self.terms[: self.drawn])


def fall_p_value(pairs: Iterable[tuple[Sequence[float], Sequence[float]]]) -> float:
    """The chance that the cases' means fall so far in total, were each case's values dealt out at random.

    A pair is a case's values before and now, with at least one on each side. The chance is given as 1 where
    the fall is slight, which also spares the import of numpy.
    """
    cases = [_Case.of(*pair) for pair in pairs if len({*pair[0], *pair[1]}) > 1]
    cases.sort(key=lambda case: -case.variance)
    spread = math.sqrt(math.fsum(case.variance for case in cases))
    if not spread or math.fsum(case.change for case in cases) > -spread / 2:
        return 1.0
    import numpy as np

    step, score = spread / _STEPS, 0
    counted, rest = [], []
    for place, case in enumerate(cases):
        if place >= _MOST_CASES_COUNTED or len(case.terms) * case.drawn**2 > _MOST_WORK:
            rest.append(case)
            continue
        least = min(case.terms)
        scores = [math.ceil((term - least) / step) for term in case.terms]
        score += sum(scores[: case.drawn])
        counted.append(_sum_chances(scores, case.drawn))
    chances = reduce(np.convolve, reversed(counted), np.ones(1))
    if not (variance := math.fsum(case.variance for case in rest)):
        return float(chances[: score + 1].sum())
    normal, change = NormalDist(0, math.sqrt(variance)), math.fsum(case.change for case in rest)
    return float(chances @ [normal.cdf(change + (score - total) * step) for total in range(len(chances))])


def _sum_chances(scores: Sequence[int], drawn: int) -> "NDArray[np.float64]":
    """The chance that `drawn` of the scores, taken at random, add up to 0, to 1, and so on."""
    import numpy as np

    width = sum(sorted(scores)[-drawn:]) + 1
    # By how many are taken, and by their sum.
    ways = np.zeros((drawn + 1, width))
    ways[0, 0] = 1
    for score in scores:
        ways[1:, score:] += ways[:-1, : width - score].copy()
    chances: NDArray[np.float64] = ways[drawn] / math.comb(len(scores), drawn)
    return chances
