"""The names of a baseline's files, and how their text is laid out."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from evalkit.core.jsontext import digest, to_json
from evalkit.store.records import Record, damage_at

RESULTS = "results"
TRIALS = "trials"
SHARED = "shared"
ACCEPTED = "accepted"
CODE = "code"
FOLDERS = (RESULTS, TRIALS, SHARED, ACCEPTED, CODE)

# GitHub warns of a file over 50 MB, and refuses one over 100 MB.
PART_BYTES = 40_000_000

# Names that mean the same on every file system. Windows keeps a few for its devices.
_PORTABLE = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,59}", re.ASCII)


def name_of(case_id: str) -> str:
    """The name of a case's files, without the extension."""
    if _PORTABLE.fullmatch(case_id):
        return case_id
    words = "-".join(re.findall(r"\w+", case_id))[:40]
    return f"{words or 'case'}~{digest(case_id)[:10]}"


def result_path(folder: Path, name: str) -> Path:
    return folder / RESULTS / f"{name}.json"


def shared_path(folder: Path, name: str) -> Path:
    return folder / SHARED / f"{name}.json"


def trials_path(folder: Path, name: str, part: int = 1) -> Path:
    return folder / TRIALS / (f"{name}.jsonl" if part == 1 else f"{name}.{part}.jsonl")


def trials_parts(folder: Path, name: str) -> list[Path]:
    further = takewhile(Path.exists, (trials_path(folder, name, part) for part in count(2)))
    return [trials_path(folder, name), *further]


def files_in(folder: Path, pattern: str) -> Iterator[Path]:
    """In order, and without the hidden files that systems and editors leave."""
    return (path for path in sorted(folder.glob(pattern)) if not path.name.startswith("."))


def read_json(path: Path) -> Any:
    with damage_at(path):
        return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    path.write_bytes((to_json(value, indent=2) + "\n").encode())


def read_figures(folder: Path, name: str) -> Record:
    """The first line of a case's trials, which is all that the gate needs."""
    path = trials_path(folder, name)
    with damage_at(path), path.open("rb") as file:
        figures: Record = json.loads(file.readline())
        return figures


def read_trials(folder: Path, name: str) -> list[Record]:
    parts = trials_parts(folder, name)
    with damage_at(parts[0]):
        lines = b"".join(path.read_bytes() for path in parts).splitlines()
        return [json.loads(line) for line in lines if line.strip()]


def write_trials(folder: Path, name: str, lines: Iterable[Record]) -> None:
    data = "".join(to_json(line) + "\n" for line in lines).encode()
    for part, start in enumerate(range(0, len(data), PART_BYTES), 1):
        trials_path(folder, name, part).write_bytes(data[start : start + PART_BYTES])


def split_lines(text: str) -> list[str]:
    """A long text is stored as a list, so that a diff shows the line that was edited."""
    return text.split("\n")


def join_lines(lines: list[str]) -> str:
    return "\n".join(lines)
