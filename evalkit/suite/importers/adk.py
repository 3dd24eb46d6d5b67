"""Google ADK's `.test.json` and `.evalset.json`, with the criteria of the `test_config.json` beside them."""

from collections.abc import Iterator
from typing import Any

from evalkit.files.disk import display_path
from evalkit.suite.importers.imported import (
    Checks,
    Format,
    ImportedCase,
    as_matcher,
    expected_call,
    join_checks,
)
from evalkit.suite.importers.references import judged_checks, reference_checks
from evalkit.suite.importers.source import Source, located, lookup, read_values

_TOOLS, _OVERLAP, _JUDGED = "tool_trajectory_avg_score", "response_match_score", "final_response_match_v2"


def recognises(source: Source) -> bool:
    return (
        isinstance(lookup(source.document, "eval_cases"), list) or _is_old_test(source) or _is_old_set(source)
    )


def convert(source: Source) -> Iterator[ImportedCase]:
    reader = _Reader(source)
    if _is_old_test(source):
        source.note(
            source.name, "ADK plays this file as one session, so its queries are the turns of one case"
        )
        name = source.path.name.partition(".")[0]
        yield reader.read_case(source.values[0][0], {"eval_id": name}, source.values)
    elif _is_old_set(source):
        for where, case in source.values:
            new = {"eval_id": case["name"], "session_input": case.get("initial_session")}
            yield reader.read_case(where, new, located(case["data"], where))
    else:
        for where, case in located(lookup(source.document, "eval_cases"), source.name):
            yield reader.read_case(where, case, located(lookup(case, "conversation"), where))


def _is_old_test(source: Source) -> bool:
    return any(
        isinstance(turn, dict) and {"query", "expected_tool_use"} <= turn.keys() for _, turn in source.values
    )


def _is_old_set(source: Source) -> bool:
    return any(
        isinstance(case, dict) and "name" in case and "expected_tool_use" in str(case.get("data"))
        for _, case in source.values[:1]
    )


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        config = source.path.with_name("test_config.json")
        self._config = display_path(config)
        criteria = lookup(read_values(config)[0][1], "criteria") if config.is_file() else None
        self._criteria: dict[str, Any] = {
            name: each if isinstance(each, dict) else {"threshold": each}
            for name, each in (criteria or {_TOOLS: 1, _OVERLAP: 0.8}).items()
        }
        if self._criteria.get(_TOOLS, {}).get("threshold", 1) < 1:
            source.note(
                self._config, f"{_TOOLS} lets some turns miss their calls; here every turn must make them"
            )

    def read_case(self, where: str, given: dict[str, Any], turns: list[tuple[str, Any]]) -> ImportedCase:
        case = ImportedCase(where, lookup(given, "eval_id"))
        if session := lookup(given, "session_input"):
            case.metadata["session_input"] = session
            if start := {key: session[key] for key in ("state", "events") if session.get(key)}:
                reason = "the session must start from it; move it to `setup`, for a fixture to apply"
                case.keep_unconverted(where, "session_input", start, reason)
        if scenario := lookup(given, "conversation_scenario"):
            goal = {"goal": lookup(scenario, "conversation_plan")}
            case.keys |= {"input": lookup(scenario, "starting_prompt"), "user": goal}
            case.metadata["conversation_scenario"] = scenario
        else:
            case.set_turns([self._read_turn(case, *turn) for turn in turns])
        if state := lookup(given, "final_session_state"):
            case.require({"state": {"$exact": as_matcher(state)}})
        case.require(_rubric_checks(given))
        for name, criterion in self._criteria.items():
            if name.startswith("rubric_based_"):
                case.require(_rubric_checks(criterion))
            elif name not in (_TOOLS, _OVERLAP, _JUDGED):
                case.keep_unconverted(self._config, name, criterion, "evalkit has no such metric")
        return case

    def _read_turn(self, case: ImportedCase, where: str, turn: dict[str, Any]) -> tuple[str, Checks]:
        content = lookup(turn, "user_content")
        if media := [part for part in _parts(content) if any(part.values()) and part.get("text") is None]:
            case.keep_unconverted(where, "user_content", media, "only its text is in the input")
        checks = _rubric_checks(turn)
        calls = _calls(turn)
        if calls is not None and _TOOLS in self._criteria:
            with case.converting(where, "tool_uses", calls):
                checks = join_checks(checks, self._tool_checks(calls))
        answer = turn.get("reference") or _text(lookup(turn, "final_response"))
        if answer and _JUDGED in self._criteria:
            checks = join_checks(checks, judged_checks([answer]))
        elif answer and _OVERLAP in self._criteria:
            self._source.note(
                where, "ADK counts the words shared with the response; here it is matched or judged"
            )
            checks = join_checks(checks, reference_checks([answer]))
        elif answer:
            case.metadata.setdefault("final_responses", []).append(answer)
        return turn.get("query") or _text(content), checks

    def _tool_checks(self, calls: list[tuple[str, Any]]) -> Checks:
        criterion = self._criteria[_TOOLS]
        match = str(lookup(criterion, "match_type") or "exact").lower()
        by_name = lookup(criterion, "ignore_args")
        tools = [name if by_name else expected_call(name, args, exact=True) for name, args in calls]
        if match in ("exact", "0"):
            return {"tools": tools} | ({"extra_tools": False} if tools else {})
        return (
            {"tools": tools} | ({"order": "any"} if match.startswith(("any", "2")) else {}) if tools else {}
        )


def _calls(turn: dict[str, Any]) -> list[tuple[str, Any]] | None:
    """None where the turn does not say."""
    if "query" in turn:
        old = turn.get("expected_tool_use")
        return None if old is None else [(call["tool_name"], call.get("tool_input")) for call in old]
    data = lookup(turn, "intermediate_data")
    parts = [
        part for event in lookup(data, "invocation_events") or () for part in _parts(event.get("content"))
    ]
    calls = [
        *(lookup(data, "tool_uses") or ()),
        *filter(None, (lookup(part, "function_call") for part in parts)),
    ]
    return [(call["name"], call.get("args")) for call in calls]


def _rubric_checks(holder: Any) -> Checks:
    texts = [
        lookup(lookup(each, "rubric_content"), "text_property") for each in lookup(holder, "rubrics") or ()
    ]
    return {"judge": texts} if texts else {}


def _parts(content: Any) -> list[dict[str, Any]]:
    return lookup(content, "parts") or []


def _text(content: Any) -> str:
    return "\n".join(part["text"] for part in _parts(content) if part.get("text") and not part.get("thought"))


FORMAT = Format("an ADK eval set", recognises, convert)
