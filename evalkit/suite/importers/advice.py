"""Tells a user who runs another tool's file, or a plain table, to import it first."""

import shlex
from pathlib import Path

from evalkit.errors import UsageError
from evalkit.suite.csv_cases import parse_column
from evalkit.suite.importers import open_source, table
from evalkit.suite.importers.columns import is_known, names_answer


def advise_import(path: Path, problems: list[str]) -> list[str]:
    """The problems of a file that gave no case. They would only mislead if it is in another format."""
    try:
        source, format = open_source(path, {})
    except UsageError:
        return problems
    advice = (
        f"{source.name}: is {format.name}, and not a file of evalkit's cases; "
        f"convert it with: evalkit import {shlex.quote(source.name)}"
    )
    if format is not table.FORMAT or path.suffix.lower() in (".xlsx", ".xlsm"):
        return [advice]
    columns = [column for sheet in source.sheets for column in sheet.columns]
    keys = {parse_column(column)[:1] for column in columns}
    if "expect" in columns or not any(sheet.rows for sheet in source.sheets):
        return problems
    if ("id",) not in keys or keys.isdisjoint([("input",), ("turns",)]):
        return [advice] if source.is_table or any(map(is_known, set(columns) - {"id"})) else problems
    # It has an id and an input, so it may be either.
    is_table = any(map(names_answer, columns))
    is_own = source.is_table and not any("unknown column" in problem for problem in problems)
    return [*problems, advice] if is_table and not is_own else problems
