"""Finds and opens the runs in a folder."""

import os
import shutil
from bisect import bisect_left
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evalkit.core.decision import Decision
from evalkit.core.errors import UsageError
from evalkit.core.files import shown, writing
from evalkit.core.jsontext import digest
from evalkit.core.result import CaseResults, Result
from evalkit.core.run import Run, Snapshot
from evalkit.core.trace import Trace
from evalkit.store import layout
from evalkit.store.baseline import open_baseline, read_snapshot
from evalkit.store.records import damage_at, decode, typed, whole_lines
from evalkit.store.replacing import restore_folder
from evalkit.store.stored import StoredCases, StoredRun
from evalkit.store.traces import SharedValues, read_packed

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Headline(NamedTuple):
    snapshot: Snapshot
    # None until the run has finished.
    figures: dict[str, Any] | None


class RunTraces:
    """Looks a trial's trace up by the offset that its result gives."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.offsets: dict[tuple[str, int], int] = {}

    @cached_property
    def shared(self) -> SharedValues:
        return SharedValues(self._folder, appended=True)

    def __call__(self, case_id: str, trial: int) -> Trace | None:
        offset = self.offsets.get((case_id, trial))
        if offset is None:
            return None
        return read_packed(self._folder, offset, self.shared, case=case_id, trial=trial)


def open_run(folder: Path) -> StoredRun:
    """A run or a baseline."""
    restore_folder(folder)
    if layout.is_baseline(folder):
        return open_baseline(folder)
    return read_run(folder, RunTraces(folder))


def read_run(folder: Path, traces: RunTraces) -> StoredRun:
    manifest = _run_manifest(folder)
    run = Run(manifest.snapshot, {})
    for number, _, line in whole_lines(folder / layout.PLAN):
        with damage_at(folder / layout.PLAN, number):
            case = typed(CaseResults, decode(line))
            run.cases[case.id] = case
    _read_results(folder, run, traces)
    baseline = None if manifest.baseline is None else (folder.resolve() / manifest.baseline).resolve()
    cases = StoredCases(folder / layout.CASES)
    return StoredRun(folder, run, traces, cases, _read_decision(folder), baseline, setup=manifest.setup)


def place(result: Result, results: list[Result]) -> None:
    """Keeps `results` in order of trial. A later result for a trial replaces the earlier."""
    at = bisect_left(results, result.trial, key=lambda known: known.trial)
    replaces = at < len(results) and results[at].trial == result.trial
    results[at : at + replaces] = [result]


def read_headline(folder: Path) -> Headline:
    """A run's snapshot and main figures, or a baseline's snapshot, without reading any result."""
    if layout.is_baseline(folder):
        return Headline(read_snapshot(folder), None)
    manifest = _run_manifest(folder)
    return Headline(manifest.snapshot, manifest.headline if (folder / layout.DECISION).exists() else None)


def list_runs(runs_folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(manifest.parent for manifest in runs_folder.glob(f"*/{layout.RUN_MANIFEST}"))


def find_run(runs_folder: Path, name: str | None) -> Path:
    """The run that a path, an id or the start of an id names. None is the latest."""
    if name and Path(name).is_dir():
        return Path(name)
    runs = list_runs(runs_folder)
    if not name:
        if not runs:
            raise UsageError(f"{shown(runs_folder)} holds no run yet; start one with `evalkit run`")
        return runs[-1]
    found = [run for run in runs if run.name.startswith(name)]
    if not found:
        raise UsageError(f"{name}: no such run or folder; `evalkit history` lists the runs")
    if len(found) > 1:
        raise UsageError(f"{name}: {len(found)} runs begin so, from {found[0].name} to {found[-1].name}")
    return found[0]


def lock_run(folder: Path) -> "BaseFileLock":
    return _lock(folder / layout.LOCK, f"{shown(folder)}: this run is still going in another process")


def lock_baseline(folder: Path, runs_folder: Path) -> "BaseFileLock":
    """The lock lies among the runs, which stay out of git."""
    with writing(runs_folder):
        runs_folder.mkdir(parents=True, exist_ok=True)
        return _lock(
            runs_folder / f".baseline-{digest(str(folder.resolve()))}.lock",
            f"{shown(folder)}: another process is renewing this baseline; try again when it has ended",
        )


def _lock(path: Path, refusal: str) -> "BaseFileLock":
    """The system lets go of a lock when its holder dies, so a kill leaves nothing locked."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(refusal) from None
    return lock


def is_running(folder: Path) -> bool:
    try:
        lock_run(folder).release()
    except UsageError:
        return True
    return False


def delete_run(folder: Path) -> None:
    """Refuses a folder that is not a run, and a run that is still going."""
    _run_manifest(folder)
    lock = lock_run(folder)
    (folder / layout.RUN_MANIFEST).unlink()
    lock.release()
    shutil.rmtree(folder)


def _run_manifest(folder: Path) -> layout.Manifest:
    if not layout.is_run(folder):
        cause = "is neither a run nor a baseline" if folder.exists() else "does not exist"
        raise UsageError(f"{shown(folder)}: {cause}")
    return layout.read_manifest(folder / layout.RUN_MANIFEST)


def _read_results(folder: Path, run: Run, traces: RunTraces) -> None:
    path = folder / layout.RESULTS
    # People delete the traces to save room, and the results are still worth reading.
    has_traces = os.access(folder / layout.TRACES, os.R_OK)
    for number, _, line in whole_lines(path, appended=True):
        with damage_at(path, number):
            record = decode(line)
            offset = record.pop("trace_at", None)
            result = typed(Result, record)
            place(result, run.cases[result.case].results)
        traces.offsets.pop((result.case, result.trial), None)
        if offset is not None and has_traces:
            traces.offsets[result.case, result.trial] = offset


def _read_decision(folder: Path) -> Decision | None:
    path = folder / layout.DECISION
    with damage_at(path):
        return Decision.model_validate_json(path.read_bytes()) if path.exists() else None
