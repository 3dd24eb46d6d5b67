"""For each rule, whether a placeholder in a masked trace could have changed one of its checks."""

from collections.abc import Iterable
from typing import Any

from evalkit.core.case import Expect, ExpectedCall
from evalkit.core.result import Check
from evalkit.core.steps import parse_arguments
from evalkit.core.trace import Trace
from evalkit.matching.matchers import matches
from evalkit.matching.syntax import operator_of
from evalkit.secrets import holds_placeholder, unnumber
from evalkit.secrets.placeholders import PLACEHOLDER

# What a schema can ask without looking into a value.
_OF_SHAPE = frozenset(
    ("type", "properties", "required", "items", "additionalProperties", "title", "description", "default")
)


def anywhere(check: Check, expect: Expect, trace: Trace) -> bool:
    return holds_placeholder([step.message.to_chat() for step in trace.steps])


def never(check: Check, expect: Expect, trace: Trace) -> bool:
    return False


def answer(check: Check, expect: Expect, trace: Trace) -> bool:
    text, as_json = trace.answer or "", isinstance(expect.answer, dict) and not operator_of(expect.answer)
    return _matcher_reads_secret(expect.answer, (as_json and parse_arguments(text)) or text)


def state(check: Check, expect: Expect, trace: Trace) -> bool:
    return _matcher_reads_secret(expect.state, trace.state)


def format(check: Check, expect: Expect, trace: Trace) -> bool:
    text = trace.answer or ""
    return _schema_reads_secret(expect.format, parse_arguments(text) or text)


def forbid(check: Check, expect: Expect, trace: Trace) -> bool:
    return _calls_read_secret(expect.forbid, trace)


def tools(check: Check, expect: Expect, trace: Trace) -> bool:
    lists = (expect.tools or (), *(expect.tools_one_of or ()))
    return _calls_read_secret((call for calls in lists for call in calls), trace)


def tool_schema(check: Check, expect: Expect, trace: Trace) -> bool:
    offered = trace.tool_definitions or {}
    return any(_schema_reads_secret(offered.get(c.name, {}).get("parameters"), c.args) for c in trace.calls)


def raw_arguments(check: Check, expect: Expect, trace: Trace) -> bool:
    """Equal secrets have equal placeholders and JSON stays JSON, unless the placeholders have no numbers."""
    calls = [call.raw_args for call in trace.calls]
    return check.status != "pass" and holds_placeholder(calls) and unnumber(calls) == calls


def _calls_read_secret(wanted: Iterable[ExpectedCall], trace: Trace) -> bool:
    return any(
        each.matcher is not None and _matcher_reads_secret(each.matcher, call.args or call.raw_args)
        for each in wanted
        for call in trace.calls
        if call.name == each.name
    )


def _matcher_reads_secret(matcher: Any, value: Any) -> bool:
    if not holds_placeholder(value):
        return False
    if not isinstance(matcher, dict):
        return True
    operator = operator_of(matcher)
    if operator is None:
        is_plain = isinstance(value, dict) and not holds_placeholder(list(value))
        return not is_plain or any(
            _matcher_reads_secret(item, value.get(key)) for key, item in matcher.items()
        )
    inner = matcher[operator]
    if operator in ("$not", "$optional", "$exact"):
        return _matcher_reads_secret(inner, value)
    if operator in ("$all", "$one_of"):
        return any(_matcher_reads_secret(each, value) for each in inner)
    if operator in ("$contains", "$number") and isinstance(value, str):
        # What is found beside the secrets is there whatever they are.
        return not any(matches(matcher, piece) for piece in PLACEHOLDER.sub("\0", value).split("\0"))
    return _schema_reads_secret(inner, value) if operator == "$schema" else operator != "$any"


def _schema_reads_secret(schema: Any, value: Any) -> bool:
    if not (isinstance(schema, dict) and holds_placeholder(value)):
        return False
    if not schema.keys() <= _OF_SHAPE:
        return True
    if isinstance(value, dict):
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        return any(_schema_reads_secret(properties.get(key, others), item) for key, item in value.items())
    if isinstance(value, list):
        return any(_schema_reads_secret(schema.get("items"), item) for item in value)
    # A masked number has become a string.
    return str(value).endswith(":number]")
