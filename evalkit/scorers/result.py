"""From a trial's checks to its result: the outcome, each dimension, and where it first went wrong."""

import math
from collections.abc import Iterator, Sequence

from evalkit.core.message import total_usage
from evalkit.core.result import (
    Check,
    Diagnosis,
    FailureKind,
    Outcome,
    Purpose,
    Result,
    Status,
    mean_by_name,
    worst,
)
from evalkit.core.trace import Ending, Trace
from evalkit.scorers.scorer import FinishedTrial

_FAULTS: dict[Ending, tuple[FailureKind, str]] = {
    Ending.CRASH: ("crash", "the agent crashed"),
    Ending.TIMEOUT: ("over_budget", "the agent overran its deadline"),
    Ending.MAX_STEPS: ("over_budget", "the agent was stopped at its cap on steps"),
    Ending.MAX_TOKENS: ("over_budget", "the agent was stopped at its cap on tokens"),
    Ending.CONTEXT_OVERFLOW: ("context_overflow", "the conversation outgrew the model's context"),
}
# A trial that ran into a cap fails this dimension as well as completion.
_CAPPED = {Ending.MAX_STEPS: "steps", Ending.MAX_TOKENS: "tokens"}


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


def build_result(trial: FinishedTrial, purpose: Purpose, checks: list[Check]) -> Result:
    trace = trial.trace
    dimensions: dict[str, Status] = {}
    checks = [*checks, *_metric_clashes(checks)]
    for check in checks:
        if check.value is not None and check.status == "pass":
            continue
        if dimensions.setdefault(check.dimension, check.status) != check.status:
            dimensions[check.dimension] = worst((dimensions[check.dimension], check.status))
    if trace.ending in _CAPPED:
        dimensions[_CAPPED[trace.ending]] = "fail"
    status = worst(dimensions.values())
    outcome: Outcome = "pass" if status == "warn" else status
    choices = [c.scores["tool_choice"] for c in checks if c.name == "expected_calls" and c.scores]
    return Result(
        case=trial.case.id,
        trial=trial.number,
        outcome=outcome,
        dimensions=dimensions,
        checks=tuple(checks),
        diagnosis=_diagnose(checks),
        purpose=purpose,
        tool_choice=sum(choices) / len(choices) if choices else None,
        calls_captured=trace.calls_captured,
        steps=trace.step_count,
        seconds=trace.seconds,
        usage=trace.usage,
        judge_usage=total_usage([check.judge_usage for check in checks if check.judge_usage]),
        simulated_user_usage=trace.simulated_user_usage,
        replayed=trace.replayed,
        recording=trace.recording,
        ending=trace.ending,
        metrics=mean_by_name((c.name, c.value) for c in checks if c.value is not None) or None,
    )


def _metric_clashes(checks: Sequence[Check]) -> Iterator[Check]:
    """Two scorers' numbers under one name would be averaged, and one could hide a fall of the other."""
    seen = set()
    for check in checks:
        if check.value is not None:
            if (check.name, check.turn) in seen:
                reason = f"the metric {check.name} was given twice; give each a name of its own"
                yield Check(check.name, "error", reason, check.dimension)
            seen.add((check.name, check.turn))


def ending_check(trace: Trace) -> Check:
    """The check of a trial that did not run to its end. No level switches it off."""
    if trace.ending is Ending.ERROR:
        return Check("ending", "error", trace.ending_detail or "the trial could not be run")
    kind, reason = _FAULTS[trace.ending]
    reason = f"{reason}: {trace.ending_detail}" if trace.ending_detail else reason
    return Check("ending", "fail", reason, step=len(trace.steps) or None, kind=kind)


def _diagnose(checks: Sequence[Check]) -> Diagnosis | None:
    """Return the failure that came first, if there is one."""
    failures = [check for check in checks if check.status == "fail"]
    if not failures:
        return None
    first = min(failures, key=_position)
    # A loop that only warns is still why the budget or the context ran out.
    if _kind(first) in ("over_budget", "context_overflow"):
        loops = (check for check in checks if check.kind == "loop" and _position(check) <= _position(first))
        if loop := next(loops, None):
            return Diagnosis("loop", f"{loop.reason}; {first.reason}", loop.step, loop.tool)
    return Diagnosis(_kind(first), first.reason, first.step, first.tool)


def _kind(check: Check) -> FailureKind:
    return check.kind or _KIND_OF_DIMENSION.get(check.dimension, "drifted")


def _position(check: Check) -> tuple[float, int]:
    """The sort key of a failure. One with no step, such as a wrong end state, comes last."""
    step = check.step or (0 if check.name == "ending" else math.inf)
    return step, _CAUSES_FIRST.index(_kind(check))
