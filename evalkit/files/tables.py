"""Reads a table from CSV, TSV or xlsx as people save it: with any separator, and a title above the header."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from evalkit.errors import UsageError
from evalkit.files.disk import MAX_LINE_CHARACTERS, display_path, read_text
from evalkit.files.workbooks import Row, read_sheets
from evalkit.text.regexes import lazy_regex

# Whether a cell is the name of a column that the caller knows.
IsKnown = Callable[[str], bool]

TOTAL = lazy_regex(r"(?i)((grand|sub) ?)?totals?:?|sum|average|[合总小]计[:：]?|汇总|平均")
# Excel writes a number of twelve digits or more so.
_SCIENTIFIC = lazy_regex(r"\d(\.\d+)?E\+(1[1-9]|[2-9]\d)")
# Excel separates with semicolons wherever the decimal mark is a comma, and may say so on the first line.
_SEPARATOR_LINE = lazy_regex(r"(?m)\Asep=.$")
_SEPARATORS = ",;\t|，"
_ROWS_SEARCHED_FOR_HEADER = 30


@dataclass(frozen=True)
class Table:
    # The file, or `file[sheet]`.
    name: str
    titles: list[Row]
    header: Row
    rows: list[Row]
    sheet: str = ""

    def where(self, row: Row) -> str:
        return f"{self.name}:{row.line}"

    def check_width(self, row: Row) -> None:
        """Raises ValueError for a row whose cells may have slipped into other columns."""
        found, wanted = len(row.cells), len(self.header.cells)
        if found != wanted:
            advice = "put quotes around a cell that holds the separator"
            advice = advice if found > wanted else "end the row with its empty cells"
            raise ValueError(f"the row has {found} fields and the header has {wanted}; {advice}")


def read_tables(
    path: Path, is_known: IsKnown, on_hidden: Callable[[str], None] = lambda _: None
) -> Iterator[Table]:
    """The table of a text file, or of each sheet of a workbook that is neither empty nor hidden."""
    name = display_path(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = [(f"{name}[{sheet}]", sheet, rows) for sheet, rows in read_sheets(path)]
    else:
        sheets = [(name, "", _read_rows(read_text(path), name, is_known))]
    for place, sheet, rows in sheets:
        if rows is None:
            on_hidden(place)
        elif rows:
            yield _split_at_header(place, sheet, rows, is_known)


def refuse_cut_number(cell: str) -> None:
    if _SCIENTIFIC.fullmatch(cell.strip()):
        raise ValueError(f"{cell} is a long number that the spreadsheet has cut; format the column as text")


def _split_at_header(name: str, sheet: str, rows: list[Row], is_known: IsKnown) -> Table:
    at = _find_header(rows, is_known)
    header = rows[at]
    # A title, a date of export or names of groups fill few cells. A fuller row may be data.
    if full := next((row for row in rows[:at] if len(row.filled) > max(2, len(header.filled) // 2)), None):
        raise UsageError(
            f"{name}:{full.line}: this row is above the header on line {header.line}, and is too full "
            "for a title; delete it or move it below"
        )
    # Tables that were pasted end to end repeat their header.
    return Table(name, rows[:at], header, [r for r in rows[at + 1 :] if r.cells != header.cells], sheet)


def _find_header(rows: list[Row], is_known: IsKnown) -> int:
    """The first row with the most known names, or else the first with several cells."""
    ranks, widest = [], 0
    for row in rows[:_ROWS_SEARCHED_FOR_HEADER]:
        known, width = _count_known(row, is_known), len(row.filled)
        # Below a row as full as itself, one known name is more likely a value.
        ranks.append((0 if known == 1 and width <= widest else known, width > 1))
        widest = max(widest, width)
    return ranks.index(max(ranks))


def _count_known(row: Row, is_known: IsKnown) -> int:
    return sum(map(is_known, set(row.filled)))


def _read_rows(text: str, name: str, is_known: IsKnown) -> list[Row]:
    text = _SEPARATOR_LINE.sub("", text)
    if text.lstrip().startswith("```"):
        raise UsageError(f"{name}:1: the table is inside a Markdown code fence; delete the lines with ```")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    separator, padded = _find_separator(text, name, is_known)
    try:
        return list(_parse(text, name, separator, padded=padded))
    except UsageError:
        if separator != "\t":
            raise
        # Many programs write tabs and quote nothing, so a cell may begin with a quote of its own.
        rows = (Row(line, cells.split("\t")) for line, cells in enumerate(text.split("\n"), 1))
        return [row for row in rows if row.filled]


def _find_separator(text: str, name: str, is_known: IsKnown) -> tuple[str, bool]:
    """The separator that gives the best header, and whether spaces after it are padding, as there."""
    best, found = (0, False, 0, 0), (",", False)
    for separator in _SEPARATORS:
        rows: list[Row] = []
        with suppress(UsageError):
            rows.extend(islice(_parse(text, name, separator, strict=False), _ROWS_SEARCHED_FOR_HEADER))
        if rows:
            header = rows[_find_header(rows, is_known)]
            rank = (_count_known(header, is_known), len(header.cells) > 1, -header.line, len(header.cells))
            if rank > best:
                best, found = rank, (separator, any(cell.startswith(" ") for cell in header.cells[1:2]))
    return found


def _parse(
    text: str, name: str, separator: str, *, padded: bool = False, strict: bool = True
) -> Iterator[Row]:
    """Each row that is not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=strict)
    line = 1
    try:
        for cells in reader:
            if (row := Row(line, cells)).filled:
                yield row
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{name}:{line}: not valid CSV: {error}; close each quoted cell, and double any quote in it"
        ) from None
