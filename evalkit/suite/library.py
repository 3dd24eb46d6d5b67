"""The failure library: drafts a case from a trace, and edits its file without touching other lines."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit.core.case import Case, FailureRecord
from evalkit.core.errors import UsageError
from evalkit.core.files import save, shown
from evalkit.core.jsontext import to_json
from evalkit.core.settings import Settings
from evalkit.core.strictjson import BadJson, parse_json
from evalkit.core.validation import problems_of
from evalkit.suite.load import READERS, case_files, read_records
from evalkit.suite.yaml_cases import AliasBudget

LIBRARY_NAME = "failures.jsonl"

_BOM = "\ufeff"


@dataclass(frozen=True)
class Entry:
    """A case that has a `failure` record, and where it is in its file."""

    file: Path
    line: int
    record: dict[str, Any]
    case: Case
    failure: FailureRecord

    @property
    def where(self) -> str:
        return f"{shown(self.file)}:{self.line}"


@dataclass(frozen=True)
class Library:
    entries: tuple[Entry, ...]
    # Of every case in the suite, so that a new failure takes none of them.
    ids: frozenset[str]


def library_file(paths: Sequence[Path]) -> Path:
    """Where new failures go. It must be in the suite, or they would never run."""
    named = [path for path in paths if path.name == LIBRARY_NAME]
    in_folders = [path / LIBRARY_NAME for path in paths if path.suffix.lower() not in READERS]
    if not named and not in_folders:
        raise UsageError(f'the suite has no folder for the library; add "cases/{LIBRARY_NAME}" to `cases`')
    return (named or in_folders)[0]


def read_library(paths: Iterable[Path]) -> Library:
    entries, ids, problems, aliases = [], set(), [], AliasBudget()
    for file in case_files(path for path in paths if path.exists()):
        for line, record in read_records(file, aliases):
            if not isinstance(record, dict):
                continue
            ids.add(str(record.get("id")))
            try:
                if "failure" in record and (case := Case.model_validate(record)).failure:
                    entries.append(Entry(file, line, record, case, case.failure))
            except ValidationError as error:
                problems += problems_of(error, Case, f"{shown(file)}:{line}")
    if problems:
        raise UsageError(*problems)
    return Library(tuple(entries), frozenset(ids))


@contextmanager
def editing(settings: Settings) -> Iterator[None]:
    """Lock the library, so that two commands at once do not undo each other's edits."""
    from filelock import FileLock

    with FileLock(settings.runs_folder / ".failures.lock"):
        yield


def append_case(file: Path, record: dict[str, Any]) -> None:
    lines = _read_raw_lines(file) if file.exists() else []
    text = "".join(lines)
    filled = [line for line in lines if line.strip(_BOM).strip()]
    if filled and not isinstance(_parse_line(filled[-1]), dict):
        raise UsageError(f"{shown(file)}: must hold one case a line for evalkit to add to it")
    line_end = "\r\n" if "\r\n" in text else "\n"
    if text.removeprefix(_BOM) and not text.endswith(("\n", "\r")):
        text += line_end
    save(file, text + to_json(record) + line_end)


def edit_failures(edits: Iterable[tuple[Entry, Mapping[str, Any]]]) -> None:
    """Sets keys of the entries' `failure` records. If one cannot be edited, none is."""
    files: dict[Path, list[str]] = {}
    for entry, changes in edits:
        if entry.file not in files:
            files[entry.file] = _read_raw_lines(entry.file)
        lines = files[entry.file]
        old = lines[entry.line - 1] if entry.line <= len(lines) else ""
        if _parse_line(old) != entry.record:
            wanted = ", ".join(f"failure.{key} to {to_json(value)}" for key, value in changes.items())
            raise UsageError(f"{entry.where}: evalkit edits only JSON Lines; set {wanted} by hand")
        new = to_json(entry.record | {"failure": {**entry.record["failure"], **changes}})
        lines[entry.line - 1] = old[: old.index("{")] + new + old[old.rindex("}") + 1 :]
    for file, lines in files.items():
        save(file, "".join(lines))


def _read_raw_lines(file: Path) -> list[str]:
    """The lines with their own line ends and byte-order mark, which `read_text` would change."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", file.read_bytes().decode())


def _parse_line(line: str) -> Any:
    try:
        return parse_json(line.removeprefix(_BOM))
    except BadJson:
        return None
