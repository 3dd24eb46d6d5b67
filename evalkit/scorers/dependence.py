"""For each built-in scorer: what a case asks of it, and when a masked secret could change what it finds."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from evalkit.core.case import Case, Turn
from evalkit.core.check import Check
from evalkit.core.expect import Expect, ExpectedCall
from evalkit.core.secrets import holds_placeholder, numbers_in, unnumber
from evalkit.core.secrets.origins import LIMITS
from evalkit.core.secrets.placeholders import PLACEHOLDER
from evalkit.core.steps import parse_arguments
from evalkit.core.trace import Trace
from evalkit.matching.matchers import matches
from evalkit.matching.syntax import operator_of
from evalkit.scorers.hallucination import CHECKS, score_hallucination
from evalkit.scorers.kept import Scorer
from evalkit.scorers.rules.leaks import tools_named_in
from evalkit.scorers.rules.rule import Rule

# The keys that change what a rule does, without asking for it.
_OPTIONS = {"expected_calls": ("order", "extra_tools")}
# What a schema can ask without looking into a value.
_OF_SHAPE = frozenset(
    ("type", "properties", "required", "items", "additionalProperties", "title", "description", "default")
)


def rule_scorer(rule: Rule, case: Case, trace: Trace, turn: int | None) -> Scorer | None:
    """None for a rule that masking cannot affect."""
    if rule.name in LIMITS:
        return None

    def asked() -> Any:
        keys = (*rule.keys, *_OPTIONS.get(rule.name, ()))
        own = case.expect.model_dump(mode="json", include=set(keys))
        return [own, rule.is_asked(case.expect), _tools_in_text(case.expect, trace)]

    name = f"{rule.name}, turn {turn}" if turn else rule.name
    return Scorer(name, asked, partial(_is_rule_in_doubt, rule.name, case.expect, trace))


def hallucination_scorer(case: Case, trace: Trace) -> Scorer:
    def asked() -> Any:
        """Expected values count as evidence."""
        keys = {"answer", "state", "reference", "tools", "tools_one_of"}
        return [each.model_dump(mode="json", include=keys) for each in case.expects]

    def levels() -> Any:
        return [case.expect.levels.get(name) for name in ("hallucination", *CHECKS)]

    def holds_always() -> bool:
        """No further evidence can change a pass."""
        turns = tuple(Turn(input=turn.input) for turn in case.turns)
        with suppress(Exception):
            checks = score_hallucination(case.model_copy(update={"expect": Expect(), "turns": turns}), trace)
            return all(check.status == "pass" for check in checks)
        return False

    def is_in_doubt(check: Check) -> bool:
        """A secret may have been what bore a claim out, or may itself have been made up."""
        own = [step.message.to_chat() for step in trace.steps]
        given = [message.text for message in trace.messages if message.role != "assistant"]
        level = case.expect.level_of(check.name, check.dimension) or check.status
        is_failure = check.status != "pass" and level == "fail"
        return is_failure or bool(numbers_in(own) - numbers_in(given))

    return Scorer("hallucination", asked, is_in_doubt, levels, holds_always)


def expectations(case: Case) -> Any:
    return [each.model_dump(mode="json", exclude=set(LIMITS), exclude_defaults=True) for each in case.expects]


def criteria(case: Case) -> Any:
    """What the judge is told by the case."""
    return case.expect.model_dump(mode="json", include={"judge", "rubrics", "reference"})


def _tools_in_text(expect: Expect, trace: Trace) -> list[str]:
    """Whether the agent's text is read as a call depends on the tools that the case names, under any key."""
    names = tools_named_in(expect)
    return sorted(name for name in names if any(name in step.message.text for step in trace.steps))


def _is_rule_in_doubt(name: str, expect: Expect, trace: Trace, check: Check) -> bool:
    answer = trace.answer or ""
    if holds_placeholder([call.name for call in trace.calls]):
        return True
    match name:
        case "max_calls" | "before" | "invented_tool" | "cut_off":
            return False
        case "answer":
            as_json = isinstance(expect.answer, dict) and not operator_of(expect.answer)
            return _reads_secret(expect.answer, (as_json and parse_arguments(answer)) or answer)
        case "state":
            return _reads_secret(expect.state, trace.state)
        case "format":
            return _schema_reads_secret(expect.format, parse_arguments(answer) or answer)
        case "forbid":
            return _calls_read_secret(expect.forbid, trace)
        case "expected_calls":
            lists = (expect.tools or (), *(expect.tools_one_of or ()))
            return _calls_read_secret((call for calls in lists for call in calls), trace)
        case "tool_schema":
            tools = trace.tool_definitions or {}
            return any(
                _schema_reads_secret(tools.get(c.name, {}).get("parameters"), c.args) for c in trace.calls
            )
        case "loop" | "leaked_call" | "malformed_arguments":
            # Equal secrets have equal placeholders, and JSON stays JSON. But the first release had only one.
            calls = [call.raw_args for call in trace.calls]
            return check.status != "pass" and holds_placeholder(calls) and unnumber(calls) == calls
    return holds_placeholder([step.message.to_chat() for step in trace.steps])


def _calls_read_secret(wanted: Iterable[ExpectedCall], trace: Trace) -> bool:
    return any(
        each.matcher is not None and _reads_secret(each.matcher, call.args or call.raw_args)
        for each in wanted
        for call in trace.calls
        if call.name == each.name
    )


def _reads_secret(matcher: Any, value: Any) -> bool:
    if not holds_placeholder(value):
        return False
    if not isinstance(matcher, dict):
        return True
    operator = operator_of(matcher)
    if operator is None:
        is_plain = isinstance(value, dict) and not holds_placeholder(list(value))
        return not is_plain or any(_reads_secret(item, value.get(key)) for key, item in matcher.items())
    inner = matcher[operator]
    if operator in ("$not", "$optional", "$exact"):
        return _reads_secret(inner, value)
    if operator in ("$all", "$one_of"):
        return any(_reads_secret(each, value) for each in inner)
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
