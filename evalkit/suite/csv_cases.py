"""Reads cases from CSV. A row is a case, and a column's name says how its cells are read."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evalkit.core.case import Case, Expect
from evalkit.errors import UsageError
from evalkit.files.tables import TOTAL, read_tables, refuse_cut_number
from evalkit.files.validation import did_you_mean
from evalkit.matching.syntax import OPERATORS
from evalkit.text.jsontext import MAX_NESTING, TOO_DEEP, BadJson, is_too_deep, parse_json
from evalkit.text.regexes import lazy_regex

Column = tuple[str, ...]

_BETWEEN_NAMES = lazy_regex(r"[,;|，；、\n]")


def read_csv_records(path: Path) -> Iterator[tuple[int, Any]]:
    problems: list[str] = []
    for table in read_tables(path, is_case_column):
        columns = _columns(table.header.cells, table.where(table.header))
        for row in table.rows:
            try:
                table.check_width(row)
                record, causes = _record(columns, row.cells)
            except ValueError as error:
                causes = [str(error)]
            problems += [f"{table.where(row)}: {cause}" for cause in causes]
            if not causes:
                yield row.line, record
    if problems:
        raise UsageError(*problems)


def is_case_column(title: str) -> bool:
    return not Case.model_fields.keys().isdisjoint(parse_column(title)[:1])


def parse_column(title: str) -> Column:
    """`answer` and `expect.answer` are one column. Only the format's own keys ignore letter case."""
    parts = [part.strip() for part in title.split(".")] if title.strip() else []
    if parts and _as_key(parts[0]) in Expect.model_fields:
        parts.insert(0, "expect")
    own = 2 if parts and _as_key(parts[0]) == "expect" else 1
    return tuple(
        _as_key(part) if depth < own or _as_key(part) in OPERATORS else part
        for depth, part in enumerate(parts)
    )


def put_cell(record: dict[str, Any], column: Column, cell: str) -> None:
    """Set the key that the column names. Raises ValueError for a cell that cannot be read."""
    for key in column[:-1]:
        record = record.setdefault(key, {})
    read = _number if column[-1] in ("$number", "$tolerance") else _text_or_json
    record[column[-1]] = _CELL_READERS.get(".".join(column), read)(cell)


def split_names(cell: str) -> Any:
    if _looks_like_json(cell):
        return parse_json(cell)
    return [name.strip() for name in _BETWEEN_NAMES.split(cell) if name.strip()]


def _as_key(name: str) -> str:
    return name.lower().replace(" ", "_")


def _columns(header: list[str], where: str) -> list[Column]:
    columns = [parse_column(title) for title in header]
    if ("id",) not in columns:
        raise UsageError(f"{where}: a header must name the columns, such as id,input,answer; there is no id")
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


def _record(columns: list[Column], cells: list[str]) -> tuple[dict[str, Any], list[str]]:
    record: dict[str, Any] = {}
    causes = []
    for position, (column, cell) in enumerate(zip(columns, cells, strict=True), 1):
        if not cell.strip():
            continue
        if not column:
            causes.append(f"column {position} holds a value but has no name; name it in the first row")
            continue
        try:
            put_cell(record, column, cell)
        except ValueError as error:
            causes.append(f"{'.'.join(column)}: {error}")
    if is_too_deep(record):
        causes.append(TOO_DEEP)
    if ("input",) in columns and record.keys().isdisjoint(("input", "turns")):
        record["input"] = cells[columns.index(("input",))]
        if TOTAL.fullmatch(record.get("id", "")):
            causes.append(f"{record['id']!r} has no input, and looks like a row of totals; delete the row")
    return record, causes


def _looks_like_json(cell: str) -> bool:
    return cell.lstrip().startswith(("{", "["))


def _id(cell: str) -> str:
    refuse_cut_number(cell)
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


def _calls(cell: str) -> Any:
    """No tool has a space in its name, and `wipe drop` as one forbidden name would forbid nothing."""
    return split_names(cell if _looks_like_json(cell) else ",".join(cell.split()))


def _sentences(cell: str) -> Any:
    return parse_json(cell) if _looks_like_json(cell) else [s.strip() for s in cell.splitlines() if s.strip()]


def _flag(cell: str) -> Any:
    return {"true": True, "false": False}.get(cell.strip().lower(), cell)


def _number(cell: str) -> Any:
    # `3.000` is three thousand where the decimal mark is a comma.
    if not re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", cell.strip()) or re.fullmatch(
        r"[1-9]\d*\.000", cell
    ):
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
    **dict.fromkeys(("tags", "expect.rubrics", "expect.retrieved", "expect.unconverted"), split_names),
    **dict.fromkeys(("expect.tools", "expect.forbid"), _calls),
    **dict.fromkeys(("critical", "expect.extra_tools"), _flag),
    **dict.fromkeys(
        ("expect.max_steps", "expect.max_total_tokens", "expect.max_cost", "expect.max_seconds"), _number
    ),
}
