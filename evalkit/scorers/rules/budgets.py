"""Steps, tokens, cost and time against their budgets. What was not measured is not zero."""

import math
from collections.abc import Iterator
from itertools import accumulate

from evalkit.core.case import Expect
from evalkit.core.message import Usage
from evalkit.core.result import Check
from evalkit.core.trace import Trace
from evalkit.errors import Undecided
from evalkit.scorers.rules.rule import Rule, rule
from evalkit.scorers.scorer import HOW_TO_CAPTURE
from evalkit.text.words import plural


@rule("steps", "over_budget", keys=("max_steps",), reads_secret=None)
def max_steps(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    if trace.step_count is None:
        raise Undecided(f"the model's replies were not captured; {HOW_TO_CAPTURE}")
    budget = expect.max_steps or 0
    replies = [step.number for step in trace.steps if not step.message.by_code]
    first_over = next(iter(replies[budget:]), None)
    yield _verdict(rule, first_over is not None, plural(len(replies), "step"), f"{budget:,}", first_over)


@rule("tokens", "over_budget", keys=("max_total_tokens",), reads_secret=None)
def max_total_tokens(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    usage, budget = _usage(trace), expect.max_total_tokens or 0
    so_far = accumulate(step.message.usage.total_tokens if step.message.usage else 0 for step in trace.steps)
    first_over = next(
        (step.number for step, spent in zip(trace.steps, so_far, strict=True) if spent > budget), None
    )
    used = f"{plural(usage.total_tokens, 'token')} ({usage.input_tokens:,} in + {usage.output_tokens:,} out)"
    yield _verdict(rule, usage.total_tokens > budget, used, f"{budget:,}", first_over)


@rule("cost", "over_budget", keys=("max_cost",), reads_secret=None)
def max_cost(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    cost, budget = _usage(trace).cost, expect.max_cost or 0
    if cost is None:
        model = f"the model {trace.model!r}" if trace.model else "the model"
        raise Undecided(f"the cost is unknown; give {model} a price under `prices` in the settings")
    yield _verdict(rule, _exceeds(cost, budget), f"${cost:g}", f"${budget:g}")


@rule("latency", "over_budget", keys=("max_seconds",), reads_secret=None)
def max_seconds(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    if trace.seconds is None:
        raise Undecided("the time is unknown; give the trace its `seconds`")
    budget = expect.max_seconds or 0
    yield _verdict(rule, _exceeds(trace.seconds, budget), f"{trace.seconds:g} s", f"{budget:g} s")


def _usage(trace: Trace) -> Usage:
    if trace.usage is None:
        raise Undecided(f"the usage is unknown; give the trace its `usage`: {HOW_TO_CAPTURE}")
    return trace.usage


def _exceeds(amount: float, budget: float) -> bool:
    """Whether it is over the budget by more than the rounding error of a sum of floats."""
    return not (amount <= budget or math.isclose(amount, budget))


def _verdict(rule: Rule, over: bool, used: str, budget: str, step: int | None = None) -> Check:
    if over:
        return rule.check("fail", f"{used}, over the budget of {budget}", step=step)
    return rule.check("pass", f"{used}, within the budget of {budget}")
