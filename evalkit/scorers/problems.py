"""Expectations that no agent could meet, found before any model is called."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from evalkit.core.case import Case, Expect, ExpectedCall
from evalkit.errors import MatchError
from evalkit.files.validation import did_you_mean
from evalkit.matching.contradictions import find_contradictions
from evalkit.matching.schemas import schema_fault
from evalkit.scorers.rules.calls import parameters_of

Definitions = dict[str, dict[str, Any]]


def case_problems(
    case: Case, tools: Sequence[dict[str, Any]] | None, names: Collection[str], has_own_scorers: bool
) -> Iterator[str]:
    """`names` are those of the dimensions, checks and scorers, which `levels` may set."""
    offered = {tool["function"]["name"]: tool["function"] for tool in tools or ()}
    for index, expect in enumerate(case.expects):
        where = f"turns[{index - 1}].expect" if index else "expect"
        yield from (f"{where}.{problem}" for problem in _problems(expect, offered))
        for name in expect.levels:
            # A user's scorer may name its checks as it likes, so then only a near miss is surely a typo.
            if name not in names and (not has_own_scorers or get_close_matches(name, names, cutoff=0.9)):
                advice = did_you_mean(name, sorted(names)) or f"; use one of {', '.join(sorted(names))}"
                yield f"{where}.levels: {name!r} is neither a dimension nor a check{advice}"
        if expect.state is not None and 0 < index < len(case.turns):
            yield f"{where}.state: the state is reported only at the end; move it to the case's own `expect`"


def _problems(expect: Expect, offered: Definitions) -> Iterator[str]:
    if expect.format is not None and (fault := schema_fault(expect.format)):
        yield f"format: {fault}"
    if expect.format == {}:
        yield 'format: an empty schema checks nothing; write {"type": "object"} for any JSON object'
    for earlier, later in expect.before:
        if earlier == later:
            yield f"before: {earlier} cannot come before its own first call"
    if expect.tools and (expect.forbid or expect.max_calls):
        yield from _conflicts(expect.tools, expect)
    if offered:
        lists = {"tools": expect.tools or (), "forbid": expect.forbid}
        lists |= {f"tools_one_of[{index}]": calls for index, calls in enumerate(expect.tools_one_of or ())}
        for key, calls in lists.items():
            for index, call in enumerate(calls):
                yield from (f"{key}[{index}]: {fault}" for fault in _definition_problems(call, offered))


def _conflicts(calls: Sequence[ExpectedCall], expect: Expect) -> Iterator[str]:
    for call in calls:
        if any(
            banned == call or (banned.name == call.name and not banned.matcher) for banned in expect.forbid
        ):
            yield f"tools: {call} is both expected and forbidden"
    for name, count in Counter(call.name for call in calls).items():
        if count > expect.max_calls.get(name, count):
            yield f"max_calls: {name} is limited to {expect.max_calls[name]}, but `tools` expects {count}"


def _definition_problems(call: ExpectedCall, offered: Definitions) -> Iterator[str]:
    if call.name not in offered:
        # A tool that the agent lost is a regression for the run to show. Only a near miss is a typo.
        if nearest := get_close_matches(call.name, offered, n=1, cutoff=0.85):
            yield f"the agent has no tool {call.name!r}; did you mean {nearest[0]!r}?"
        return
    schema = parameters_of(offered[call.name])
    if call.matcher is None or schema is None or schema_fault(schema):
        return
    try:
        faults = find_contradictions(call.matcher, schema)
    except MatchError as error:
        faults = [str(error)]
    yield from (f"{call} contradicts the tool's schema: {fault}" for fault in faults)
