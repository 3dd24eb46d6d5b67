"""Two runs of one suite, compared case by case, so that easy and hard cases add no noise."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, reduce
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

from evalkit.stats.intervals import Z_95, Estimate, mean_interval

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Dropping the tails keeps a sum over 100,000 cases to a few thousand terms.
_NEGLIGIBLE = 1e-30


class Pair(NamedTuple):
    """One case's counts in two runs. Each run has at least one trial."""

    passed_before: int
    trials_before: int
    passed: int
    trials: int

    @property
    def failed(self) -> int:
        return self.trials - self.passed

    @property
    def difference(self) -> float:
        return self.passed / self.trials - self.passed_before / self.trials_before

    @property
    def noise(self) -> float:
        """The variance of one trial, estimated without bias on the view that nothing changed."""
        passed, trials = self.passed_before + self.passed, self.trials_before + self.trials
        return passed * (trials - passed) / (trials * (trials - 1))


def paired_growth(pairs: Iterable[tuple[float, float]]) -> Estimate:
    """The rise as a share of the total before, which must not be 0. A pair is a case's (before, after)."""
    pairs = list(pairs)
    total_before = math.fsum(before for before, _ in pairs)
    ratio = math.fsum(after for _, after in pairs) / total_before
    residual = mean_interval(after - ratio * before for before, after in pairs)
    half = abs(residual.high) * len(pairs) / total_before
    return Estimate(ratio - 1, max(ratio - 1 - half, -1.0), ratio - 1 + half)


def rate_difference(pairs: Iterable[Pair]) -> Estimate:
    """The change in the pass rate of these very cases: the interval covers the luck of their trials."""
    alike = Counter(pairs)
    cases = alike.total()
    if not cases:
        raise ValueError("there is no difference over no cases")
    value = math.fsum(count * pair.difference for pair, count in alike.items()) / cases
    # The first is right if nothing changed, and the second if something did.
    variance = max(
        sum(count * p.noise * (1 / p.trials_before + 1 / p.trials) for p, count in alike.items()),
        sum(count * _variance_apart(pair, value) for pair, count in alike.items()),
    )
    # One stray failure's worth, since trials that all agree do not prove that they always will.
    variance += max(1 / (pair.trials_before * pair.trials) for pair in alike)
    half = Z_95 * math.sqrt(variance) / cases
    return Estimate(value, max(value - half, -1.0), min(value + half, 1.0))


def _variance_apart(pair: Pair, mean_difference: float) -> float:
    """Of a case's difference, from each side's own spread; an upper bound where a side has one trial."""
    sides = ((pair.passed_before, pair.trials_before), (pair.passed, pair.trials))
    if any(trials == 1 for _, trials in sides):
        return (pair.difference - mean_difference) ** 2
    return sum(passed * (trials - passed) / (trials**2 * (trials - 1)) for passed, trials in sides)


def detectable_drop(
    pairs: Iterable[Pair], level: float = 0.025, power: float = 0.8, trials: int | None = None
) -> float:
    """The smallest drop in pass rate, spread over the cases, that a one-sided test finds with this power.

    A normal approximation, which is 1 where no drop would be found. `trials` asks what that many
    trials a case would find, in place of those that were run.
    """
    alike = Counter(pairs)
    cases = alike.total()
    if not cases:
        return 1.0
    noise = sum(count * pair.noise for pair, count in alike.items()) / cases
    before = cases / sum(count / pair.trials_before for pair, count in alike.items())
    after = trials or cases / sum(count / pair.trials for pair, count in alike.items())
    z_level, z_power = NormalDist().inv_cdf(1 - level), NormalDist().inv_cdf(power)
    drop = 0.0
    # The drop brings noise of its own, even to an agent that had none, so solve for it by iteration.
    for _ in range(30):
        unchanged = (noise + drop * after / (before + after)) * (1 / before + 1 / after) / cases
        changed = ((noise + drop * (1 - drop)) / after + noise / before) / cases
        half_a_trial = 0.5 * (1 / before + 1 / after) / cases
        drop = min(max(z_level * math.sqrt(unchanged) + z_power * math.sqrt(changed), 0) + half_a_trial, 1.0)
    return drop


class _Distribution(NamedTuple):
    """The chances of a score of `first`, of one more, and so on."""

    first: int
    chances: "NDArray[np.float64]"


def pass_weight(pair: Pair) -> int:
    """What a pass of this case scores: more where the case seldom fails, since a failure there says more.

    It depends only on both sides together, which keeps the test exact. With several trials after, the
    weight is fixed: one that fell with each failure could make a worse run look better.
    """
    if pair.trials > 1:
        return 2
    failures = pair.trials_before + pair.trials - pair.passed_before - pair.passed
    return {1: 6, 2: 3, 3: 2, 4: 2}.get(failures, 1)


def drop_p_value(pairs: Iterable[Pair]) -> float:
    """Fisher's exact test of a drop in pass rate, with each case as a stratum.

    This is the chance of so low a score after, were each case's trials dealt to the two sides at random.
    It is given as 1 where passes are no fewer than expected, which also spares the import of numpy.
    """
    strata: Counter[tuple[int, int, int, int]] = Counter()
    score, shortfall = 0, 0.0
    for pair, count in Counter(pairs).items():
        passes, trials = pair.passed_before + pair.passed, pair.trials_before + pair.trials
        if 0 < passes < trials:
            strata[passes, trials, pair.trials, pass_weight(pair)] += count
            score += count * pair.passed * pass_weight(pair)
            shortfall += count * (pair.trials * passes / trials - pair.passed)
    if shortfall < 1e-9:
        return 1.0
    unit = math.gcd(*(worth for *_, worth in strata))
    total = reduce(
        _add, (_score_distribution(*kind, worth // unit, count) for (*kind, worth), count in strata.items())
    )
    return float(total.chances[: max(score // unit + 1 - total.first, 0)].sum())


@lru_cache(maxsize=4096)
def _score_distribution(passes: int, trials: int, drawn: int, worth: int, cases: int) -> _Distribution:
    """The score of `drawn` of a case's trials, summed over this many such cases."""
    import numpy as np

    if cases > 1:
        halves = (cases // 2, cases - cases // 2)
        return _add(*(_score_distribution(passes, trials, drawn, worth, half) for half in halves))
    ways = math.comb(trials, drawn)
    chances = np.zeros(drawn * worth + 1)
    chances[::worth] = [
        math.comb(passes, n) * math.comb(trials - passes, drawn - n) / ways for n in range(drawn + 1)
    ]
    return _Distribution(0, chances)


def _add(one: _Distribution, other: _Distribution) -> _Distribution:
    import numpy as np

    chances = np.convolve(one.chances, other.chances).astype(np.float64, copy=False)
    kept = np.flatnonzero(chances > _NEGLIGIBLE)
    return _Distribution(one.first + other.first + int(kept[0]), chances[kept[0] : kept[-1] + 1])
