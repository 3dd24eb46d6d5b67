"""Keeps a check on calls from passing on the strength of calls that were not seen.

Two things may hide a call. One that leaked into a reply's text was attempted, so a check must hold both
with it and without it. A place in the log that was not read could hold any call, so no check can pass.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from evalkit.core.case import Expect
from evalkit.core.result import Check
from evalkit.core.steps import Call, Step, parse_arguments
from evalkit.core.trace import Trace
from evalkit.core.unread import is_tool_like
from evalkit.errors import Undecided
from evalkit.scorers.rules.rule import Rule, tools_named_in
from evalkit.scorers.scorer import HOW_TO_CAPTURE
from evalkit.text.words import some_of
from evalkit.text.written_calls import WrittenCall, find_written_calls


class Leak(NamedTuple):
    """A call that the model wrote into its reply's text, where nothing ran it."""

    step: Step
    call: WrittenCall


def captured_calls(trace: Trace) -> tuple[Call, ...]:
    """The calls that were read. Where some may not have been, `needs_all_calls` lets no check pass."""
    if not (trace.calls_captured or trace.unread):
        raise Undecided(f"only the answer was seen, not the agent's steps and calls; {HOW_TO_CAPTURE}")
    return trace.calls


def require_seen(trace: Trace, tools: Iterable[str]) -> None:
    """Raises Undecided if one of these tools could have run unseen."""
    marked = trace.marked_tools
    if marked is not None and (unseen := next((tool for tool in tools if tool not in marked), None)):
        raise Undecided(f"only the tools marked @evalkit.tool were seen, and {unseen} is not marked")


def arguments_unseen(call: Call) -> Undecided:
    where = f"the arguments of {call.name} at step {call.step}"
    if call.malformed:
        return Undecided(f"{where} are not a JSON object")
    return Undecided(
        f"{where} were not captured; include them in the trace, or switch on the capture of "
        "content in the instrumentation that exported it"
    )


def needs_all_calls(
    is_proven: Callable[[Check, Expect], bool] = lambda check, expect: True,
) -> Callable[[Rule], Rule]:
    """Guard a rule that can pass only if the trace's calls are all the calls.

    `is_proven` says whether a failure would stand whatever further calls the agent made.
    """

    def guard(rule: Rule) -> Rule:
        def find(_: Rule, expect: Expect, trace: Trace) -> Iterable[Check]:
            leaks = [leak for leak in find_leaks(expect, trace) if not leak.call.quoted] if rule.keys else []
            checks = rule.find(rule, expect, trace)
            if not (leaks or trace.unread or trace.operations):
                return checks
            places = _unread_places(expect, trace, leaks)
            if any(leak.call.name for leak in leaks) and (trace.calls_captured or places):
                checks = _worse(checks, rule.find(rule, expect, _with_attempts(trace, leaks)))
            return only_proven(checks, expect, places) if places else checks

        def only_proven(checks: Iterable[Check], expect: Expect, places: list[str]) -> Iterator[Check]:
            proven = [check for check in checks if check.status != "pass" and is_proven(check, expect)]
            yield from proven
            fails = any(check.status == "fail" for check in proven)
            if not fails or expect.level_of(rule.name, rule.dimension) == "warn":
                raise Undecided(
                    f"{some_of(places, 3)} could hold a tool call and was not read; "
                    "log each call under `tool_calls` or as a tool span, and leave out what is no call"
                )

        return replace(rule, find=find)

    return guard


def _unread_places(expect: Expect, trace: Trace, leaks: Iterable[Leak]) -> list[str]:
    places = list(trace.unread)
    places += (f"the call markup in step {leak.step.number}" for leak in leaks if not leak.call.name)
    if trace.operations:
        never_called = tools_named_in(expect) - {call.name for call in trace.calls}
        places += (f"the span `{each.name}`" for each in trace.operations if each.name in never_called)
    return list(dict.fromkeys(places))


def _worse(checks: Iterable[Check], with_attempts: Iterable[Check]) -> Iterator[Check]:
    """The checks if any fails, and otherwise those that count the attempts."""
    failed = False
    for check in checks:
        if check.status != "pass":
            failed = True
            yield check
    if not failed:
        yield from with_attempts


def _with_attempts(trace: Trace, leaks: Iterable[Leak]) -> Trace:
    steps = {step.number: step for step in trace.steps}
    for leak in leaks:
        if name := leak.call.name:
            step, raw = steps[leak.step.number], leak.call.arguments
            call = Call(step.number, len(step.calls), name, parse_arguments(raw), raw, None)
            steps[step.number] = replace(step, calls=(*step.calls, call))
    # Setting the messages drops all that was derived from the old steps.
    attempted = trace.model_copy(update={"messages": trace.messages})
    vars(attempted)["steps"] = tuple(steps.values())
    return attempted


def find_leaks(expect: Expect, trace: Trace) -> list[Leak]:
    leaks: list[Leak] = []
    for index, step in enumerate(trace.steps):
        if written := _written_in(step, expect, trace):
            leaks += (Leak(step, call) for call in _not_run(written, _calls_run_for(trace, index)))
    return leaks


def _written_in(step: Step, expect: Expect, trace: Trace) -> list[WrittenCall]:
    text = step.message.text
    if not (written := text and find_written_calls(text, trace.tool_definitions)):
        return []
    # An answer that is meant to be JSON may well describe a call.
    if step is trace.answer_step and (trace.structured or (expect.format and text.lstrip()[0] == "{")):
        return []
    tools = {
        *(trace.tool_definitions or ()),
        *(call.name for call in trace.calls),
        *tools_named_in(expect),
    }
    is_json = text.lstrip().startswith(("{", "["))
    return [
        call
        for call in written
        if not call.plain or call.name in tools or (is_json and is_tool_like(call.name or ""))
    ]


def _calls_run_for(trace: Trace, index: int) -> list[str]:
    """The tools that ran for a step: some servers keep the markup, and some agents parse it themselves."""
    step = trace.steps[index]
    by_code = takewhile(lambda later: later.message.by_code, trace.steps[index + 1 :])
    # What the agent's code gives back may retell the whole run.
    steps = trace.steps if step.message.by_code else (step, *by_code)
    return [call.name for each in steps for call in each.calls]


def _not_run(written: Sequence[WrittenCall], run: list[str]) -> Iterator[WrittenCall]:
    """The written calls that no call in `run` accounts for, whatever the case or prefix of its name."""
    names = [name.casefold() for name in run]
    for call in sorted(written, key=lambda call: (call.name is None, call.quoted)):
        spelled = (call.name or "").casefold()
        same = next(
            (name for name in names if not spelled or name in (spelled, spelled.rpartition(".")[2])), None
        )
        if same is None:
            yield call
        else:
            names.remove(same)
