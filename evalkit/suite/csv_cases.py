"""Reads cases from CSV. A row is a case, and a column's name says how its cells are read."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evalkit.core.case import Case, Expect
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import MAX_LINE_CHARACTERS, display_path, read_text
from evalkit.files.validation import did_you_mean
from evalkit.text.jsontext import MAX_NESTING, TOO_DEEP, BadJson, is_too_deep, parse_json
from evalkit.text.regexes import lazy_regex

Column = tuple[str, ...]

# Excel separates with semicolons wherever the decimal mark is a comma, and may say so on the first line.
_SEPARATOR_LINE = lazy_regex(r"\Asep=.$", re.MULTILINE)
_SEPARATOR = lazy_regex(r"([,;\t])( ?)")
_BETWEEN_NAMES = lazy_regex(r"[,;|，；、\n]")
_TOTAL = lazy_regex(r"((grand|sub) ?)?totals?:?|sum|average|[合总小]计|汇总|平均", re.IGNORECASE)
_SCIENTIFIC = lazy_regex(r"\d(\.\d+)?E\+\d\d")


def read_csv_records(path: Path) -> Iterator[tuple[int, Any]]:
    name = display_path(path)
    problems: list[str] = []
    with collect_problems(problems):
        rows = _rows(read_text(path), name)
        line, header = next(rows, (1, []))
        columns = _columns(header, f"{name}:{line}")
        for line, cells in rows:
            record, causes = _record(columns, cells)
            problems += [f"{name}:{line}: {cause}" for cause in causes]
            if not causes:
                yield line, record
    if problems:
        raise UsageError(*problems)


def _rows(text: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line that it begins on."""
    text = _SEPARATOR_LINE.sub("", text)
    separator = _SEPARATOR.search(text.lstrip(" \n").partition("\n")[0])
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    # Spaces after separators are padding if the header has them too, and otherwise part of the text.
    delimiter, padding = separator.groups() if separator else (",", "")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=bool(padding), strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{name}:{line}: not valid CSV: {error}; close each quoted cell, and double any quote in it"
        ) from None


def _columns(header: list[str], where: str) -> list[Column]:
    columns = [_column(title) for title in header]
    if header and ("id",) not in columns:
        raise UsageError(
            f"{where}: the first row must name the columns, such as id,input,answer; it has no id"
        )
    if any(len(column) > MAX_NESTING for column in columns):
        raise UsageError(f"{where}: a column's name is {TOO_DEEP}")
    problems = []
    # The columns so far, and those with every key that holds them.
    given: set[Column] = set()
    filled: set[Column] = set()
    for title, column in zip(header, columns, strict=True):
        keys = {column[:end] for end in range(1, len(column) + 1)}
        if column and column[0] not in Case.model_fields:
            advice = did_you_mean(title.strip(), [*Case.model_fields, *Expect.model_fields])
            keep = f"; to keep it as a note, name it metadata.{title.strip()}"
            problems.append(f"{where}: unknown column {title!r}{advice or keep}")
        elif column in filled or not keys.isdisjoint(given):
            problems.append(f"{where}: column {title!r} gives a key that an earlier column gives; keep one")
        given.add(column)
        filled |= keys
    if problems:
        raise UsageError(*problems)
    return columns


def _column(title: str) -> Column:
    """`answer` and `expect.answer` are one column. Only the format's own keys ignore letter case."""
    if not title.strip():
        return ()
    first, *rest = title.strip().split(".")
    first = first.lower().replace(" ", "_")
    return ("expect", first, *rest) if first in Expect.model_fields else (first, *rest)


def _record(columns: list[Column], cells: list[str]) -> tuple[dict[str, Any], list[str]]:
    record: dict[str, Any] = {}
    if len(cells) != len(columns):
        advice = "put quotes around a cell that holds the separator"
        advice = advice if len(cells) > len(columns) else "end the row with its empty cells"
        return record, [f"the row has {len(cells)} fields and the header has {len(columns)}; {advice}"]
    causes = []
    for position, (column, cell) in enumerate(zip(columns, cells, strict=True), 1):
        if not cell.strip():
            continue
        if not column:
            causes.append(f"column {position} holds a value but has no name; name it in the first row")
            continue
        holder = record
        for key in column[:-1]:
            holder = holder.setdefault(key, {})
        try:
            holder[column[-1]] = _CELL_READERS.get(".".join(column), _text_or_json)(cell)
        except ValueError as error:
            causes.append(f"{'.'.join(column)}: {error}")
    if is_too_deep(record):
        causes.append(TOO_DEEP)
    if ("input",) in columns and record.keys().isdisjoint(("input", "turns")):
        record["input"] = cells[columns.index(("input",))]
        if _TOTAL.fullmatch(record.get("id", "")):
            causes.append(f"{record['id']!r} has no input, and looks like a row of totals; delete the row")
    return record, causes


def _looks_like_json(cell: str) -> bool:
    return cell.lstrip().startswith(("{", "["))


def _id(cell: str) -> str:
    if _SCIENTIFIC.fullmatch(cell.strip()):
        raise ValueError(f"{cell} is a long number that the spreadsheet has cut; format the column as text")
    return cell.strip()


def _text_or_json(cell: str) -> Any:
    return parse_json(cell) if _looks_like_json(cell) else cell


def _input(cell: str) -> Any:
    """An input such as `[urgent] where is it?` is text. Only one that starts like an object must be JSON."""
    try:
        return _text_or_json(cell)
    except BadJson:
        if re.match(r'\s*(\[\s*)?\{\s*"', cell):
            raise
        return cell


def _names(cell: str) -> Any:
    if _looks_like_json(cell):
        return parse_json(cell)
    return [name.strip() for name in _BETWEEN_NAMES.split(cell) if name.strip()]


def _calls(cell: str) -> Any:
    """No tool has a space in its name, and `wipe drop` as one forbidden name would forbid nothing."""
    return _names(cell if _looks_like_json(cell) else ",".join(cell.split()))


def _sentences(cell: str) -> Any:
    return parse_json(cell) if _looks_like_json(cell) else [s.strip() for s in cell.splitlines() if s.strip()]


def _flag(cell: str) -> Any:
    return {"true": True, "false": False}.get(cell.strip().lower(), cell)


def _number(cell: str) -> Any:
    # `3.000` is three thousand where the decimal mark is a comma.
    if not re.fullmatch(r"\d+(\.\d+)?([eE][-+]?\d+)?", cell.strip()) or re.fullmatch(r"[1-9]\d*\.000", cell):
        raise ValueError(
            f"{cell!r} is not a plain number; write it like 3000 or 0.05, with no unit or grouping"
        )
    return float(cell)


_CELL_READERS: dict[str, Callable[[str], Any]] = {
    "id": _id,
    "input": _input,
    "expect.reference": str,
    "expect.order": str.strip,
    "expect.judge": _sentences,
    **dict.fromkeys(("tags", "expect.rubrics"), _names),
    **dict.fromkeys(("expect.tools", "expect.forbid"), _calls),
    **dict.fromkeys(("critical", "expect.extra_tools"), _flag),
    **dict.fromkeys(
        ("expect.max_steps", "expect.max_total_tokens", "expect.max_cost", "expect.max_seconds"), _number
    ),
}
