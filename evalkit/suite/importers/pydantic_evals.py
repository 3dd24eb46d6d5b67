"""A pydantic-evals dataset, in YAML or JSON."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from evalkit.suite.importers.imported import (
    Checks,
    Format,
    ImportedCase,
    Unconvertible,
    contains,
    expected_call,
)
from evalkit.suite.importers.references import reference_checks
from evalkit.suite.importers.source import Source, located
from evalkit.text.jsontext import as_text

# The argument that `{Name: value}` gives.
_FIRST_ARGUMENT = {
    "Equals": "value",
    "EqualsExpected": "evaluation_name",
    "Contains": "value",
    "MaxDuration": "seconds",
    "MaxModelRequests": "max_requests",
    "LLMJudge": "rubric",
    "ToolCorrectness": "expected_tools",
    "TrajectoryMatch": "expected_trajectory",
    "ArgumentCorrectness": "tool_name",
}
# Where the check differs from the evaluator.
_NOTES = {
    "TrajectoryMatch": "TrajectoryMatch gives a score; here anything short of a full score fails",
    "ToolCorrectness": "ToolCorrectness leaves out calls that failed; here they count",
    "ArgumentCorrectness": "ArgumentCorrectness looks at one call of the tool; here any call may match",
}


def recognises(source: Source) -> bool:
    cases = source.document.get("cases")
    return isinstance(cases, list) and any(isinstance(case, dict) and "inputs" in case for case in cases)


def convert(source: Source) -> Iterator[ImportedCase]:
    shared = located(source.document.get("evaluators"), source.name)
    for where, _ in located(source.document.get("report_evaluators"), source.name):
        source.note(where, "a report evaluator judges no single case, and is not imported")
    for where, given in located(source.document["cases"], source.name):
        expected = given.get("expected_output")
        kept = {key: given[key] for key in ("metadata", "expected_output") if given.get(key) is not None}
        case = ImportedCase(where, given.get("name"), {"input": given["inputs"]}, metadata=kept)
        evaluators = [*located(given.get("evaluators"), where), *shared]
        for place, evaluator in evaluators:
            name = evaluator if isinstance(evaluator, str) else next(iter(evaluator), "evaluator")
            with case.converting(place, name, evaluator):
                case.require(_checks(name, _arguments(name, evaluator), expected))
                if name in _NOTES:
                    source.note(place, _NOTES[name])
        if expected is not None and not evaluators:
            source.note(
                where, "there is no evaluator, so `expected_output` is matched or judged as in a table"
            )
            case.require(reference_checks([expected]))
        yield case


def _arguments(name: str, evaluator: Any) -> dict[str, Any]:
    if name not in _FIRST_ARGUMENT:
        raise Unconvertible("it runs in Python, and evalkit has no check that means the same")
    value = {} if isinstance(evaluator, str) else evaluator[name]
    return value if isinstance(value, dict) else {_FIRST_ARGUMENT[name]: value}


def _checks(name: str, given: dict[str, Any], expected: Any) -> Checks:
    first = expected if name == "EqualsExpected" else given[_FIRST_ARGUMENT[name]]
    match name:
        case "Equals" | "EqualsExpected":
            equal = {"$verbatim": first} if isinstance(first, str) else {"$json": {"$literal": first}}
            return {} if first is None and name == "EqualsExpected" else {"answer": equal}
        case "Contains":
            return {"answer": _contains(first, given)}
        case "MaxDuration":
            return {"max_seconds": TypeAdapter(timedelta).validate_python(first).total_seconds()}
        case "MaxModelRequests":
            return {"max_steps": first}
        case "LLMJudge":
            if given.get("assertion") is False:
                raise Unconvertible("it gives a score and no verdict")
            shown = given.get("include_expected_output") and expected is not None
            return {"judge": [first]} | ({"reference": as_text(expected)} if shown else {})
        case "ArgumentCorrectness":
            exact = given.get("match_mode") == "exact"
            args = given["expected_arguments"]
            call = expected_call(first, args, exact=True)
            return {"tools": [call if exact else {"name": first, "args": _each_literal(args)}]}
    if given.get("allow_extra"):
        return {"tools": first, "order": "any"} if first else {}
    in_order = name == "TrajectoryMatch" and given.get("order") != "any_order"
    return {"tools": first, "order": "in_order" if in_order else "any", "extra_tools": False}


def _contains(value: Any, given: dict[str, Any]) -> Any:
    if isinstance(value, dict) and not given.get("as_strings"):
        return {"$json": _each_literal(value)}
    if not (isinstance(value, str) or given.get("as_strings")):
        return {"$json": {"$schema": {"type": "array", "contains": {"const": value}}}}
    return {"$verbatim": contains(str(value), ignore_case=given.get("case_sensitive") is False)}


def _each_literal(values: dict[str, Any]) -> dict[str, Any]:
    """Other keys are free, but each of these must be equal at every depth."""
    return {key: {"$literal": v} if isinstance(v, dict | list) else v for key, v in values.items()}


FORMAT = Format("a pydantic-evals dataset", recognises, convert)
