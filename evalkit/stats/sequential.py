"""An exact test of one case that may be asked again after every trial.

A case that has not changed passes with some unknown chance, before and after alike. It raises a false alarm
if its earlier trials happen to look reliable and its later ones happen to cross a boundary. The boundary is
the nearest for which that is no likelier than the level, whatever the chance: a sequential Barnard's test.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate

from evalkit.stats.paired import Pair

# Entry s: how many failures beside s passes cross it. With more passes than it has entries, none do.
Boundary = tuple[int, ...]

# The worst chance is sought on a grid, whose peak may fall a little short of the true one.
_GRID_MARGIN = 0.99


@lru_cache(maxsize=4096)
def log_likelihood_ratio(pair: Pair) -> float:
    """The log likelihood ratio of two pass rates against one; negative where the rate rose."""
    pooled = _log_likelihood(pair.passed_before + pair.passed, pair.trials_before + pair.trials)
    ratio = (
        _log_likelihood(pair.passed_before, pair.trials_before)
        + _log_likelihood(pair.passed, pair.trials)
        - pooled
    )
    return math.copysign(ratio, -pair.difference)


def _log_likelihood(passed: int, trials: int) -> float:
    return sum(count * math.log(count / trials) for count in (passed, trials - passed) if count)


@lru_cache(maxsize=256)
def boundaries(trials_before: int, least_passed: int, horizon: int, level: float) -> Mapping[int, Boundary]:
    """A boundary for each count of earlier passes from `least_passed` up, over at most `horizon` trials."""

    def at(threshold: float) -> dict[int, Boundary]:
        counts = range(least_passed, trials_before + 1)
        return {passed: _boundary(passed, trials_before, horizon, threshold) for passed in counts}

    # The high end is safe: each of the few possible tables beyond it is rarer than exp(-threshold).
    low, high = 0.0, math.log((trials_before + 1) * (horizon + 1) / (level * _GRID_MARGIN))
    for _ in range(14):
        middle = (low + high) / 2
        if worst_false_alarm(trials_before, at(middle)) <= level * _GRID_MARGIN:
            high = middle
        else:
            low = middle
    return at(high)


def _boundary(passed_before: int, trials_before: int, horizon: int, threshold: float) -> Boundary:
    needed: list[int] = []
    failed = 1
    while (passed := len(needed)) + failed <= horizon:
        if log_likelihood_ratio(Pair(passed_before, trials_before, passed, passed + failed)) >= threshold:
            needed.append(failed)
        else:
            failed += 1
    return tuple(needed)


def worst_false_alarm(trials_before: int, by_passed: Mapping[int, Boundary]) -> float:
    """The chance that an unchanged case ever crosses its boundary, at the worst pass rate."""
    import numpy as np

    rate = 1 / (1 + np.exp(-np.linspace(-9, 9, 361)))
    chance = np.zeros_like(rate)
    for passed_before, boundary in by_passed.items():
        ways = [math.log(math.comb(trials_before, passed_before) * paths) for paths in _crossings(boundary)]
        passes = passed_before + np.arange(len(boundary))
        failures = trials_before - passed_before + np.array(boundary)
        logs = ways + np.outer(np.log(rate), passes) + np.outer(np.log1p(-rate), failures)
        chance += np.exp(logs).sum(axis=1)
    return float(chance.max())


def _crossings(boundary: Boundary) -> list[int]:
    """For each count of passes, the orders of passes and failures that first cross the boundary there."""
    crossings = []
    # By count of failures, the orders that have not crossed yet.
    orders = [1]
    for needed in boundary:
        orders = list(accumulate(orders + [0] * (needed - len(orders))))
        crossings.append(orders[-1])
    return crossings
