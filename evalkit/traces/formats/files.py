"""Finds the logs under a folder, and reads the records of each kind of file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.files.json_records import read_json_records
from evalkit.files.tables import read_tables
from evalkit.traces.formats.inspect_ai import read_archive
from evalkit.traces.formats.rows import is_column

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".eval", ".traj")
# Read only when named, since a folder of logs often holds tables of other things.
_TABLES = (".csv", ".tsv", ".xlsx")
_PACKED = (".gz", ".zip", ".zst", ".parquet")
# What these programs keep beside their logs.
_NO_LOG = re.compile(
    r"agent-.*\.meta\.json|sessions-index\.json|base_state\.json|(listing|eval-set|preds)\.json"
)
# What Claude Code keeps in a session's folder, besides the logs of its sub-agents.
_OF_A_SESSION = re.compile(
    r".*/[\da-f-]{36}/(tool-results/.*|workflows/.*|subagents/workflows/[^/]+/journal\.jsonl)"
)
# OpenHands' SDK keeps each event of a conversation in a file of its own.
_ONE_EVENT = re.compile(r"event-\d{5,}-[\w-]+\.json")
# A sub-agent's log, or the rest of one. It is read with the file that refers to it, if there is one.
_PART_OF_ANOTHER = re.compile(r"agent-\w+\.jsonl|.*\.(cont|summarization)-.*\.json")


def find_logs(path: Path) -> list[Path]:
    """The file, or the logs under a folder in the order to read them. A folder of events is one log."""
    if not path.is_dir():
        return [path]
    files = (
        file.parent if _ONE_EVENT.fullmatch(file.name) else file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES and file.is_file() and not _is_no_log(file)
    )
    visible = {
        file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)
    }
    if not visible:
        raise UsageError(f"{display_path(path)}: holds no file of traces ({', '.join(_SUFFIXES)})")
    return sorted(visible, key=lambda file: (bool(_PART_OF_ANOTHER.fullmatch(file.name)), file))


def _is_no_log(file: Path) -> bool:
    return bool(_NO_LOG.fullmatch(file.name) or _OF_A_SESSION.fullmatch(file.absolute().as_posix()))


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record after its place, such as `log.jsonl:3`. Problems are raised after the good records."""
    name, suffix = display_path(path), path.suffix.lower()
    if path.is_dir():
        events = sorted(file for file in path.iterdir() if _ONE_EVENT.fullmatch(file.name))
        yield from (record for file in events for record in read_records(file))
    elif suffix == ".eval":
        yield from ((f"{name}:{sample}", record) for sample, record in read_archive(path))
    elif suffix in _TABLES:
        yield from _table_records(path)
    elif suffix in _PACKED:
        raise UsageError(f"{name}: evalkit does not read {suffix} files; unpack it, or export JSON Lines")
    else:
        yield from ((f"{name}:{line}", record) for line, record in read_json_records(path, nan_as_null=True))


def _table_records(path: Path) -> Iterator[tuple[str, Any]]:
    problems = []
    for table in read_tables(path, is_column):
        names = [name.strip() for name in table.header.cells]
        if twice := next((name for name in names if name and names.count(name) > 1), None):
            raise UsageError(f"{table.where(table.header)}: two columns are named {twice!r}; rename one")
        for row in table.rows:
            try:
                table.check_width(row)
            except ValueError as error:
                problems.append(f"{table.where(row)}: {error}")
            else:
                yield (
                    table.where(row),
                    {name: cell for name, cell in zip(names, row.cells, strict=True) if name},
                )
    if problems:
        raise UsageError(*problems)
