"""Find one trial of a stored run."""

from dataclasses import dataclass

from evalkit.core.decision import CaseDecision
from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.result import Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.core.validation import did_you_mean
from evalkit.report.view import CaseView
from evalkit.store import StoredRun, find_run, list_runs, open_run

_RUNS_SEARCHED = 10


@dataclass(frozen=True, slots=True)
class FoundTrial:
    stored: StoredRun
    result: Result
    trace: Trace | None


def find_trial(
    settings: Settings, case_id: str, run: str | None = None, trial: int | None = None
) -> FoundTrial:
    """Unless they are named: the latest run that has the case, and the case's first trial that went wrong."""
    stored = _run_with(case_id, settings, run)
    case = stored.run.cases[case_id]
    if not case.results:
        raise UsageError(f"{shown(stored.folder)}: case {case_id!r} did not run")
    numbered = {result.trial: result for result in case.results}
    result = CaseView.of(case, CaseDecision()).telling if trial is None else numbered.get(trial)
    if result is None:
        raise UsageError(
            f"case {case_id!r} has no trial {trial}; its trials are {', '.join(map(str, numbered))}"
        )
    return FoundTrial(stored, result, stored.trace(case_id, result.trial))


def _run_with(case_id: str, settings: Settings, name: str | None) -> StoredRun:
    first = open_run(find_run(settings.runs_folder, name))
    if case_id in first.run.cases:
        return first
    # After a rerun of one case, people go on to look at the others.
    for folder in [] if name else list_runs(settings.runs_folder)[-2 : -_RUNS_SEARCHED - 1 : -1]:
        if case_id in (stored := open_run(folder)).run.cases:
            return stored
    raise UsageError(
        f"{shown(first.folder)}: has no case {case_id!r}{did_you_mean(case_id, first.run.cases)}"
    )
