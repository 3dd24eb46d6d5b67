"""Opens a baseline of any version."""

import json
from collections import Counter
from functools import cached_property, lru_cache, partial
from heapq import nsmallest
from pathlib import Path
from typing import NamedTuple

from evalkit.core.result import CaseResults, Result
from evalkit.core.run import Acceptance, Run
from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import display_path
from evalkit.store import layout
from evalkit.store.baseline import files
from evalkit.store.baseline.cases import CaseTraces, case_from
from evalkit.store.records import Record, read_lines, reading
from evalkit.store.stored import StoredRun
from evalkit.store.traces import SNAPSHOT_PROMPTS, SharedValues, hash_line, read_trace


class Entry(NamedTuple):
    """Where a case is stored, and what else its file in `results/` says."""

    name: str
    # The names of the shared values that it cites.
    shared: list[str]
    # It has its own digest of the agent's code, since it was renewed apart from the rest.
    names_code: bool


class CaseFiles:
    """The cases of a baseline in the present format. Traces are read when they are asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases: dict[str, CaseResults] = {}
        self.entries: dict[str, Entry] = {}
        # What is wrong with the cases that could not be read.
        self.problems: list[str] = []
        # A merge of two whole renewals leaves two, and then nobody knows which code a case met.
        codes = [path.name for path in files.list_files(folder / files.CODE, "*")]
        self.code = codes[0] if len(codes) == 1 else None
        # Most cases cite the same few values, and a case's trials are read one after another.
        self.shared = lru_cache(maxsize=4)(partial(files.read_shared, folder))
        self.traces = lru_cache(maxsize=2)(self._read_traces)
        for path in files.list_files(folder / files.RESULTS, "*.json"):
            with collect_problems(self.problems):
                self._read_case(path)

    def trace(self, case_id: str, trial: int) -> Trace | None:
        result = _find_result(self.cases, case_id, trial)
        if result is None or (traces := self.traces(case_id)) is None:
            return None
        with reading(files.trials_path(self.folder, self.entries[case_id].name)):
            return traces.trace_of(result)

    def prompts(self) -> tuple[str, ...]:
        """The prompts that the cases cite, in the order of a snapshot."""
        uses: Counter[str] = Counter()
        for case_id, entry in self.entries.items():
            uses.update(dict.fromkeys(entry.shared, len(self.cases[case_id].results)))
        there = (name for name in uses if files.shared_path(self.folder, name).exists())
        ranked = (
            (-uses[name], hash_line(line.encode()), line)
            for name in there
            if (line := self.shared(name))[0] == '"'
        )
        return tuple(json.loads(line) for *_, line in nsmallest(SNAPSHOT_PROMPTS, ranked))

    def _read_case(self, path: Path) -> None:
        outcome, figures = files.read_json(path), files.read_figures(self.folder, path.stem)
        with reading(path):
            case = _add_case(self.cases, {"code": self.code} | outcome | figures)
            self.entries[case.id] = Entry(path.stem, list(outcome.get("shared", ())), "code" in outcome)

    def _read_traces(self, case_id: str) -> CaseTraces | None:
        entry = self.entries[case_id]
        # One branch may have dropped a prompt that another went on to cite. The results still hold.
        if not all(files.shared_path(self.folder, name).exists() for name in entry.shared):
            return None
        with reading(files.trials_path(self.folder, entry.name)):
            lines = files.read_trials(self.folder, entry.name)
            return CaseTraces.from_lines(lines, [self.shared(name) for name in entry.shared])


class _Version1:
    """The cases of a baseline of version 1, which does not say what code they ran."""

    code = None

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.cases: dict[str, CaseResults] = {}
        self.problems: list[str] = []
        for number, _, line in read_lines(path := folder / files.SUMMARY):
            with collect_problems(self.problems), reading(path, number):
                _add_case(self.cases, json.loads(line))

    def trace(self, case_id: str, trial: int) -> Trace | None:
        offset = self._offsets.get((case_id, trial))
        result = _find_result(self.cases, case_id, trial)
        if offset is None or result is None:
            return None
        measured = {"seconds": result.seconds, "replayed": result.replayed, "recording": result.recording}
        return read_trace(self._folder, offset, self._shared, case=case_id, trial=trial, **measured)

    @cached_property
    def _shared(self) -> SharedValues:
        return SharedValues(self._folder, appended=False)

    @cached_property
    def _offsets(self) -> dict[tuple[str, int], int]:
        """Found by reading the file, since a checkout may have changed its line ends."""
        path = self._folder / layout.TRACES
        offsets: dict[tuple[str, int], int] = {}
        for number, offset, line in read_lines(path) if path.exists() else ():
            with reading(path, number):
                record = json.loads(line)
                offsets |= {(record["case"], trial): offset for trial in record["trials"]}
        return offsets


def open_baseline(folder: Path) -> StoredRun:
    manifest = files.read_manifest(folder)
    source = _Version1(folder) if manifest.version == 1 else CaseFiles(folder)
    if source.problems or not source.cases:
        raise UsageError(
            *source.problems or [f"{display_path(folder)}: holds no case; write the baseline again"]
        )
    trials = min(len(case.results) for case in source.cases.values())
    snapshot = manifest.snapshot.model_copy(update={"trials": trials, "code": source.code, "filtered": False})
    if isinstance(source, CaseFiles) and manifest.prompts_by_case:
        snapshot = snapshot.model_copy(update={"prompts": source.prompts()})
    run = Run(snapshot, dict(sorted(source.cases.items())), _read_accepted(folder))
    return StoredRun(folder, run, source.trace, is_baseline=True)


def _add_case(cases: dict[str, CaseResults], record: Record) -> CaseResults:
    case = case_from(record)
    if cases.setdefault(case.id, case) is not case:
        raise ValueError(f"case {case.id!r} must stand once")
    return case


def _find_result(cases: dict[str, CaseResults], case_id: str, trial: int) -> Result | None:
    results = cases[case_id].results if case_id in cases else []
    return next((result for result in results if result.trial == trial), None)


def _read_accepted(folder: Path) -> tuple[Acceptance, ...]:
    accepted = []
    for path in files.list_files(folder / files.ACCEPTED, "*.json"):
        with reading(path):
            accepted.append(Acceptance.model_validate(files.read_json(path)))
    return tuple(accepted)
