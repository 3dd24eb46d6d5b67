"""A run or a baseline that has been opened. Results are in memory; traces and cases are read on demand."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from evalkit.core.case import Case
from evalkit.core.decision import Decision
from evalkit.core.files import write_atomically
from evalkit.core.run import Run, TraceLookup
from evalkit.core.secrets.stored import MaskedCase
from evalkit.core.trace import Trace
from evalkit.store.layout import Setup
from evalkit.store.records import damage_at, record_at, whole_lines


@dataclass
class StoredRun:
    folder: Path
    run: Run
    lookup: TraceLookup = field(repr=False)
    # As they ran. A baseline keeps none.
    cases: Mapping[str, Case] = field(default_factory=dict, repr=False)
    # None for a baseline, and for a run that has not finished.
    decision: Decision | None = None
    # What the run was compared with.
    baseline_folder: Path | None = None
    is_baseline: bool = False
    setup: Setup = field(default_factory=Setup)

    def trace(self, case_id: str, trial: int) -> Trace | None:
        return self.lookup(case_id, trial)


class StoredCases(Mapping[str, Case]):
    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _offsets(self) -> dict[str, int]:
        with damage_at(self._path):
            return {json.loads(line)["id"]: offset for _, offset, line in whole_lines(self._path)}

    def __getitem__(self, case_id: str) -> Case:
        offset = self._offsets[case_id]
        with damage_at(self._path):
            record = record_at(self._path, offset)
            task_digest = record.pop("task_digest", None)
            return MaskedCase.of(record, task_digest) if task_digest else Case.model_validate(record)

    def replace(self, lines: Mapping[str, str]) -> None:
        """Write these lines in place of their cases' own."""
        old = (line.decode().rstrip() for _, _, line in whole_lines(self._path))
        write_atomically(self._path, "".join(lines.get(json.loads(line)["id"], line) + "\n" for line in old))
        vars(self).pop("_offsets", None)

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._offsets

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)
