"""A file to import, as values and as rows, with the line of each."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.errors import UsageError
from evalkit.files.disk import display_path, read_text
from evalkit.files.json_records import read_json_records
from evalkit.files.tables import TOTAL, IsKnown, Table, read_tables
from evalkit.suite.yaml_cases import AliasBudget, read_yaml_records
from evalkit.text.plain import fold
from evalkit.text.words import shorten

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")


class Note(NamedTuple):
    """Something that the user should know about the conversion."""

    # `file:line`
    where: str
    text: str


class Items(list[Any]):
    """A list that knows the `file:line` of its items."""

    def __init__(self, file: str, items: list[Any], lines: list[int]) -> None:
        super().__init__(items)
        self.places = [f"{file}:{line}" for line in lines]


def located(items: Any, where: str) -> list[tuple[str, Any]]:
    """Each item with its place, or with `where` if that is unknown. A value that is no list is one item."""
    if isinstance(items, Items):
        return list(zip(items.places, items, strict=True))
    return (
        [] if items is None else [(where, item) for item in (items if isinstance(items, list) else [items])]
    )


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """The same for `Expected Answer`, `expected_answer` and `expectedAnswer`."""
    return re.sub(r"[\W_]", "", fold(name))


def lookup(record: Any, name: str) -> Any:
    """The value of a key, however its name is spelled. None if there is none."""
    return next((value for key, value in (record or {}).items() if name_key(key) == name_key(name)), None)


@dataclass
class Sheet:
    """Rows with named columns, from a table or from JSON objects."""

    where: str
    columns: list[str]
    rows: list[tuple[str, dict[str, Any]]]
    # In a workbook.
    name: str = ""
    # The lines that were passed over.
    notes: list[Note] = field(default_factory=list)
    # They count only if the sheet is imported.
    problems: list[str] = field(default_factory=list)


@dataclass
class Source:
    path: Path
    is_known: IsKnown
    # From `--map`: for each role, its columns.
    mapping: Mapping[str, list[str]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    @property
    def name(self) -> str:
        return display_path(self.path)

    @property
    def is_table(self) -> bool:
        return self.path.suffix.lower() in TABLE_SUFFIXES

    def note(self, where: str, text: str) -> None:
        self.notes.append(Note(where, text))

    @cached_property
    def values(self) -> list[tuple[str, Any]]:
        return [] if self.is_table else read_values(self.path)

    @property
    def document(self) -> dict[str, Any]:
        """The file's one object. Empty if it holds anything else."""
        return self.values[0][1] if len(self.values) == 1 and isinstance(self.values[0][1], dict) else {}

    @cached_property
    def sheets(self) -> list[Sheet]:
        if self.is_table:
            note_hidden = partial(self.note, text="this sheet is passed over, since it is hidden")
            return list(map(_table_sheet, read_tables(self.path, self.is_known, note_hidden)))
        return [_json_sheet(self._unwrapped_rows() or self.values)] if self.values else []

    def has_column(self, *names: str) -> bool:
        return any(name_key(c) in map(name_key, names) for sheet in self.sheets for c in sheet.columns)

    def rows(self, sheet: Sheet | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
        """The rows of one sheet, or of all."""
        for each in [sheet] if sheet else self.sheets:
            if each.problems:
                raise UsageError(*each.problems)
            self.notes += each.notes
            yield from each.rows

    def _unwrapped_rows(self) -> list[tuple[str, Any]]:
        """The rows of `{"data": […]}`, or of a JSON object of columns as pandas writes it."""
        document, where = self.document, self.values[0][0]
        known = [value for key, value in document.items() if self.is_known(key)]
        lists = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        lists = [rows for rows in lists if any(map(self.is_known, rows[0]))]
        if len(lists) == 1 and not any(rows is value for rows in lists for value in known):
            if others := [key for key, value in document.items() if value is not lists[0]]:
                self.note(where, f"not imported, being outside the list of rows: {', '.join(others)}")
            return located(lists[0], where)
        columns = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in document.items()}
        indexes = {tuple(map(str, each)) if isinstance(each, dict) else ("",) for each in columns.values()}
        if len(columns) > 1 and len(indexes) == 1 and all(map(str.isdecimal, indexes.pop())):
            rows = zip(*(column.values() for column in columns.values()), strict=True)
            return [(where, dict(zip(columns, row, strict=True))) for row in rows]
        return []


