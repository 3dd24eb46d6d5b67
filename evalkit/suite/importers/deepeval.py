"""DeepEval's goldens, single-turn and conversational, in JSON, JSON Lines or CSV."""

import re
from collections.abc import Iterator
from typing import Any

from evalkit.suite.importers.cells import parse_cell, tool_checks
from evalkit.suite.importers.columns import Roles, check_mapping, find_roles
from evalkit.suite.importers.imported import Format, ImportedCase
from evalkit.suite.importers.source import Source, lookup, name_key
from evalkit.suite.importers.table import convert_sheet

_OWN_COLUMNS = ("actual_output", "retrieval_context", "tools_called", "additional_metadata", "source_file")


def recognises(source: Source) -> bool:
    return _is_conversational(source) or (
        source.has_column("input") and source.has_column(*_OWN_COLUMNS, "expectations")
    )


def convert(source: Source) -> Iterator[ImportedCase]:
    source.note(source.name, "goldens name no metrics, so only their expected output and tools are checked")
    if _is_conversational(source):
        yield from (_conversation(source, where, row) for where, row in source.rows())
        return
    check_mapping(source.mapping, source.sheets)
    for sheet in source.sheets:
        if "expectations" in sheet.columns:
            for _, row in sheet.rows:
                row["expectations"] = _criteria(row) or None
        usual: Roles = {"id": ["name"], "judge": ["expectations"]} | (
            {} if source.has_column("expected_output") else {"answer": []}
        )
        for case in convert_sheet(source, sheet, find_roles(sheet, usual | dict(source.mapping))):
            if any(isinstance(call, dict) for call in case.expect.get("tools", ())):
                source.note(
                    case.where,
                    "every expected call and its arguments are required, which DeepEval's default is not",
                )
            yield case


def _is_conversational(source: Source) -> bool:
    return (
        source.has_column("scenario")
        and source.has_column("turns", "expected_outcome", "user_description")
        and not source.has_column("input", "question")
        and "input" not in source.mapping
    )


def _conversation(source: Source, where: str, row: dict[str, Any]) -> ImportedCase:
    kept = {
        key: cell for key, cell in row.items() if cell and name_key(key) not in ("name", "expectedoutcome")
    }
    case = ImportedCase(where, lookup(row, "name") or None, metadata=kept)
    if said := _user_messages(parse_cell(lookup(row, "turns"))):
        case.set_turns([(text, {}) for text in said])
        source.note(where, "the user's turns are played as written, and no simulated user carries on")
    else:
        persona = lookup(row, "user_description") or lookup(
            parse_cell(lookup(row, "persona")), "characteristics"
        )
        goal = "\n".join(filter(None, [lookup(row, "scenario"), persona]))
        case.keys |= {"input": "Hello", "user": {"goal": goal}}
        source.note(where, 'there are no turns, so a simulated user plays the scenario after "Hello"')
    if outcome := lookup(row, "expected_outcome"):
        case.require({"judge": [f"The conversation reaches this outcome: {outcome}"]})
    if tools := lookup(row, "expected_tools"):
        with case.converting(where, "expected_tools", tools):
            case.require(tool_checks(tools))
    if labels := lookup(row, "expected_labels"):
        case.keep_unconverted(where, "expected_labels", labels, "it needs DeepEval's classifier")
    case.require({"judge": criteria} if (criteria := _criteria(row)) else {})
    return case


def _criteria(row: dict[str, Any]) -> list[str]:
    stated = parse_cell(lookup(row, "expectations"))
    return [
        *(lookup(stated, "must") or ()),
        *(f"Does not do this: {each}" for each in lookup(stated, "must_not") or ()),
    ]


def _user_messages(turns: Any) -> list[str]:
    if not isinstance(turns, str):
        return [turn["content"] for turn in turns or () if turn["role"] == "user"]
    # Older files have `user: … [retrieval_context: …]|assistant: …`.
    said = [turn for turn in re.split(r"\|(?=(?:user|assistant): )", turns) if turn.startswith("user: ")]
    return [turn.removeprefix("user: ").partition(" [retrieval_context: ")[0] for turn in said]


FORMAT = Format("DeepEval goldens", recognises, convert)
