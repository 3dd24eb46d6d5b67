"""Calls that are wrong whatever the case expects: no such tool, or arguments that it cannot take."""

from collections.abc import Iterator
from typing import Any

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.errors import Undecided
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.core.validation import did_you_mean
from evalkit.core.words import shorten
from evalkit.matching.schemas import is_past_limit, schema_fault, violation
from evalkit.matching.values import at_path
from evalkit.scorers.rules.rule import HOW_TO_CAPTURE, Rule, arguments_unseen, captured_calls, rule


@rule("tools", "invented_tool")
def invented_tool(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    offered = _definitions(trace)
    invented = [call for call in _asked_by_the_model(trace) if call.name not in offered]
    for call in invented:
        reason = f"step {call.step} called {call.name}, a tool that was never offered"
        yield rule.check("fail", reason + did_you_mean(call.name, offered), call)
    if not invented:
        yield rule.check("pass", "called no tool that was not offered")


@rule("tools", "bad_arguments")
def malformed_arguments(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    calls = captured_calls(trace)
    malformed = [call for call in calls if call.malformed]
    for call in malformed:
        raw = shorten(call.raw_args or "", 240)
        yield rule.check(
            "fail", f"the arguments of {call.name} at step {call.step} are not a JSON object: {raw}", call
        )
    if not malformed and rule.is_asked(case.expect):
        if unseen := next((call for call in calls if call.args is None), None):
            raise arguments_unseen(unseen)
        yield rule.check("pass", "all arguments are JSON objects")


@rule("tools", "bad_arguments")
def tool_schema(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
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
        elif found := violation(schema, call.args):
            broken = True
            yield rule.check(
                "fail", f"{call} at step {call.step} breaks the tool's schema: {at_path(*found)}", call
            )
    if obstacle:
        raise obstacle
    if not broken:
        yield rule.check("pass", "no call breaks its tool's schema")


def parameters_of(definition: dict[str, Any]) -> Any:
    return definition.get("parameters") or definition.get("input_schema")


def _definitions(trace: Trace) -> dict[str, dict[str, Any]]:
    if trace.tool_definitions is None:
        raise Undecided(
            f"the tool definitions were not captured; give the trace its `tools`: {HOW_TO_CAPTURE}"
        )
    return trace.tool_definitions


def _asked_by_the_model(trace: Trace) -> list[Call]:
    """The agent's own code may call what it likes."""
    by_code = {step.number for step in trace.steps if step.message.by_code}
    return [call for call in captured_calls(trace) if call.step not in by_code]
