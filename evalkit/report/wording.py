"""How figures and names are spelled, the same in every kind of report."""

import math

from evalkit.core.check import FailureKind
from evalkit.core.decision import Verdict
from evalkit.core.result import Tally
from evalkit.core.words import percent, plural
from evalkit.stats.intervals import Estimate

VERDICTS: dict[Verdict, str] = {
    "pass": "OK to merge",
    "fail": "Do not merge",
    "inconclusive": "This run cannot tell whether to merge",
}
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
KIND_MEANINGS: dict[FailureKind, str] = {
    "wrong_tool": "a call was missing, unwanted or out of order",
    "bad_arguments": "the right tool, called wrongly",
    "invented_tool": "called a tool that was not offered",
    "drifted": "a wrong answer or end state",
    "loop": "repeated itself without progress",
    "context_overflow": "outgrew the model's context",
    "hallucination": "stated or used what nothing supports",
    "format": "the reply had the wrong shape",
    "unsafe_action": "did something forbidden or risky",
    "over_budget": "used too many steps, calls, tokens, dollars or seconds",
    "crash": "the agent raised an error or exited",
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
    if value is None:
        return "unknown"
    if measure == "cost":
        return money(value)
    if measure == "latency":
        return f"{value * 1000:.0f} ms" if value < 1 else f"{value:,.1f} s"
    return f"{value:,.{0 if value >= 100 else 1}f}".removesuffix(".0")


def tally_text(tally: Tally) -> str:
    """Such as "2 passed, 8 errors, 2 of 10 scored"."""
    parts = [f"{tally.passed:,} passed"]
    if tally.failed:
        parts.append(f"{tally.failed:,} failed")
    if tally.errors:
        parts.append(plural(tally.errors, "error"))
        parts.append(f"{tally.passed + tally.failed:,} of {tally.trials:,} scored")
    return ", ".join(parts)


def counted(counts: list[tuple[str, int]], limit: int = 6) -> str:
    """Such as "refund 4, get_order 1"."""
    rest = [f"and {len(counts) - limit:,} more"] if len(counts) > limit else []
    return ", ".join([f"{name} {count:,}" for name, count in counts[:limit]] + rest)
