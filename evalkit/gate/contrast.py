"""One run set against another, case by case: better, worse, or no clear difference."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from evalkit.core.result import Tally
from evalkit.core.run import Run
from evalkit.stats.intervals import Z_95, Estimate
from evalkit.stats.paired import Pair, rate_difference

Finding = Literal["better", "worse", "no clear difference", "inconclusive"]
Side = Literal["first", "other"]
Tallies = Mapping[str, Tally]

# With more of its trials in error than this, a run cannot show that nothing changed.
_MOST_ERRORS = 0.1


@dataclass(frozen=True)
class Contrast:
    finding: Finding
    # In pass rate, over the trials that were decided. The interval covers whatever errors may hide.
    difference: Estimate | None = None


def tallies_of(run: Run, case_ids: Collection[str]) -> dict[str, Tally]:
    """For those of the cases that ran. Reruns are chosen by failure, so they are left out."""
    return {name: Tally.of(samples) for name in case_ids if (samples := run.cases[name].samples)}


def paired(first: Tallies, other: Tallies, errors_favour: Side | None = None) -> dict[str, Pair]:
    """Errors are left out, or are passes on the side that they favour and failures on the other."""

    def counts(tally: Tally, side: Side) -> tuple[int, int]:
        if errors_favour is None:
            return tally.passed, tally.passed + tally.failed
        return tally.passed + tally.errors * (errors_favour == side), tally.trials

    shared = (name for name in first if name in other)
    pairs = {name: Pair(*counts(first[name], "first"), *counts(other[name], "other")) for name in shared}
    return {name: pair for name, pair in pairs.items() if pair.trials_before and pair.trials}


def has_many_errors(tallies: Tallies) -> bool:
    return sum(t.errors for t in tallies.values()) > _MOST_ERRORS * sum(t.trials for t in tallies.values())


def contrast(first: Tallies, other: Tallies, among: int = 1) -> Contrast:
    """`among` is how many runs are set against the first. Their intervals hold at 95% together."""
    decided = paired(first, other)
    if not decided:
        return Contrast("inconclusive")
    worst, best = (
        _difference(paired(first, other, "first"), among),
        _difference(paired(first, other, "other"), among),
    )
    value = rate_difference(decided.values()).value
    difference = Estimate(value, min(worst.low, value), max(best.high, value))
    if difference.low > 0:
        return Contrast("better", difference)
    if difference.high < 0:
        return Contrast("worse", difference)
    errors_matter = best.low > 0 or worst.high < 0 or has_many_errors(first) or has_many_errors(other)
    return Contrast("inconclusive" if errors_matter else "no clear difference", difference)


def _difference(pairs: Mapping[str, Pair], among: int) -> Estimate:
    found = rate_difference(pairs.values())
    widening = NormalDist().inv_cdf(1 - 0.025 / among) / Z_95
    half = widening * max(found.value - found.low, found.high - found.value)
    return Estimate(found.value, max(found.value - half, -1.0), min(found.value + half, 1.0))
