"""Converts promptfoo's assertions to checks that give the same verdict, or says why there are none."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

from evalkit.suite.importers.imported import (
    Checks,
    ImportedCase,
    Unconvertible,
    all_of,
    contains,
    expected_call,
    join_checks,
    one_of,
    starts_with,
)
from evalkit.suite.importers.promptfoo.files import FILE, read_file, split_values
from evalkit.suite.importers.promptfoo.patterns import to_python_pattern
from evalkit.suite.importers.promptfoo.prompts import as_javascript_text, render
from evalkit.suite.importers.references import judged_checks
from evalkit.suite.importers.source import Source, located
from evalkit.text.jsontext import to_json

# Under a threshold, each way to reach it is written out.
MAX_WEIGHED = 8

_CODE = ("javascript", "python", "ruby", "webhook")
_CRITERIA = ("llm-rubric", "model-graded-closedqa", "g-eval", "trajectory:goal-success")
_FACTUALITY = ("factuality", "model-graded-factuality")
_DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def add_assertions(
    case: ImportedCase, test: dict[str, Any], variables: dict[str, Any], source: Source, *, is_rewritten: bool
) -> None:
    """`is_rewritten`: code changes the output, or the score, before the verdict."""
    converter = _Converter(variables, source)
    assertions = test["assert"]
    if assertions and test.get("threshold") is not None:
        group = {
            "type": "assert-set",
            "threshold": test["threshold"],
            "assert": [each for _, each in assertions],
        }
        assertions = [(case.where, group)]
    for where, assertion in _flatten(assertions):
        name = str(assertion.get("type", "assert"))
        if assertion.get("weight") == 0:
            source.note(where, f"{name} has weight 0 and never fails, so it is only kept in `metadata`")
            case.metadata.setdefault("unweighted", []).append(assertion)
            continue
        with case.converting(where, name, assertion):
            if is_rewritten:
                raise Unconvertible("its verdict depends on the test's code")
            case.require(converter.convert(where, assertion))


def _flatten(assertions: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """A set with no threshold is only its members."""
    for where, each in assertions:
        if each.get("type") == "assert-set" and each.get("threshold") is None and each.get("weight") != 0:
            yield from _flatten(located(each.get("assert"), where))
        else:
            yield where, each


@dataclass
class _Converter:
    variables: dict[str, Any]
    source: Source

    def convert(self, where: str, assertion: dict[str, Any]) -> Checks:
        kind = assertion["type"].removeprefix("not-")
        negated = kind != assertion["type"]
        if kind in _CODE or assertion.get("transform"):
            raise Unconvertible("it is code" if kind in _CODE else "its `transform` is code")
        if assertion.get("normalizeUnicode"):
            raise Unconvertible("evalkit has no `normalizeUnicode`")
        if kind == "assert-set":
            return self._weigh(
                where,
                [each for each in assertion["assert"] if each.get("weight") != 0],
                assertion["threshold"],
            )
        if kind in ("cost", "latency") and not negated:
            limit = assertion["threshold"]
            return {"max_cost": limit} if kind == "cost" else {"max_seconds": limit / 1000}
        if kind in _MATCHERS:
            matcher = _MATCHERS[kind](self._value(assertion))
            return {"answer": {"$verbatim": {"$not": matcher} if negated else matcher}}
        if kind in _CALLS:
            return _CALLS[kind](self._value(assertion), negated)
        if kind in _CRITERIA or (kind in _FACTUALITY and not negated):
            if "threshold" in assertion or "rubricPrompt" in assertion or kind == "g-eval":
                self.source.note(
                    where, f"{kind} is judged yes or no, with no threshold and no prompt of its own"
                )
            return _judged(kind, self._value(assertion), negated)
        raise Unconvertible("evalkit has no check that means the same")

    def _value(self, assertion: dict[str, Any]) -> Any:
        """promptfoo reads files and fills in variables in a text and in a list, but not in an object."""
        value = assertion.get("value")
        return list(map(self._fill, value)) if isinstance(value, list) else self._fill(value)

    def _fill(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        is_file = value.startswith((FILE, "package:"))
        return read_file(value, self.source.path.parent) if is_file else render(value, self.variables)

    def _weigh(self, where: str, assertions: list[Any], threshold: float) -> Checks:
        """The assertions that pass must have at least that share of the weight."""
        if any(each["type"] in ("assert-set", *_CRITERIA, *_FACTUALITY) for each in assertions):
            raise Unconvertible("its threshold weighs scores, and evalkit's checks pass or fail")
        parts = [self.convert(where, each) for each in assertions]
        weights = [each.get("weight", 1) for each in assertions]
        if not 0 < threshold <= 1:
            raise Unconvertible(f"a threshold of {threshold} gives the same verdict on every output")

        def is_enough(passing: set[int]) -> bool:
            return bool(sum(weights[at] for at in passing) / sum(weights) >= threshold)

        everything = set(range(len(parts)))
        if not any(is_enough(everything - {at}) for at in everything):
            return reduce(join_checks, parts, {})
        if len(parts) > MAX_WEIGHED or any(part.keys() != {"answer"} for part in parts):
            raise Unconvertible(
                f"a threshold converts only over {MAX_WEIGHED} or fewer assertions on the output"
            )
        sets = (set(each) for size in everything for each in combinations(everything, size + 1))
        least = [each for each in sets if is_enough(each) and not any(is_enough(each - {at}) for at in each)]
        ways = [all_of([parts[at]["answer"]["$verbatim"] for at in sorted(each)]) for each in least]
        return {"answer": {"$verbatim": one_of(ways)}}


def _judged(kind: str, value: Any, negated: bool) -> Checks:
    if kind in _FACTUALITY:
        return judged_checks([value]) | {
            "judge": ["States nothing that disagrees with the good answer shown for comparison"]
        }
    value = value["goal"] if kind == "trajectory:goal-success" and isinstance(value, dict) else value
    criterion = "; ".join(value) if isinstance(value, list) else _text(value)
    return {"judge": [f"It is not the case that: {criterion}" if negated else criterion]}


def _contains_each(value: Any, *, ignore_case: bool) -> list[Any]:
    values = split_values(value) if isinstance(value, str) else value
    return [contains(as_javascript_text(each), ignore_case=ignore_case) for each in values]


def _text(value: Any) -> str:
    if value in (None, "") or isinstance(value, dict | list):
        raise Unconvertible("its value must be a text or a number")
    return as_javascript_text(value)


def _equals(value: Any) -> Any:
    return {"$json": {"$literal": value}} if isinstance(value, dict | list) else _text(value)


def _schema(value: Any) -> Any:
    if not value:
        return {"$any": True}
    if isinstance(value, str):
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        try:
            value = YAML(typ="safe", pure=True).load(value)
        except YAMLError:
            raise Unconvertible("its schema is neither JSON nor YAML") from None
    if keyword := re.search(r'"(format|nullable)": ("|true)', to_json(value)):
        raise Unconvertible(f"promptfoo enforces `{keyword[1]}` in a schema, and evalkit does not")
    return {"$schema": {"$schema": _DRAFT_7} | value}


def _word_count(value: Any) -> Any:
    least, most = (value.get("min", 0), value.get("max")) if isinstance(value, dict) else (int(value),) * 2
    count = f"{least:d}," + ("" if most is None else f"{most:d}")
    return {"$regex": rf"^\s*+(?:\S++\s*+){{{count}}}\Z"}


# From an assertion's value to a matcher, for use inside `$verbatim`.
_MATCHERS: dict[str, Callable[[Any], Any]] = {
    "equals": _equals,
    "contains": lambda value: contains(_text(value)),
    "icontains": lambda value: contains(_text(value), ignore_case=True),
    "contains-all": lambda value: all_of(_contains_each(value, ignore_case=False)),
    "icontains-all": lambda value: all_of(_contains_each(value, ignore_case=True)),
    "contains-any": lambda value: one_of(_contains_each(value, ignore_case=False)),
    "icontains-any": lambda value: one_of(_contains_each(value, ignore_case=True)),
    "starts-with": lambda value: starts_with(_text(value)),
    "regex": lambda value: {"$regex": to_python_pattern(value)},
    "is-json": lambda value: {"$json": _schema(value)},
    "contains-json": lambda value: {"$has_json": _schema(value)},
    "word-count": _word_count,
}


def _tool_name(step: Any) -> str:
    if ("*" if isinstance(step, str) else "pattern") in step:
        raise Unconvertible("evalkit names tools in full, and not by a pattern")
    return step if isinstance(step, str) else str(step["name"])


def _tool_used(value: Any, negated: bool) -> Checks:
    if not isinstance(value, dict):
        names = list(dict.fromkeys(_tool_name(name) for _, name in located(value, "")))
        return {"forbid": names} if negated else {"tools": names, "order": "any"}
    name, least, most = _tool_name(value), value.get("min", 1), value.get("max")
    if (negated and (least, most) != (1, None)) or least > min(100, 100 if most is None else most):
        raise Unconvertible("evalkit has no check for such a range of calls")
    if negated:
        return {"forbid": [name]}
    called = {"tools": [name] * least, "order": "any"} if least else {}
    return called | ({} if most is None else {"max_calls": {name: most}})


def _tool_sequence(value: Any, negated: bool) -> Checks:
    steps, mode = (value["steps"], value.get("mode")) if isinstance(value, dict) else (value, None)
    if negated or not steps:
        raise Unconvertible("evalkit cannot rule out a sequence of calls")
    return {"tools": list(map(_tool_name, steps))} | ({"extra_tools": False} if mode == "exact" else {})


def _tool_args_match(value: Any, negated: bool) -> Checks:
    if value.get("defaults") or value.get("ignore"):
        raise Unconvertible("evalkit has no `defaults` or `ignore` for arguments")
    args = value["args"] if "args" in value else value["arguments"]
    call = expected_call(_tool_name(value), args, exact=value.get("mode") == "exact")
    return {"forbid" if negated else "tools": [call]}


_CALLS: dict[str, Callable[[Any, bool], Checks]] = {
    "trajectory:tool-used": _tool_used,
    "trajectory:tool-sequence": _tool_sequence,
    "trajectory:tool-args-match": _tool_args_match,
}
