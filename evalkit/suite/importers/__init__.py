"""Converts tables and other tools' suites to cases."""

from collections.abc import Mapping
from pathlib import Path

from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.suite.importers import adk, deepeval, openai_evals, promptfoo, pydantic_evals, table
from evalkit.suite.importers.columns import is_known
from evalkit.suite.importers.imported import Format, ImportedCase
from evalkit.suite.importers.source import JSON_SUFFIXES, TABLE_SUFFIXES, YAML_SUFFIXES, Source, name_key
from evalkit.traces.shapes import ShapeError, catch_shape_errors

# The first that recognises a file reads it.
FORMATS = (
    promptfoo.FORMAT,
    adk.FORMAT,
    pydantic_evals.FORMAT,
    openai_evals.FORMAT,
    deepeval.FORMAT,
    table.FORMAT,
)
SUFFIXES = (*TABLE_SUFFIXES, *JSON_SUFFIXES, *YAML_SUFFIXES)


def open_source(path: Path, mapping: Mapping[str, list[str]]) -> tuple[Source, Format]:
    name = display_path(path)
    if not path.is_file():
        raise UsageError(f"{name}: {'is a folder; name its files' if path.is_dir() else 'does not exist'}")
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{name}: cannot be imported; save it as one of {', '.join(SUFFIXES)}")
    mapped = {name_key(column) for columns in mapping.values() for column in columns}

    def is_column(title: str) -> bool:
        return is_known(title) or title.strip().startswith("__") or name_key(title) in mapped

    source = Source(path, is_column, mapping)
    for format in FORMATS:
        if format.recognises(source):
            return source, format
    raise UsageError(f"{name}: is empty")


def convert_source(source: Source, format: Format) -> list[ImportedCase]:
    cases: list[ImportedCase] = []
    try:
        with catch_shape_errors():
            cases.extend(format.convert(source))
    except ShapeError as error:
        place = f"{source.name}: after the case at {cases[-1].where}" if cases else source.name
        raise UsageError(f"{place}: cannot be read as {format.name}: {error}") from None
    if not cases:
        notes = (f"{where}: {text}" for where, text in source.notes)
        raise UsageError(f"{source.name}: holds no case", *notes)
    return cases
