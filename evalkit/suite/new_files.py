"""What `import` and `draft` need in order to add a case file to a suite."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, save
from evalkit.suite.load import READERS, read_records
from evalkit.suite.yaml_cases import AliasBudget
from evalkit.text.jsontext import to_json


def cases_folder(settings: Settings) -> Path:
    folders = (each for each in settings.case_paths if each.suffix.lower() not in READERS)
    return next(folders, settings.root / "cases")


def why_not_writable(path: Path) -> str | None:
    if os.path.lexists(path):
        return f"{display_path(path)}: already exists, and is not overwritten; name another file with --out"
    if path.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        return f"--out {display_path(path)}: the name must end in .jsonl"
    return None


def records_in(files: Iterable[Path]) -> Iterator[dict[str, Any]]:
    """The cases as they are written, valid or not. A broken file is for `check` to report."""
    aliases = AliasBudget()
    for file in files:
        with suppress(UsageError):
            for _, record in read_records(file, aliases):
                if isinstance(record, dict) and "id" in record:
                    yield record


def write_cases(path: Path, records: Iterable[dict[str, Any]]) -> None:
    save(path, "".join(to_json(record) + "\n" for record in records))
