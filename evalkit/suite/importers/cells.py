"""Reads what a table's cell holds: a text, a list, an object or expected calls."""

import ast
import re
import unicodedata
from contextlib import suppress
from typing import Any

from evalkit.suite.csv_cases import split_names
from evalkit.suite.importers.imported import expected_call
from evalkit.suite.importers.source import lookup
from evalkit.text.jsontext import BadJson, parse_json, to_json


def tidy(cell: Any) -> Any:
    """Drop what typing and pasting leave unseen. Several lines may be code, so their spaces stay."""
    if not isinstance(cell, str):
        return cell
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    return text if "\n" in text.strip() else text.strip()


def parse_cell(cell: Any) -> Any:
    """A list or an object, in JSON or as pandas writes one to CSV. Any other cell as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(BadJson):
            return parse_json(cell)
        # NumPy leaves out the commas, and Python would then join the texts.
        if not re.search(r"""['"]\s+['"]""", cell):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse_json(to_json(ast.literal_eval(cell)))
    return cell


def tool_checks(cell: Any) -> dict[str, Any]:
    """From names, or from calls as DeepEval, ADK or OpenAI spell them. They may be made in any order."""
    if isinstance(cell, str) and cell.startswith("{"):
        # DeepEval joins objects with semicolons.
        cell = "[" + re.sub(r"\}\s*;\s*\{", "},{", cell) + "]"
    if isinstance(cell, str) and cell.lower() in ("none", "无"):
        cell = []
    calls = [_call(call) for call in items_of(cell)]
    return {"tools": calls} | ({"order": "any"} if len(calls) > 1 else {})


def _call(call: Any) -> Any:
    if isinstance(call, str):
        if not re.fullmatch(r"[\w.:/-]+", call):
            raise ValueError(f"{call!r} is not the name of a tool")
        return call
    call = call.get("function", call)
    if "description" in call and "parameters" in call:
        raise ValueError("these are definitions of tools, and not expected calls")
    args = (
        lookup(call, key) for key in ("args", "arguments", "input_parameters", "tool_input", "parameters")
    )
    return expected_call(
        lookup(call, "name") or call["tool_name"], parse_cell(next(filter(None, args), None))
    )


def items_of(cell: Any) -> list[Any]:
    """The items of a list, or of a text that has commas or the like between them."""
    cell = parse_cell(cell)
    return as_list(split_names(cell) if isinstance(cell, str) and cell[0] not in "[{" else cell)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
