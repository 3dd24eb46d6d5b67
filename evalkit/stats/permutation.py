"""The exact paired test: Fisher's, with each case as a stratum of its own."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, reduce
from math import comb, gcd
from typing import TYPE_CHECKING, NamedTuple

from evalkit.stats.paired import Pair

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Dropping the tails keeps a sum over 100,000 cases to a few thousand terms.
_NEGLIGIBLE = 1e-30


class _Distribution(NamedTuple):
    """The chances of a score of `first`, of one more, and so on."""

    first: int
    chances: "NDArray[np.float64]"


def weight(pair: Pair) -> int:
    """What a pass of this case scores: more where the case seldom fails, since a failure there says more.

    It depends only on both sides together, which keeps the test exact. With several trials after, the
    weight is fixed: one that fell with each failure could make a worse run look better.
    """
    if pair.trials > 1:
        return 2
    failures = pair.trials_before + pair.trials - pair.passed_before - pair.passed
    return {1: 6, 2: 3, 3: 2, 4: 2}.get(failures, 1)


def drop_p_value(pairs: Iterable[Pair]) -> float:
    """The chance of so low a score after, were each case's trials dealt to the two sides at random.

    It is given as 1 where passes are no fewer than expected, which also spares the import of numpy.
    """
    strata: Counter[tuple[int, int, int, int]] = Counter()
    score, shortfall = 0, 0.0
    for pair, count in Counter(pairs).items():
        passes, trials = pair.passed_before + pair.passed, pair.trials_before + pair.trials
        if 0 < passes < trials:
            strata[passes, trials, pair.trials, weight(pair)] += count
            score += count * pair.passed * weight(pair)
            shortfall += count * (pair.trials * passes / trials - pair.passed)
    if shortfall < 1e-9:
        return 1.0
    unit = gcd(*(worth for *_, worth in strata))
    total = reduce(_add, (_dealt(*kind, worth // unit, count) for (*kind, worth), count in strata.items()))
    return float(total.chances[: max(score // unit + 1 - total.first, 0)].sum())


@lru_cache(maxsize=4096)
def _dealt(passes: int, trials: int, drawn: int, worth: int, cases: int) -> _Distribution:
    """The score of `drawn` of a case's trials, summed over this many such cases."""
    import numpy as np

    if cases > 1:
        halves = (cases // 2, cases - cases // 2)
        return _add(*(_dealt(passes, trials, drawn, worth, half) for half in halves))
    ways = comb(trials, drawn)
    chances = np.zeros(drawn * worth + 1)
    chances[::worth] = [comb(passes, n) * comb(trials - passes, drawn - n) / ways for n in range(drawn + 1)]
    return _Distribution(0, chances)


def _add(one: _Distribution, other: _Distribution) -> _Distribution:
    import numpy as np

    chances = np.convolve(one.chances, other.chances).astype(np.float64, copy=False)
    kept = np.flatnonzero(chances > _NEGLIGIBLE)
    return _Distribution(one.first + other.first + int(kept[0]), chances[kept[0] : kept[-1] + 1])
