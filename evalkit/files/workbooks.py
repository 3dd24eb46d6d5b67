"""Reads the sheets of an xlsx workbook, with each cell as the text that Excel shows."""

import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.errors import UsageError
from evalkit.files.disk import display_path

MAX_UNPACKED_BYTES = 200_000_000
MAX_CELLS = 10_000_000
# Stands for a formula whose result was never saved, in the style of Excel's own errors.
NOT_CALCULATED = "#UNCALCULATED!"


class Row(NamedTuple):
    # Where it begins, from 1.
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


def read_sheets(path: Path) -> list[tuple[str, list[Row] | None]]:
    """The name of each sheet, and its rows that are not blank, all of one width. None if it is hidden."""
    from zipfile import ZipFile

    from openpyxl import load_workbook

    name = display_path(path)
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise UsageError(f"{name}: unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
            sheets = load_workbook(file, read_only=True, data_only=True).worksheets
            return [(s.title, _read_rows(s, name) if s.sheet_state == "visible" else None) for s in sheets]
    except UsageError:
        raise
    except Exception as error:  # noqa: BLE001 - openpyxl raises whatever a damaged part leads to
        raise UsageError(
            f"{name}: cannot be read as a workbook ({error}); save it again as xlsx, with no password"
        ) from None


def _read_rows(sheet: Any, name: str) -> list[Row]:
    # Some programs state the sheet's size wrongly, which would cut it short.
    sheet.reset_dimensions()
    rows: dict[int, dict[int, str]] = {}
    read = width = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        texts = {at: _shown(cell) for at, cell in enumerate(cells, 1) if cell.value is not None}
        if any(map(str.strip, texts.values())):
            rows[line], width = texts, max(width, *texts)
        read += len(cells) + 1
        if max(read, width * len(rows)) > MAX_CELLS:
            raise UsageError(f"{name}[{sheet.title}]: has more than the limit of {MAX_CELLS:,} cells")
    _fill_gaps(sheet, rows)
    return [Row(line, [texts.get(at, "") for at in range(1, width + 1)]) for line, texts in rows.items()]


def _fill_gaps(sheet: Any, rows: dict[int, dict[int, str]]) -> None:
    """Repeat a merged cell in each of its rows, and mark formulas that have no result."""
    from openpyxl.utils.cell import range_boundaries

    lines = list(rows)
    for kind, cells in _find_gaps(sheet):
        column, top, _, bottom = (end or 0 for end in range_boundaries(cells))
        if top in rows and kind == "formula":
            rows[top][column] = NOT_CALCULATED
        elif text := rows.get(top, {}).get(column):
            for line in lines[bisect_right(lines, top) : bisect_right(lines, bottom)]:
                rows[line][column] = text


def _find_gaps(sheet: Any) -> Iterator[tuple[str, str]]:
    """openpyxl tells of neither kind when it streams a sheet's values, so they are read from the XML."""
    from xml.etree.ElementTree import iterparse

    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                yield "merged", element.attrib["ref"]
            elif tag == "row":
                element.clear()
            elif (
                tag == "c"
                and element.find("{*}f") is not None
                and not (element.findtext("{*}v") or element.get("t") == "str")
            ):
                yield "formula", element.attrib["r"]


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "").replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _shown_number(value, cell.number_format or "")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, datetime | time) and not value.second:
        return value.isoformat(timespec="minutes").replace("T", " ")
    return str(value)


def _shown_number(value: float, format: str) -> str:
    """With the format's percent sign, decimal places and leading zeros, but no currency or grouping."""
    if abs(value) >= 1e15:
        # Excel has kept only 15 digits of it.
        return f"{value:.5E}"
    format = re.sub(r'"[^"]*"|\[[^]]*\]|[\\_*].', "", format).partition(";")[0]
    percent = "%" if "%" in format else ""
    number = Decimal(f"{value:.15g}").scaleb(2 if percent else 0)
    digits = re.fullmatch(r"[^0#?]*[#,]*(0+)(?:\.(0+))?[^0#?]*", format)
    if not digits:
        return f"{number:f}{percent}"
    places = len(digits[2] or "")
    number = number.quantize(Decimal(1).scaleb(-places), "ROUND_HALF_UP")
    return f"{number:f}".zfill(len(digits[1])) + percent
