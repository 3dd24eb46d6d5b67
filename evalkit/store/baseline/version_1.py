"""Reads version 1 of a baseline, which has all its cases in three files."""

import json
from functools import cached_property
from pathlib import Path

from evalkit.core.errors import noting
from evalkit.core.result import CaseResults
from evalkit.core.trace import Trace
from evalkit.store import layout
from evalkit.store.baseline.summary import case_from
from evalkit.store.records import damage_at, whole_lines
from evalkit.store.traces import SharedValues, read_packed

_SUMMARY = "summary.jsonl"
FILES = (_SUMMARY, layout.TRACES, layout.SHARED)


class Version1:
    # It did not note the agent's code.
    code = None

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.cases: dict[str, CaseResults] = {}
        self.problems: list[str] = []
        for number, _, line in whole_lines(path := folder / _SUMMARY):
            with noting(self.problems), damage_at(path, number):
                case = case_from(json.loads(line))
                if self.cases.setdefault(case.id, case) is not case:
                    raise ValueError(f"case {case.id!r} must stand once")

    def trace(self, case_id: str, trial: int) -> Trace | None:
        offset = self._offsets.get((case_id, trial))
        results = self.cases[case_id].results if case_id in self.cases else []
        result = next((result for result in results if result.trial == trial), None)
        if offset is None or result is None:
            return None
        measured = {"seconds": result.seconds, "replayed": result.replayed, "recording": result.recording}
        return read_packed(self._folder, offset, self._shared, case=case_id, trial=trial, **measured)

    @cached_property
    def _shared(self) -> SharedValues:
        return SharedValues(self._folder, appended=False)

    @cached_property
    def _offsets(self) -> dict[tuple[str, int], int]:
        """Found by reading the file, since a checkout may have changed its line ends."""
        path = self._folder / layout.TRACES
        offsets: dict[tuple[str, int], int] = {}
        for number, offset, line in whole_lines(path) if path.exists() else ():
            with damage_at(path, number):
                record = json.loads(line)
                offsets |= {(record["case"], trial): offset for trial in record["trials"]}
        return offsets
