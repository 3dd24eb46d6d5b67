"""A trial that did not run to its end. No level switches this check off."""

from evalkit.core.check import Check, FailureKind
from evalkit.core.trace import Ending, Trace

_FAULTS: dict[Ending, tuple[FailureKind, str]] = {
    Ending.CRASH: ("crash", "the agent crashed"),
    Ending.TIMEOUT: ("over_budget", "the agent overran its deadline"),
    Ending.MAX_STEPS: ("over_budget", "the agent was stopped at its cap on steps"),
    Ending.MAX_TOKENS: ("over_budget", "the agent was stopped at its cap on tokens"),
    Ending.CONTEXT_OVERFLOW: ("context_overflow", "the conversation outgrew the model's context"),
}
# A trial that ran into a cap fails this dimension as well as completion.
CAPPED = {Ending.MAX_STEPS: "steps", Ending.MAX_TOKENS: "tokens"}


def ending_check(trace: Trace) -> Check:
    if trace.ending is Ending.ERROR:
        return Check("ending", "error", trace.ending_detail or "the trial could not be run")
    kind, reason = _FAULTS[trace.ending]
    reason = f"{reason}: {trace.ending_detail}" if trace.ending_detail else reason
    return Check("ending", "fail", reason, step=len(trace.steps) or None, kind=kind)
