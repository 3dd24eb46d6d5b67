"""Of all that a failed trial did wrong, what came first."""

import math
from collections.abc import Sequence

from evalkit.core.check import Check, FailureKind
from evalkit.core.result import Diagnosis

# Within one step, a cause comes before what it causes: an invented tool is also not the expected one.
_CAUSES_FIRST: tuple[FailureKind, ...] = (
    "invented_tool",
    "unsafe_action",
    "format",
    "bad_arguments",
    "loop",
    "wrong_tool",
    "hallucination",
    "context_overflow",
    "crash",
    "over_budget",
    "drifted",
)
_KIND_OF_DIMENSION: dict[str, FailureKind] = {
    "tools": "wrong_tool",
    "hallucination": "hallucination",
    "format": "format",
    **dict.fromkeys(("steps", "tokens", "cost", "latency"), "over_budget"),
}


def diagnose(checks: Sequence[Check]) -> Diagnosis | None:
    """None unless a check failed."""
    failures = [check for check in checks if check.status == "fail"]
    if not failures:
        return None
    first = min(failures, key=_when)
    # A loop that only warns is still why the budget or the context ran out.
    if _kind(first) in ("over_budget", "context_overflow"):
        loops = (check for check in checks if check.kind == "loop" and _when(check) <= _when(first))
        if loop := next(loops, None):
            return Diagnosis("loop", f"{loop.reason}; {first.reason}", loop.step, loop.tool)
    return Diagnosis(_kind(first), first.reason, first.step, first.tool)


def _kind(check: Check) -> FailureKind:
    return check.kind or _KIND_OF_DIMENSION.get(check.dimension, "drifted")


def _when(check: Check) -> tuple[float, int]:
    """A failure with no step of its own, such as a wrong end state, shows only at the end."""
    step = check.step or (0 if check.name == "ending" else math.inf)
    return step, _CAUSES_FIRST.index(_kind(check))
