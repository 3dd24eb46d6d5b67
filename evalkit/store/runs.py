"""Finds, opens, locks and deletes runs."""

import os
import shutil
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evalkit.core.result import CaseResults, Result, metric_names
from evalkit.core.run import Decision, Run, Snapshot
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, explain_write_errors
from evalkit.store import layout
from evalkit.store.baseline import files
from evalkit.store.baseline.read import open_baseline
from evalkit.store.records import decode, drop_null_scores, from_record, read_lines, reading
from evalkit.store.replacing import restore_folder
from evalkit.store.stored import StoredCases, StoredRun
from evalkit.store.traces import SharedValues, read_trace
from evalkit.text.jsontext import digest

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
        return read_trace(self._folder, offset, self.shared, case=case_id, trial=trial)


def open_run(folder: Path) -> StoredRun:
    """Open a run or a baseline."""
    restore_folder(folder)
    if layout.is_baseline(folder):
        return open_baseline(folder)
    return read_run(folder, RunTraces(folder))


def read_run(folder: Path, traces: RunTraces) -> StoredRun:
    manifest = _run_manifest(folder)
    run = Run(manifest.snapshot, {})
    for number, _, line in read_lines(folder / layout.PLAN):
        with reading(folder / layout.PLAN, number):
            case = from_record(CaseResults, decode(line))
            run.cases[case.id] = case
    _read_results(folder, run, traces)
    baseline = None if manifest.baseline is None else (folder.resolve() / manifest.baseline).resolve()
    cases = StoredCases(folder / layout.CASES)
    return StoredRun(folder, run, traces, cases, _read_decision(folder), baseline, setup=manifest.setup)


def insert_result(result: Result, results: list[Result]) -> None:
    """Keep `results` in order of trial. A later result for a trial replaces the earlier."""
    at = bisect_left(results, result.trial, key=lambda known: known.trial)
    replaces = at < len(results) and results[at].trial == result.trial
    results[at : at + replaces] = [result]


def read_headline(folder: Path) -> Headline:
    """A run's snapshot and main figures, or a baseline's snapshot, without reading any result."""
    if layout.is_baseline(folder):
        return Headline(files.read_manifest(folder).snapshot, None)
    manifest = _run_manifest(folder)
    return Headline(manifest.snapshot, manifest.headline if (folder / layout.DECISION).exists() else None)


def list_runs(runs_folder: Path) -> list[Path]:
    """The runs' folders, oldest first."""
    return sorted(manifest.parent for manifest in runs_folder.glob(f"*/{layout.RUN_MANIFEST}"))


def find_run(runs_folder: Path, name: str | None) -> Path:
    """The run that a path, an id or the start of an id names. None is the latest."""
    if name and Path(name).is_dir():
        return Path(name)
    runs = list_runs(runs_folder)
    if not name:
        if not runs:
            raise UsageError(f"{display_path(runs_folder)} holds no run yet; start one with `evalkit run`")
        return runs[-1]
    found = [run for run in runs if run.name.startswith(name)]
    if not found:
        raise UsageError(f"{name}: no such run or folder; `evalkit history` lists the runs")
    if len(found) > 1:
        raise UsageError(f"{name}: {len(found)} runs begin so, from {found[0].name} to {found[-1].name}")
    return found[0]


def lock_run(folder: Path) -> "BaseFileLock":
    return _lock(folder / layout.LOCK, f"{display_path(folder)}: this run is still going in another process")


def lock_baseline(folder: Path, runs_folder: Path) -> "BaseFileLock":
    """Lock a baseline for renewal. The lock file is in the runs' folder, which stays out of git."""
    with explain_write_errors(runs_folder):
        runs_folder.mkdir(parents=True, exist_ok=True)
        return _lock(
            runs_folder / f".baseline-{digest(str(folder.resolve()))}.lock",
            f"{display_path(folder)}: another process is renewing this baseline; try again when it has ended",
        )


def _lock(path: Path, refusal: str) -> "BaseFileLock":
    """The system releases a lock when its holder dies, so a kill leaves nothing locked."""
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
    """Raises UsageError for a folder that is not a run, and for a run that is still going."""
    _run_manifest(folder)
    lock = lock_run(folder)
    (folder / layout.RUN_MANIFEST).unlink()
    lock.release()
    shutil.rmtree(folder)


def baseline_digest(baseline: StoredRun | None) -> str | None:
    if baseline is None:
        return None
    cases = sorted(baseline.run.cases.values(), key=lambda case: case.id)
    return digest([(c.id, c.task_digest, c.scoring_digest, [r.outcome for r in c.results]) for c in cases])


def apply_rescored(baseline: StoredRun, run_folder: Path) -> StoredRun:
    """The baseline with the results that a run got by scoring its traces again, in place of its own."""
    old = baseline.run.cases
    rescored: dict[str, CaseResults] = {}
    for stored in map(open_run, list_runs(run_folder / layout.RESCORED)):
        if stored.setup.baseline == baseline_digest(baseline):
            cases = stored.run.cases.values()
            rescored |= {case.id: case for case in cases if len(case.results) == len(old[case.id].samples)}
    tallies = {case_id: old[case_id].tally for case_id in rescored}
    dropped = frozenset(metric_names(map(old.__getitem__, rescored)) - metric_names(rescored.values()))
    run = replace(baseline.run, cases=old | rescored, rescored=tallies, dropped_metrics=dropped)
    return replace(baseline, run=run)


def rescored_results(run_folder: Path) -> list[Result]:
    """The results that a run got by scoring its baseline's traces again."""
    return [
        result
        for folder in list_runs(run_folder / layout.RESCORED)
        for result in open_run(folder).run.results
    ]


def copy_rescored(run_folders: Sequence[Path], target: Path) -> None:
    for number, run_folder in enumerate(run_folders, 1):
        for folder in list_runs(run_folder / layout.RESCORED):
            shutil.copytree(folder, target / layout.RESCORED / f"{folder.name}-{number}")


def _run_manifest(folder: Path) -> layout.Manifest:
    if not layout.is_run(folder):
        cause = "is neither a run nor a baseline" if folder.exists() else "does not exist"
        raise UsageError(f"{display_path(folder)}: {cause}")
    return layout.read_manifest(folder / layout.RUN_MANIFEST)


def _read_results(folder: Path, run: Run, traces: RunTraces) -> None:
    path = folder / layout.RESULTS
    # People delete the traces to save room, and the results are still worth reading.
    has_traces = os.access(folder / layout.TRACES, os.R_OK)
    for number, _, line in read_lines(path, appended=True):
        with reading(path, number):
            record = decode(line)
            offset = record.pop("trace_at", None)
            result = from_record(Result, drop_null_scores(record))
            insert_result(result, run.cases[result.case].results)
        traces.offsets.pop((result.case, result.trial), None)
        if offset is not None and has_traces:
            traces.offsets[result.case, result.trial] = offset


def _read_decision(folder: Path) -> Decision | None:
    path = folder / layout.DECISION
    with reading(path):
        return Decision.model_validate_json(path.read_bytes()) if path.exists() else None
