"""A call that the model wrote into its reply's text, where nothing ran it."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from evalkit.core.case import Case
from evalkit.core.check import Check
from evalkit.core.expect import Expect
from evalkit.core.steps import Step
from evalkit.core.trace import Trace
from evalkit.core.unread import is_tool_like
from evalkit.core.words import shorten
from evalkit.core.written_calls import WrittenCall, find_written_calls
from evalkit.scorers.rules.rule import Rule, rule


class Leak(NamedTuple):
    step: Step
    call: WrittenCall


@rule("tools", "format")
def leaked_call(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    # The gravest of each step.
    leaks = sorted(find_leaks(case, trace), key=lambda leak: (leak.step.number, leak.call.quoted))
    for step, call in reversed({leak.step.number: leak for leak in reversed(leaks)}.values()):
        markup = shorten(step.message.text[call.span[0] :], 160)
        reason = f"a call leaked into the text of step {step.number}: {markup}"
        yield rule.check(
            "warn" if call.quoted else "fail", reason, step=step.number, span=call.span, tool=call.name
        )
    if not leaks and rule.is_asked(case.expect):
        yield rule.check("pass", "no call leaked into the text")


def find_leaks(case: Case, trace: Trace) -> list[Leak]:
    leaks: list[Leak] = []
    for index, step in enumerate(trace.steps):
        if written := _written_in(step, case, trace):
            leaks += (Leak(step, call) for call in _not_run(written, _calls_run_for(trace, index)))
    return leaks


def tools_named_in(expect: Expect) -> set[str]:
    lists = (expect.tools or (), expect.forbid, *(expect.tools_one_of or ()))
    ordered = (name for pair in expect.before for name in pair)
    return {*(call.name for calls in lists for call in calls), *expect.max_calls, *ordered}


def _written_in(step: Step, case: Case, trace: Trace) -> list[WrittenCall]:
    text = step.message.text
    if not (written := text and find_written_calls(text, trace.tool_definitions)):
        return []
    # An answer that is meant to be JSON may well describe a call.
    if step is trace.answer_step and (trace.structured or (case.expect.format and text.lstrip()[0] == "{")):
        return []
    tools = {
        *(trace.tool_definitions or ()),
        *(call.name for call in trace.calls),
        *tools_named_in(case.expect),
    }
    is_json = text.lstrip().startswith(("{", "["))
    return [
        call
        for call in written
        if not call.plain or call.name in tools or (is_json and is_tool_like(call.name or ""))
    ]


def _calls_run_for(trace: Trace, index: int) -> list[str]:
    """Some servers leave the markup beside the parsed call, and some agents parse it themselves."""
    step = trace.steps[index]
    by_code = takewhile(lambda later: later.message.by_code, trace.steps[index + 1 :])
    # What the agent's code gives back may retell the whole run.
    steps = trace.steps if step.message.by_code else (step, *by_code)
    return [call.name for each in steps for call in each.calls]


def _not_run(written: Sequence[WrittenCall], run: list[str]) -> Iterator[WrittenCall]:
    """Each call that ran accounts for one that was written. Code may spell a tool's name in its own way."""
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
