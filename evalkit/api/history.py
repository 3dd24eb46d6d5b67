"""`evalkit history` and `show`: look at past runs and their trials, and delete old runs."""

from dataclasses import dataclass
from pathlib import Path

from evalkit.core.result import Result
from evalkit.core.run import CaseDecision, Run
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.files.validation import did_you_mean
from evalkit.gate import snapshot_changes
from evalkit.report.figures import Figures, Shared, score_rows
from evalkit.report.history import Flakiness, History, PastRun
from evalkit.report.metrics import metric_rows
from evalkit.report.view import CaseView
from evalkit.store import StoredRun, delete_run, find_run, is_running, list_runs, open_run

_RUNS_SEARCHED = 10


@dataclass(frozen=True, slots=True)
class FoundTrial:
    stored: StoredRun
    result: Result
    trace: Trace | None


def read_history(settings: Settings, last: int) -> History:
    if last < 1:
        raise UsageError(f"--last must be at least 1, not {last}")
    history, flakiness = History(), Flakiness()
    previous: Run | None = None
    for folder in list_runs(settings.runs_folder)[-last:]:
        try:
            stored = open_run(folder)
        except UsageError as error:
            history.problems += error.problems
            continue
        run = _past_run(stored, previous)
        history.runs.append(run)
        flakiness.add(stored.run)
        if run.verdict and not (run.partial or run.undecided):
            previous = stored.run
    history.flaky = flakiness.flakiest()
    return history


def prune_runs(settings: Settings, keep: int) -> list[Path]:
    """Delete all but the latest `keep` runs and any that are still going, and return what was deleted."""
    if keep < 1:
        raise UsageError(f"--prune must keep at least 1 run, not {keep}")
    baseline = settings.baseline_folder.resolve()
    old = list_runs(settings.runs_folder)[:-keep]
    deleted = [folder for folder in old if folder.resolve() != baseline and not is_running(folder)]
    for folder in deleted:
        delete_run(folder)
    return deleted


def find_trial(
    settings: Settings, case_id: str, run: str | None = None, trial: int | None = None
) -> FoundTrial:
    """By default, take the latest run that has the case, and the case's first trial that went wrong."""
    stored = _find_run_with(case_id, settings, run)
    case = stored.run.cases[case_id]
    if not case.results:
        raise UsageError(f"{display_path(stored.folder)}: case {case_id!r} did not run")
    numbered = {result.trial: result for result in case.results}
    result = CaseView.of(case, CaseDecision()).worst_trial if trial is None else numbered.get(trial)
    if result is None:
        raise UsageError(
            f"case {case_id!r} has no trial {trial}; its trials are {', '.join(map(str, numbered))}"
        )
    return FoundTrial(stored, result, stored.trace(case_id, result.trial))


def _past_run(stored: StoredRun, previous: Run | None) -> PastRun:
    snapshot, figures = stored.run.snapshot, Figures(stored.run.cases.values())
    earlier = previous if stored.decision else None
    before = earlier.cases if earlier and snapshot.whole else None
    return PastRun(
        id=stored.folder.name,
        commit=snapshot.commit,
        model=snapshot.model or ", ".join(snapshot.models_seen),
        verdict=stored.decision.verdict if stored.decision else None,
        cases=len(stored.run.cases),
        partial=not snapshot.whole,
        scores=score_rows(figures, Shared.of(earlier if snapshot.whole else None, figures)),
        changes=snapshot_changes(earlier.snapshot, snapshot) if earlier else (),
        metrics={row.name: str(row) for row in metric_rows(stored.run.cases, before)},
    )


def _find_run_with(case_id: str, settings: Settings, name: str | None) -> StoredRun:
    first = open_run(find_run(settings.runs_folder, name))
    if case_id in first.run.cases:
        return first
    # After a rerun of one case, people go on to look at the others.
    for folder in [] if name else list_runs(settings.runs_folder)[-2 : -_RUNS_SEARCHED - 1 : -1]:
        if case_id in (stored := open_run(folder)).run.cases:
            return stored
    raise UsageError(
        f"{display_path(first.folder)}: has no case {case_id!r}{did_you_mean(case_id, first.run.cases)}"
    )
