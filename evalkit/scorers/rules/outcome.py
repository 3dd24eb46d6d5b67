"""`answer`, `state` and `format`: what the agent ended with."""

from collections.abc import Iterator
from typing import Any

from evalkit.core.case import Expect
from evalkit.core.result import Check
from evalkit.core.trace import Trace
from evalkit.errors import Undecided
from evalkit.matching.matchers import find_mismatch
from evalkit.matching.schemas import find_violation
from evalkit.matching.values import ANSWER, DATA, JsonText, at_path
from evalkit.scorers.rules import reads_secret
from evalkit.scorers.rules.rule import Rule, last_step, rule
from evalkit.scorers.scorer import NO_ANSWER_CAPTURED
from evalkit.text.jsontext import BadJson, fix_surrogates, parse_json
from evalkit.text.words import shorten

_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "content_filter")


@rule("completion", "drifted", keys=("answer",), needs_end=True, reads_secret=reads_secret.answer)
def answer(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    if trace.answer_step is None:
        yield _no_answer(rule, trace)
    elif found := find_mismatch(expect.answer, _as_value(trace.answer_step.message.text, trace), ANSWER):
        yield rule.check("fail", f"the answer differs: {found}", step=trace.answer_step.number)
    else:
        yield rule.check("pass", "the answer matches")


@rule("completion", "drifted", keys=("state",), needs_end=True, reads_secret=reads_secret.state)
def state(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    if trace.state is None:
        raise Undecided(
            "no end state was reported; give the trace a `state`, or name a `fixture` in the settings"
        )
    if found := find_mismatch(expect.state, trace.state, DATA):
        yield rule.check("fail", f"the end state differs: {found}")
    else:
        yield rule.check("pass", "the end state matches")


@rule("format", "format", keys=("format",), needs_end=True, reads_secret=reads_secret.format)
def format(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    if trace.answer_step is None:
        yield _no_answer(rule, trace)
    elif fault := _format_fault(expect.format or {}, trace.answer_step.message.text, trace.structured):
        yield rule.check("fail", fault, step=trace.answer_step.number)
    else:
        yield rule.check("pass", "the answer fits the format")


@rule("completion", "over_budget", needs_end=True, reads_secret=reads_secret.never)
def cut_off(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    step = trace.answer_step
    reason = step.message.finish_reason if step else None
    if step and reason in _CUT_OFF:
        yield rule.check("warn", f"the answer was cut off (finish reason {reason!r})", step=step.number)
    elif rule.is_asked(expect):
        if reason is None:
            raise Undecided("the answer's finish reason was not captured")
        yield rule.check("pass", "the answer is whole")


@rule("completion", "drifted", keys=("unconverted",), needs_end=True, reads_secret=None)
def unconverted(rule: Rule, expect: Expect, trace: Trace) -> Iterator[Check]:
    yield rule.check(
        "error",
        f"not checked, since the import could not convert it: {', '.join(expect.unconverted)}; "
        "see the case's `metadata`, write the check yourself, and delete `expect.unconverted`",
    )


def _no_answer(rule: Rule, trace: Trace) -> Check:
    if not trace.answer_captured:
        raise Undecided(NO_ANSWER_CAPTURED)
    return rule.check("fail", "the agent gave no answer", step=last_step(trace))


def _as_value(text: str, trace: Trace) -> Any:
    """An answer in JSON as its value, and any other as its text."""
    if not (trace.structured or text.lstrip().startswith(("{", "["))):
        return text
    try:
        value = fix_surrogates(parse_json(text))
    except BadJson:
        return text
    return JsonText(text, value) if isinstance(value, dict | list) else value


def _format_fault(schema: dict[str, Any], text: str, structured: bool) -> str | None:
    if not schema.keys().isdisjoint(("pattern", "minLength", "maxLength")):
        # Read as a number, 1234 would slip past any of these.
        schema = {"type": "string"} | schema
    readings: list[Any] = [text] if _describes_text(schema) and not structured else []
    try:
        readings.append(fix_surrogates(parse_json(text)))
    except BadJson as error:
        if not readings:
            fenced = text.lstrip().startswith("```")
            cause = "it is inside a Markdown code fence" if fenced else str(error).partition(";")[0]
            return f"the answer is not JSON ({cause.removeprefix('not valid JSON: ')}): {shorten(text, 80)}"
    found = [fault for reading in readings if (fault := find_violation(schema, reading))]
    if len(found) < len(readings):
        return None
    telling = found[-1] if isinstance(readings[-1], dict | list) else found[0]
    return f"the answer breaks the format: {at_path(*telling)}"


def _describes_text(schema: dict[str, Any]) -> bool:
    """Whether the schema is meant for a string. Any string would satisfy `{"required": […]}`."""
    if "type" in schema:
        return "string" in schema["type"]
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    return not schema.keys().isdisjoint(("enum", "const")) or any(
        isinstance(branch, dict) and _describes_text(branch) for branch in branches
    )
