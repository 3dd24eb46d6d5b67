"""A run or a baseline that has been opened. Results are in memory; traces and cases are read on demand."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from evalkit.core.case import Case
from evalkit.core.masked import MaskedCase
from evalkit.core.run import Decision, Run, TraceLookup
from evalkit.core.trace import Trace
from evalkit.files.disk import write_atomically
from evalkit.store.layout import RunSetup
from evalkit.store.records import read_lines, read_record, reading
from evalkit.text.jsontext import as_text


@dataclass
class StoredRun:
    folder: Path
    run: Run
    lookup: TraceLookup = field(repr=False)
    # The cases as they ran. A baseline keeps none.
    cases: Mapping[str, Case] = field(default_factory=dict, repr=False)
    # None for a baseline, and for a run that has not finished.
    decision: Decision | None = None
    # What the run was compared with.
    baseline_folder: Path | None = None
    is_baseline: bool = False
    setup: RunSetup = field(default_factory=RunSetup)

    def trace(self, case_id: str, trial: int) -> Trace | None:
        return self.lookup(case_id, trial)

    def inputs(self) -> dict[str, str]:
        """What each case gives the agent, as text. Far quicker than reading each case."""
        return self.cases.inputs() if isinstance(self.cases, StoredCases) else {}


class StoredCases(Mapping[str, Case]):
    """A run's cases by id, each read from the file when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _offsets(self) -> dict[str, int]:
        with reading(self._path):
            return {json.loads(line)["id"]: offset for _, offset, line in read_lines(self._path)}

    def __getitem__(self, case_id: str) -> Case:
        offset = self._offsets[case_id]
        with reading(self._path):
            record = read_record(self._path, offset)
            task_digest = record.pop("task_digest", None)
            return MaskedCase.of(record, task_digest) if task_digest else Case.model_validate(record)

    def inputs(self) -> dict[str, str]:
        inputs, offsets = {}, {}
        with reading(self._path):
            for _, offset, line in read_lines(self._path):
                record = json.loads(line)
                said = (part["input"] for part in (record, *record.get("turns", ())) if part.get("input"))
                inputs[record["id"]], offsets[record["id"]] = " ".join(map(as_text, said)), offset
        self._offsets = offsets
        return inputs

    def replace(self, lines: Mapping[str, str]) -> None:
        """Replace the lines of some cases, given by id."""
        old = (line.decode().rstrip() for _, _, line in read_lines(self._path))
        write_atomically(self._path, "".join(lines.get(json.loads(line)["id"], line) + "\n" for line in old))
        vars(self).pop("_offsets", None)

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._offsets

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)
