"""Names, reads and writes each kind of file in a baseline. docs/formats.md describes them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from evalkit.core.run import Snapshot
from evalkit.errors import refuse_newer
from evalkit.files.disk import display_path
from evalkit.secrets import Redactor
from evalkit.store import layout
from evalkit.store.records import Record, encode, mask_record, reading, to_record
from evalkit.text.jsontext import digest, to_json

RESULTS = "results"
TRIALS = "trials"
SHARED = "shared"
ACCEPTED = "accepted"
CODE = "code"
FOLDERS = (RESULTS, TRIALS, SHARED, ACCEPTED, CODE)
# Version 1 has all its cases in three files.
SUMMARY = "summary.jsonl"
VERSION_1_FILES = (SUMMARY, layout.TRACES, layout.SHARED)

# GitHub warns of a file over 50 MB, and refuses one over 100 MB.
PART_BYTES = 40_000_000

# Names that mean the same on every file system. Windows keeps a few for its devices.
_PORTABLE = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,59}", re.ASCII)


# Left out of the manifest: they change even when nothing else does, and would conflict in a merge.
_LEFT_OUT = {"started", "commit", "code", "trials", "filtered"}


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


def list_files(folder: Path, pattern: str) -> Iterator[Path]:
    """The matching files, sorted, without the hidden ones that systems and editors leave."""
    return (path for path in sorted(folder.glob(pattern)) if not path.name.startswith("."))


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    path.write_bytes((to_json(value, indent=2) + "\n").encode())


def read_figures(folder: Path, name: str) -> Record:
    """The first line of a case's trials, which is all that the gate needs."""
    path = trials_path(folder, name)
    with reading(path), path.open("rb") as file:
        figures: Record = json.loads(file.readline())
        return figures


def read_trials(folder: Path, name: str) -> list[Record]:
    parts = trials_parts(folder, name)
    with reading(parts[0]):
        lines = b"".join(path.read_bytes() for path in parts).splitlines()
        return [json.loads(line) for line in lines if line.strip()]


def write_trials(folder: Path, name: str, lines: Iterable[Record]) -> None:
    data = "".join(to_json(line) + "\n" for line in lines).encode()
    for part, start in enumerate(range(0, len(data), PART_BYTES), 1):
        trials_path(folder, name, part).write_bytes(data[start : start + PART_BYTES])


def read_manifest(folder: Path) -> layout.Manifest:
    record = read_json(path := folder / layout.BASELINE_MANIFEST)
    with reading(path):
        refuse_newer(record, record["format"], layout.VERSION, display_path(path))
        if record["version"] > 1:
            _convert_texts(record["snapshot"], "\n".join)
        return layout.Manifest.model_validate(record)


def write_manifest(folder: Path, snapshot: Snapshot, redactor: Redactor, *, prompts_by_case: bool) -> None:
    left_out = _LEFT_OUT | ({"prompts"} if prompts_by_case else set())
    tested = mask_record(to_record(snapshot, exclude=left_out), redactor)
    _convert_texts(tested, lambda text: text.split("\n"))
    record = {"format": "evalkit-baseline", "version": layout.VERSION, "snapshot": tested}
    if prompts_by_case:
        record["prompts_by_case"] = True
    write_json(folder / layout.BASELINE_MANIFEST, record)


def _convert_texts(snapshot: Record, convert: Callable[[Any], Any]) -> None:
    """A long text is stored as a list of lines, so that a diff shows the line that was edited."""
    if "prompts" in snapshot:
        snapshot["prompts"] = [convert(prompt) for prompt in snapshot["prompts"]]
    rubrics = snapshot.get("judge", {}).get("rubrics", {})
    rubrics |= {name: convert(text) for name, text in rubrics.items()}


def read_shared(folder: Path, name: str) -> str:
    """Read a prompt or a tool list, as one line of JSON."""
    record = read_json(path := shared_path(folder, name))
    with reading(path):
        return encode("\n".join(record["prompt"]) if "prompt" in record else record["tools"])


def write_shared(folder: Path, name: str, line: str) -> None:
    value = json.loads(line)
    record = {"prompt": value.split("\n")} if isinstance(value, str) else {"tools": value}
    write_json(shared_path(folder, name), record)
