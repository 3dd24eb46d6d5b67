"""How figures and names are written, the same in every report."""

import math

from evalkit.core.result import Tally
from evalkit.stats.intervals import Estimate
from evalkit.text.words import percent

DIMENSION_NAMES = {
    "tools": "Tool calls",
    "completion": "Task completion",
    "hallucination": "Hallucination-free",
    "format": "Answer format",
    "steps": "Steps and loops",
    "tokens": "Token budget",
    "cost": "Cost budget",
    "latency": "Time budget",
}
MEASURE_NAMES = {"steps": "Steps", "tokens": "Tokens", "cost": "Cost", "latency": "Time"}


def dimension_name(dimension: str) -> str:
    return DIMENSION_NAMES.get(dimension, dimension)


def kind_name(kind: str) -> str:
    return kind.replace("_", " ")


def interval(rate: Estimate) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}"


def points(difference: float) -> str:
    """A change in a rate, in percentage points."""
    if abs(difference) < 1e-12:
        return "0"
    return f"{difference * 100:+.{1 if abs(difference) >= 0.001 else 2}f}".removesuffix(".0")


def money(dollars: float) -> str:
    """In cents, or to two figures where that is finer."""
    places = max(1 - math.floor(math.log10(dollars)), 2) if dollars else 2
    return f"${dollars:,.{places}f}"


def amount(measure: str, value: float | None) -> str:
    """So many steps, tokens, dollars or seconds."""
    if value is None:
        return "unknown"
    if measure == "cost":
        return money(value)
    if measure == "latency":
        return f"{value * 1000:.0f} ms" if value < 1 else f"{value:,.1f} s"
    return f"{value:,.{0 if value >= 100 else 1}f}".removesuffix(".0")


def passes(tally: Tally) -> str:
    """What a rate is taken over, such as "8 of 10"."""
    return f"{tally.passed:,} of {tally.trials:,}"
