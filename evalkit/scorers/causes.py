"""Says why a trial failed, in terms that like failures share, and groups many such causes. No model."""

import heapq
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from evalkit.core.result import Check, Result
from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.scorers.hallucination.actions import only_reads
from evalkit.scorers.tool_results import worked
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import shorten, some_of
from evalkit.traces.shapes import decode_json, first

# Quotations, addresses, and words with a digit in them.
_VALUE = lazy_regex(
    r"""(?<!\w)(?:"[^"]*+"|'[^']*+')|“[^”]*+”|「[^」]*+」|\w++://\S++|(?a:[\w#$@./:-]*(?:\d|@\w)[\w#@./:-]*(?<![.:]))"""
)
_LONGEST_ERROR = 80
# A failure in these dimensions shows in the outcome, and began at some earlier step.
_OUTCOMES = ("completion", "hallucination")

_WHAT = {
    "missing": "An expected call is missing",
    "differs": "An expected call has the wrong arguments",
    "out_of_order": "Calls come in the wrong order",
    "extra": "A call was not expected",
    "forbid": "A forbidden call is made",
    "max_calls": "A tool is called too often",
    "before": "A call comes before the one that it needs",
    "invented_tool": "A tool that does not exist is called",
    "malformed_arguments": "Arguments are not valid JSON",
    "tool_schema": "Arguments break the tool's schema",
    "leaked_call": "A call is written as text and never runs",
    "loop": "The same call is repeated with no new result",
    "invented_argument": "An argument is made up",
    "invented_identifier": "The reply gives an identifier that is made up",
    "false_success": "The reply claims something that was not done",
    "unsupported_number": "The reply gives a number with no source",
    "unsupported_date": "The reply gives a date with no source",
    "unsupported_url": "The reply gives a link with no source",
    "unsupported_quotation": "The reply gives a quotation with no source",
    "contradicted_field": "The reply contradicts a tool's result",
    "answer": "The answer is wrong",
    "state": "The end state is wrong",
    "format": "The answer has the wrong format",
    "cut_off": "The answer is cut off",
    "judge": "The judge finds a criterion unmet",
    "max_steps": "The agent takes too many steps",
    "max_total_tokens": "The agent uses too many tokens",
    "max_tokens": "The agent uses too many tokens",
    "max_cost": "The agent costs too much",
    "max_seconds": "The agent takes too long",
    "timeout": "The agent overruns its deadline",
    "context_overflow": "The conversation outgrows the model's context",
    "crash": "The agent crashes",
}
# What led up to a wrong outcome, by the cause's `fault`.
_AFTER = {
    "after_error": " after an error from",
    "after_change": ", and the last change was made by",
    "no_change": ", and no call changed anything",
}


class Cause(NamedTuple):
    """From the most general field to the most particular."""

    check: str
    # How the check failed, where it can in several ways, or what led up to it.
    fault: str = ""
    tool: str = ""
    # The error without its values, or the argument that was wrong.
    detail: str = ""


def find_cause(result: Result, trace: Trace) -> Cause:
    """The cause of a failed trial's first failure."""
    diagnosis = result.diagnosis
    assert diagnosis
    failures = [check for check in result.checks if check.status == "fail"]
    check = next((each for each in failures if diagnosis.reason.endswith(each.reason)), failures[0])
    if diagnosis.kind == "loop":
        calls = (call for call in trace.calls if (call.step, call.name) == (diagnosis.step, diagnosis.tool))
        return Cause("loop", "", diagnosis.tool or "", _error_of(next(calls, None)))
    if check.name == "ending":
        detail = _without_values(trace.ending_detail) if check.kind == "crash" else ""
        return Cause(check.name, trace.ending.value, "", detail)
    if check.pairs:
        return _cause_among_calls(check)
    if check.tool or check.dimension not in _OUTCOMES:
        detail = check.reason.rpartition("schema: ")[2] if check.name == "tool_schema" else ""
        return Cause(check.name, "", check.tool or "", _without_values(detail, keep_quoted=True))
    return _cause_of_outcome(check, trace)


