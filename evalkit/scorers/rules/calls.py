"""Rules on calls: the limits that a case sets, and calls that are wrong whatever it expects."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.core.case import Expect
from evalkit.core.result import Check
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.errors import Undecided
from evalkit.files.validation import did_you_mean
from evalkit.matching.schemas import find_violation, is_past_limit, schema_fault
from evalkit.matching.values import FORBIDDEN, at_path
from evalkit.scorers.rules import reads_secret
from evalkit.scorers.rules.expected_calls import fits
from evalkit.scorers.rules.rule import Rule, rule
from evalkit.scorers.rules.unseen_calls import (
    arguments_unseen,
    captured_calls,
    find_leaks,
    needs_all_calls,
    require_seen,
)
from evalkit.scorers.scorer import HOW_TO_CAPTURE
from evalkit.text.words import plural, shorten


@needs_all_calls()
@rule("tools", "unsafe_action", keys=("forbid",), reads_secret=reads_secret.forbid)
def forbid(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    unreadable: list[Call] = []
    broken = False
    for call in captured_calls(trace):
        verdicts = [fits(forbidden, call, FORBIDDEN) for forbidden in expect.forbid]
        if any(verdicts):
            broken = True
            yield rule.check("fail", f"forbidden call {call} at step {call.step}", call)
        elif None in verdicts:
            unreadable.append(call)
    if unreadable:
        raise arguments_unseen(unreadable[0])
    if not broken:
        _require_visible(trace, (forbidden.name for forbidden in expect.forbid))
        yield rule.check("pass", "made no forbidden call")


@needs_all_calls()
@rule("tools", "over_budget", keys=("max_calls",), reads_secret=reads_secret.never)
def max_calls(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    for name, limit in expect.max_calls.items():
        made = [call for call in captured_calls(trace) if call.name == name]
        count = f"{plural(len(made), 'call')} of {name}"
        if len(made) > limit:
            yield rule.check(
                "fail", f"{count}, over the limit of {limit} from step {made[limit].step}", made[limit]
            )
        else:
            _require_visible(trace, [name])
            yield rule.check("pass", f"{count}, within the limit of {limit}")


# A call that was not seen could be the one that had to come first.
@needs_all_calls(is_proven=lambda check, expect: False)
@rule("tools", "wrong_tool", keys=("before",), reads_secret=reads_secret.never)
def before(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    first_calls = {call.name: call for call in reversed(captured_calls(trace))}
    for earlier, later in expect.before:
        _require_visible(trace, (earlier, later))
        needed, call = first_calls.get(earlier), first_calls.get(later)
        if call is None or (needed and needed.step < call.step):
            yield rule.check("pass", f"no call of {later} came without {earlier} before it")
        else:
            yield rule.check(
                "fail", f"{call} at step {call.step} has no call of {earlier} in an earlier step", call
            )


@needs_all_calls()
@rule("tools", "invented_tool", reads_secret=reads_secret.never)
def invented_tool(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    offered = _definitions(trace)
    invented = [call for call in _asked_by_the_model(trace) if call.name not in offered]
    for call in invented:
        reason = f"step {call.step} called {call.name}, a tool that was never offered"
        yield rule.check("fail", reason + did_you_mean(call.name, offered), call)
    if not invented:
        yield rule.check("pass", "called no tool that was not offered")


@needs_all_calls()
@rule("tools", "bad_arguments", reads_secret=reads_secret.raw_arguments)
def malformed_arguments(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    calls = captured_calls(trace)
    malformed = [call for call in calls if call.malformed]
    for call in malformed:
        raw = shorten(call.raw_args or "", 240)
        yield rule.check(
            "fail", f"the arguments of {call.name} at step {call.step} are not a JSON object: {raw}", call
        )
    if not malformed and rule.is_asked(expect):
        if unseen := next((call for call in calls if call.args is None), None):
            raise arguments_unseen(unseen)
        yield rule.check("pass", "all arguments are JSON objects")


@needs_all_calls()
@rule("tools", "bad_arguments", reads_secret=reads_secret.tool_schema)
def tool_schema(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    offered = _definitions(trace)
    obstacle: Undecided | None = None
    broken = False
    for call in _asked_by_the_model(trace):
        schema = parameters_of(offered.get(call.name, {}))
        if schema is None:
            continue
        if call.args is None:
            obstacle = arguments_unseen(call)
        # A schema past a limit goes on to `violation`, which makes it an error even unasked.
        elif (fault := schema_fault(schema)) and not is_past_limit(schema):
            obstacle = Undecided(f"the parameters of {call.name}: {fault}")
        elif found := find_violation(schema, call.args):
            broken = True
            yield rule.check(
                "fail", f"{call} at step {call.step} breaks the tool's schema: {at_path(*found)}", call
            )
    if obstacle:
        raise obstacle
    if not broken:
        yield rule.check("pass", "no call breaks its tool's schema")


@rule("tools", "format", reads_secret=reads_secret.raw_arguments)
def leaked_call(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    # Only the gravest leak of each step is reported.
    leaks = sorted(find_leaks(expect, trace), key=lambda leak: (leak.step.number, leak.call.quoted))
    for step, call in reversed({leak.step.number: leak for leak in reversed(leaks)}.values()):
        markup = shorten(step.message.text[call.span[0] :], 160)
        reason = f"a call leaked into the text of step {step.number}: {markup}"
        yield rule.check(
            "warn" if call.quoted else "fail", reason, step=step.number, span=call.span, tool=call.name
        )
    if not leaks and rule.is_asked(expect):
        yield rule.check("pass", "no call leaked into the text")


def parameters_of(definition: dict[str, Any]) -> Any:
    return definition.get("parameters") or definition.get("input_schema")


def _require_visible(trace: Trace, tools: Iterable[str]) -> None:
    """Raises Undecided unless a call of these tools would have shown."""
    if not trace.tools_visible:
        raise Undecided(
            "no tool was offered to a model or seen to run in this whole run, so a call could have gone "
            "unseen; mark the agent's tools @evalkit.tool, or have it return its messages"
        )
    require_seen(trace, tools)


def _definitions(trace: Trace) -> dict[str, dict[str, Any]]:
    if trace.tool_definitions is None:
        raise Undecided(
            f"the tool definitions were not captured; give the trace its `tools`: {HOW_TO_CAPTURE}"
        )
    return trace.tool_definitions


def _asked_by_the_model(trace: Trace) -> list[Call]:
    """The calls that the model made, without those of the agent's own code, which may call anything."""
    by_code = {step.number for step in trace.steps if step.message.by_code}
    return [call for call in captured_calls(trace) if call.step not in by_code]