def read_values(path: Path) -> list[tuple[str, Any]]:
    """The records of a JSON or YAML file, with the lists in them as `Items`."""
    name = display_path(path)
    if path.suffix.lower() in YAML_SUFFIXES:
        records = list(read_yaml_records(path, AliasBudget(), partial(Items, name)))
    else:
        records = list(read_json_records(path))
        if len(records) == 1 and (text := read_text(path)).lstrip().startswith("{"):
            records = [(records[0][0], _parse_with_lines(text, name))]
    return [(f"{name}:{line}", value) for line, value in records]


def _parse_with_lines(text: str, name: str) -> Any:
    """Parse valid JSON with Python's slower scanner, which shows where each item of a list begins."""
    decoder: Any = json.JSONDecoder()
    parse_array, line, counted = decoder.parse_array, 1, 0

    def parse_items(state: tuple[str, int], scan: Callable[[str, int], Any]) -> tuple[Items, int]:
        lines = []

        def scan_item(text: str, at: int) -> Any:
            nonlocal line, counted
            line, counted = line + text.count("\n", counted, at), at
            lines.append(line)
            return scan(text, at)

        items, end = parse_array(state, scan_item)
        return Items(name, items, lines), end

    decoder.parse_array = parse_items
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)


def _json_sheet(values: list[tuple[str, Any]]) -> Sheet:
    sheet = Sheet(values[0][0], [], [])
    # The first spelling of each name stands for the others.
    spellings: dict[str, str] = {}
    columns: dict[str, str] = {}
    for where, value in values:
        if not isinstance(value, dict):
            sheet.problems.append(f'{where}: a row must be an object, such as {{"question": …, "answer": …}}')
            continue
        columns |= {key: spellings.setdefault(name_key(key), key) for key in value if key not in columns}
        row = {columns[key]: cell for key, cell in value.items()}
        if len(row) < len(value):
            sheet.problems.append(f"{where}: two keys differ only in case or punctuation; rename one")
        sheet.rows.append((where, row))
    sheet.columns = list(spellings.values())
    return sheet


def _table_sheet(table: Table) -> Sheet:
    titles = [" ".join(title.split()) for title in table.header.cells]
    last = max(at for at, title in enumerate(titles) if title)
    names: dict[str, None] = {}
    for number, title in enumerate(titles[: last + 1], 1):
        names[f"{title} ({number})" if title in names else title or f"column {number}"] = None
    sheet = Sheet(table.where(table.header), list(names), [], table.sheet)
    for row in table.titles:
        sheet.notes.append(
            Note(table.where(row), f"passed over as a title: {shorten(' '.join(row.filled), 60)}")
        )
    for row in table.rows:
        where = table.where(row)
        if row is table.rows[-1] and _is_total(row.filled):
            sheet.notes.append(
                Note(where, f"passed over as a row of totals: {shorten(' '.join(row.filled), 60)}")
            )
            continue
        try:
            table.check_width(row)
        except ValueError as error:
            sheet.problems.append(f"{where}: {error}")
            continue
        if any(map(str.strip, row.cells[last + 1 :])):
            sheet.problems.append(f"{where}: a value stands to the right of the last named column; name it")
        sheet.rows.append((where, dict(zip(names, row.cells, strict=False))))
    return sheet


def _is_total(cells: list[str]) -> bool:
    """A word such as "Total", and otherwise only numbers."""
    words = [cell.strip() for cell in cells if any(map(str.isalpha, cell))]
    return len(words) == 1 and bool(TOTAL.fullmatch(words[0]))