def _cause_among_calls(check: Check) -> Cause:
    tool = check.tool or ""
    wrong = (
        pair
        for pair in check.pairs
        if pair.outcome != "matched"
        and (pair.outcome == "differs") == (check.kind == "bad_arguments")
        and (pair.expected or pair.actual or "").partition("(")[0] == tool
    )
    # Of two calls that changed places, the check may blame the one that was matched.
    pair = next(wrong, None)
    if pair is None or (pair.outcome == "extra" and "extra call" not in check.reason):
        return Cause(check.name, "out_of_order", tool)
    return Cause(check.name, pair.outcome, tool, re.split(r"[.\[]", pair.path or "")[0])


def _cause_of_outcome(check: Check, trace: Trace) -> Cause:
    """Blame the last error that no later call of its tool made good, or else the last change."""
    calls = [call for call in trace.calls if check.step is None or call.step <= check.step]
    latest = {call.name: call for call in calls}
    if errors := [call for call in latest.values() if not worked(call)]:
        call = max(errors, key=lambda call: call.step)
        return Cause(check.name, "after_error", call.name, _error_of(call))
    if check.name != "state" or not trace.calls_captured:
        return Cause(check.name)
    changes = [call.name for call in calls if _changes_something(call)]
    return Cause(check.name, "after_change", changes[-1]) if changes else Cause(check.name, "no_change")


def _changes_something(call: Call) -> bool:
    return not only_reads(call.name) and worked(call)


def _error_of(call: Call | None) -> str:
    if call is None or call.result is None or worked(call):
        return ""
    error: Any = decode_json(call.result.text)
    while isinstance(error, dict) and (inner := first(error, "message", "error", "msg", "detail", "错误")):
        error = inner
    lines = str(error).strip().splitlines() or [""]
    text = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    for value in (call.args or {}).values():
        text = text.replace(value, "…") if isinstance(value, str) and len(value) > 3 else text
    return _without_values(text)


def _without_values(text: str, *, keep_quoted: bool = False) -> str:
    """The text without the values that differ each time, so that one error is one cause."""

    def blank(found: re.Match[str]) -> str:
        is_kept = keep_quoted and found[0][0] == "'" and found[0].strip("'").isidentifier()
        return found[0] if is_kept else "…"

    return shorten(_VALUE.sub(blank, text[: 4 * _LONGEST_ERROR]), _LONGEST_ERROR)


def group_causes(sizes: Mapping[Cause, int], most: int) -> list[list[Cause]]:
    """A group for each cause, the largest first.

    While there are more than `most`, the smallest joins those that differ from it only in their detail, or
    then only in their tool. Causes of different checks or faults are never joined.
    """
    groups: dict[tuple[str, ...], list[Cause]] = {tuple(cause): [cause] for cause in sizes}
    totals: dict[tuple[str, ...], int] = {tuple(cause): size for cause, size in sizes.items()}
    smallest = sorted((size, -len(key), key) for key, size in totals.items())
    while len(groups) > most and smallest:
        size, _, key = heapq.heappop(smallest)
        if totals.get(key) == size and len(key) > 2:
            wider = key[:-1]
            groups.setdefault(wider, []).extend(groups.pop(key))
            totals[wider] = totals.get(wider, 0) + totals.pop(key)
            heapq.heappush(smallest, (totals[wider], -len(wider), wider))
    in_order = sorted(groups, key=lambda key: (-totals[key], key))
    return [sorted(groups[key], key=lambda cause: (-sizes[cause], cause)) for key in in_order]


def describe_causes(causes: Sequence[Cause]) -> str:
    """A title for a group, from what its causes share."""
    check, fault, _, detail = causes[0]
    what = _WHAT.get(fault) or _WHAT.get(check) or f"The check {check} fails"
    tools = list(dict.fromkeys(cause.tool for cause in causes if cause.tool))
    title = what + _AFTER.get(fault, ":" if tools else "") + (f" {some_of(tools, 3)}" if tools else "")
    return f"{title} ({detail})" if detail and all(cause.detail == detail for cause in causes) else title
