"""Keeps a check on calls from passing on the strength of calls that were not seen.

Two things may hide a call. One that leaked into a reply's text was attempted, so a check must hold both
with it and without it. A place in the log that was not read could hold any call, so no check can pass.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.errors import Undecided
from evalkit.core.expect import Expect
from evalkit.core.steps import Call, parse_arguments
from evalkit.core.trace import Trace
from evalkit.core.words import some_of
from evalkit.scorers.rules.leaks import Leak, find_leaks, tools_named_in
from evalkit.scorers.rules.rule import Rule

# Whether a failure would stand whatever further calls the agent made.
IsProven = Callable[[Check, Expect], bool]


def always(check: Check, expect: Expect) -> bool:
    return True


def never(check: Check, expect: Expect) -> bool:
    return False


def has_extra_call(check: Check, expect: Expect) -> bool:
    """A further call could be the missing one, but it cannot make up for one too many."""
    lists = [calls for calls in (expect.tools, *(expect.tools_one_of or ())) if calls is not None]
    strict = not expect.extra_tools or not any(lists)
    return strict and any(pair.outcome in ("extra", "differs") for pair in check.pairs)


def on_all_calls(rule: Rule, is_proven: IsProven = always) -> Rule:
    """The rule, for a check that depends on the trace's calls being all the calls."""

    def score(guarded: Rule, case: Case, trace: Trace) -> Iterator[Check]:
        leaks = [leak for leak in find_leaks(case, trace) if not leak.call.quoted] if rule.keys else []
        places = _unread_places(case, trace, leaks)
        checks = rule.score(guarded, case, trace)
        if any(leak.call.name for leak in leaks) and (trace.calls_captured or places):
            checks = _worse(checks, lambda: rule.score(guarded, case, _with_attempts(trace, leaks)))
        if not places:
            yield from checks
            return
        proven = [check for check in checks if check.status != "pass" and is_proven(check, case.expect)]
        yield from proven
        if (
            any(check.status == "fail" for check in proven)
            and case.expect.level_of(rule.name, rule.dimension) != "warn"
        ):
            return
        raise Undecided(
            f"{some_of(places, 3)} could hold a tool call and was not read; "
            "log each call under `tool_calls` or as a tool span, and leave out what is no call"
        )

    return replace(rule, score=score)


def _unread_places(case: Case, trace: Trace, leaks: Iterable[Leak]) -> list[str]:
    places = list(trace.unread)
    places += (f"the call markup in step {leak.step.number}" for leak in leaks if not leak.call.name)
    if trace.operations:
        never_called = tools_named_in(case.expect) - {call.name for call in trace.calls}
        places += (f"the span `{each.name}`" for each in trace.operations if each.name in never_called)
    return list(dict.fromkeys(places))


def _worse(checks: Iterable[Check], with_attempts: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    """The checks if any fails, and otherwise those that count the attempts."""
    failed = False
    for check in checks:
        if check.status != "pass":
            failed = True
            yield check
    if not failed:
        yield from with_attempts()


def _with_attempts(trace: Trace, leaks: Iterable[Leak]) -> Trace:
    steps = {step.number: step for step in trace.steps}
    for leak in leaks:
        if name := leak.call.name:
            step, raw = steps[leak.step.number], leak.call.arguments
            call = Call(step.number, len(step.calls), name, parse_arguments(raw), raw, None)
            steps[step.number] = replace(step, calls=(*step.calls, call))
    attempted = trace.model_copy()
    vars(attempted)["steps"] = tuple(steps.values())
    return attempted
