"""Opens a baseline of any version."""

import json
from collections import Counter
from functools import lru_cache, partial
from heapq import nsmallest
from pathlib import Path
from typing import NamedTuple

from evalkit.core.errors import UsageError, noting
from evalkit.core.files import shown
from evalkit.core.result import CaseResults
from evalkit.core.run import Acceptance, Run, Snapshot
from evalkit.core.trace import Trace
from evalkit.store.baseline import files
from evalkit.store.baseline.case_traces import CaseTraces
from evalkit.store.baseline.manifest import read_manifest
from evalkit.store.baseline.shared import read_shared
from evalkit.store.baseline.summary import case_from
from evalkit.store.baseline.version_1 import Version1
from evalkit.store.records import damage_at
from evalkit.store.stored import StoredRun
from evalkit.store.traces import SNAPSHOT_PROMPTS, rank_of


class Entry(NamedTuple):
    """How a case stands in the folder."""

    name: str
    # The names of the shared values that it cites.
    shared: list[str]
    # It names its code itself, since it was renewed apart from the rest.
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
        codes = [path.name for path in files.files_in(folder / files.CODE, "*")]
        self.code = codes[0] if len(codes) == 1 else None
        # Most cases cite the same few values, and a case's trials are read one after another.
        self.shared = lru_cache(maxsize=4)(partial(read_shared, folder))
        self.traces = lru_cache(maxsize=2)(self._read_traces)
        for path in files.files_in(folder / files.RESULTS, "*.json"):
            with noting(self.problems):
                self._read_case(path)

    def trace(self, case_id: str, trial: int) -> Trace | None:
        results = self.cases[case_id].results if case_id in self.cases else []
        result = next((result for result in results if result.trial == trial), None)
        if result is None or (traces := self.traces(case_id)) is None:
            return None
        with damage_at(files.trials_path(self.folder, self.entries[case_id].name)):
            return traces.trace_of(result)

    def prompts(self) -> tuple[str, ...]:
        """Those that the cases cite, in the order in which a snapshot lists them."""
        uses: Counter[str] = Counter()
        for case_id, entry in self.entries.items():
            uses.update(dict.fromkeys(entry.shared, len(self.cases[case_id].results)))
        there = (name for name in uses if files.shared_path(self.folder, name).exists())
        ranked = (
            (-uses[name], rank_of(line), line) for name in there if (line := self.shared(name))[0] == '"'
        )
        return tuple(json.loads(line) for *_, line in nsmallest(SNAPSHOT_PROMPTS, ranked))

    def _read_case(self, path: Path) -> None:
        outcome, figures = files.read_json(path), files.read_figures(self.folder, path.stem)
        with damage_at(path):
            case = case_from({"code": self.code} | outcome | figures)
            if self.cases.setdefault(case.id, case) is not case:
                raise ValueError(f"case {case.id!r} must stand once")
            self.entries[case.id] = Entry(path.stem, list(outcome.get("shared", ())), "code" in outcome)

    def _read_traces(self, case_id: str) -> CaseTraces | None:
        entry = self.entries[case_id]
        # One branch may have dropped a prompt that another went on to cite. The results still hold.
        if not all(files.shared_path(self.folder, name).exists() for name in entry.shared):
            return None
        with damage_at(files.trials_path(self.folder, entry.name)):
            lines = files.read_trials(self.folder, entry.name)
            return CaseTraces.from_lines(lines, [self.shared(name) for name in entry.shared])


def open_baseline(folder: Path) -> StoredRun:
    manifest = read_manifest(folder)
    source = Version1(folder) if manifest.version == 1 else CaseFiles(folder)
    if source.problems or not source.cases:
        raise UsageError(*source.problems or [f"{shown(folder)}: holds no case; write the baseline again"])
    trials = min(len(case.results) for case in source.cases.values())
    snapshot = manifest.snapshot.model_copy(update={"trials": trials, "code": source.code, "filtered": False})
    if isinstance(source, CaseFiles) and manifest.prompts_by_case:
        snapshot = snapshot.model_copy(update={"prompts": source.prompts()})
    run = Run(snapshot, dict(sorted(source.cases.items())), _read_accepted(folder))
    return StoredRun(folder, run, source.trace, is_baseline=True)


def read_snapshot(folder: Path) -> Snapshot:
    """What the baseline tested, without reading any result."""
    return read_manifest(folder).snapshot


def _read_accepted(folder: Path) -> tuple[Acceptance, ...]:
    accepted = []
    for path in files.files_in(folder / files.ACCEPTED, "*.json"):
        with damage_at(path):
            accepted.append(Acceptance.model_validate(files.read_json(path)))
    return tuple(accepted)
