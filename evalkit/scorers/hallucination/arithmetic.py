"""What can be worked out from known numbers, in the ways that people do work things out.

Given enough operands, arithmetic reaches any number. So each way is tried by itself, and counts only
while its results lie so thinly around the claim that a wrong number would seldom hit one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, combinations, permutations

# The share of the numbers near a claim that one way of working may reach.
_MOST_CHANCE = 0.1
_SLACK = 1e-9


def holds(values: Sequence[float], value: float, tolerance: float) -> bool:
    """Whether one of the sorted `values` is within `tolerance` of `value`."""
    reach = tolerance + _SLACK * max(1, value)
    return bisect_left(values, value - reach) < bisect_right(values, value + reach)


def explains(results: Iterable[float], value: float, unit: float, tolerance: float) -> bool:
    """Whether `value`, written to the nearest `unit`, is among `results` by more than chance."""
    window = max(value / 2, 20 * unit)
    near = sorted(size for result in results if abs((size := abs(result)) - value) <= window)
    reached = {round(result / unit) for result in near}
    return holds(near, value, tolerance) and len(reached) - 1 <= _MOST_CHANCE * 2 * window / unit


def sums_and_differences(some: Sequence[float], others: Sequence[float]) -> Iterator[float]:
    for one in some:
        for other in others:
            yield one + other
            yield one - other


def pairwise(values: Sequence[float]) -> Iterator[float]:
    for one, other in combinations(values, 2):
        yield one + other
        yield one - other


def running_totals(values: Sequence[float]) -> Iterator[float]:
    """The sum of each unbroken run, as under a list of prices."""
    for start in range(len(values) - 1):
        yield from list(accumulate(values[start : start + 12]))[1:]


def subtotals(values: Sequence[float]) -> Iterator[float]:
    for size in range(2, min(len(values), 5) + 1):
        yield from map(sum, combinations(values, size))


def multiples(values: Iterable[float], counts: Sequence[float]) -> Iterator[float]:
    for value in values:
        for count in counts:
            yield value * count


def shares(values: Iterable[float], counts: Sequence[float]) -> Iterator[float]:
    return multiples(values, [1 / count for count in counts if count])


def percentages_of(values: Iterable[float], rates: Sequence[float]) -> Iterator[float]:
    """A tax or discount, and the price after it."""
    return multiples(values, [factor for rate in rates for factor in (rate, 1 + rate, 1 - rate)])


def ratios_in_percent(values: Sequence[float]) -> Iterator[float]:
    for part, whole in permutations(values, 2):
        if whole:
            yield 100 * part / whole
            yield 100 * (part - whole) / whole
