"""The test of a case that has no history to be compared with: it must pass more often than it fails."""

from typing import Literal

from evalkit.core.result import Tally

# `open`: more trials would tell.
State = Literal["clear", "open", "failing"]

# Failures must outnumber passes by this many. For a case that passes four times in five, the chance that
# they ever do is (1/4)^5, under one in a thousand, so twenty such cases stay within 2% together.
_LEAD = 5


def state_of(tally: Tally) -> State:
    if not tally.failed or passes_to_clear(tally) <= 0:
        return "clear"
    return "failing" if failures_to_prove(tally) <= 0 else "open"


def next_reruns(tally: Tally) -> int:
    """The fewest that could settle the case."""
    return min(passes_to_clear(tally), failures_to_prove(tally))


def passes_to_clear(tally: Tally) -> int:
    return tally.failed - tally.passed + 1


def failures_to_prove(tally: Tally) -> int:
    return _LEAD - (tally.failed - tally.passed)
