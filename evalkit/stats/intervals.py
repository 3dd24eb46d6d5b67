"""Means and pass rates with 95% intervals, and pass^k. scipy takes too long to import to be used for them."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist, fmean

Z_95 = 1.959963984540054
# Student's t for 1 to 4 degrees of freedom, where the series in `t_95` is not yet accurate.
_T_95 = (12.706205, 4.302653, 3.182446, 2.776445)


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def t_95(freedom: int) -> float:
    """The 97.5th percentile of Student's t, to three decimals, by its Cornish-Fisher series."""
    if freedom <= len(_T_95):
        return _T_95[freedom - 1]
    z = Z_95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def wilson(successes: float, trials: float) -> tuple[float, float]:
    """Wilson's interval for a share of independent trials."""
    if trials <= 0:
        return 0.0, 1.0
    centre = (successes + Z_95**2 / 2) / (trials + Z_95**2)
    half = Z_95 * math.sqrt(successes * (trials - successes) / trials + Z_95**2 / 4) / (trials + Z_95**2)
    return (0.0 if successes == 0 else centre - half), (1.0 if successes == trials else centre + half)


def mean_interval(values: Iterable[float]) -> Estimate:
    """The mean, by Student's t. Give one value a case: a case's trials are not independent.

    Equal values give no width, so for pass rates use `rate_interval`.
    """
    values = list(values)
    mean, freedom = fmean(values), max(len(values) - 1, 1)
    squares = math.fsum((value - mean) ** 2 for value in values)
    half = t_95(freedom) * math.sqrt(squares / (len(values) * freedom))
    return Estimate(mean, mean - half, mean + half)


def widen(found: Estimate, among: int) -> Estimate:
    """So that this many such intervals hold at 95% together (Bonferroni)."""
    half = (
        NormalDist().inv_cdf(1 - 0.025 / among)
        / Z_95
        * max(found.value - found.low, found.high - found.value)
    )
    return Estimate(found.value, found.value - half, found.value + half)


def rate_interval(shares: Iterable[float]) -> Estimate:
    """The mean of per-case pass rates: within 0 to 1, and wide even when every case passes.

    This is Wilson's interval with each case as one trial, which a share between 0 and 1 only makes safer.
    """
    shares = list(shares)
    return Estimate(fmean(shares), *wilson(math.fsum(shares), len(shares)))


def pass_hat_k(counts: Iterable[tuple[int, int]], k: int) -> float:
    """The chance that k trials all pass, averaged over each case's (passed, trials) that has at least k."""
    cases = Counter((passed, trials) for passed, trials in counts if trials >= k)
    if k < 1 or not cases:
        raise ValueError(f"no case has {k} trials to draw from")
    chances = (
        alike * math.comb(passed, k) / math.comb(trials, k) for (passed, trials), alike in cases.items()
    )
    return math.fsum(chances) / cases.total()


def pass_at_k(counts: Iterable[tuple[int, int]], k: int) -> float:
    """The chance that at least one of k trials passes, averaged over the cases that have at least k."""
    return 1 - pass_hat_k(((trials - passed, trials) for passed, trials in counts), k)
