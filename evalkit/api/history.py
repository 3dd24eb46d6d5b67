"""List past runs, and delete old ones."""

from pathlib import Path

from evalkit.core.errors import UsageError
from evalkit.core.run import Snapshot
from evalkit.core.settings import Settings
from evalkit.gate import snapshot_changes
from evalkit.report.figures import Figures
from evalkit.report.flakiness import Flakiness
from evalkit.report.terminal.history import History, PastRun
from evalkit.store import StoredRun, delete_run, is_running, list_runs, open_run


def read_history(settings: Settings, last: int) -> History:
    if last < 1:
        raise UsageError(f"--last must be at least 1, not {last}")
    history, flakiness = History(), Flakiness()
    previous: tuple[PastRun, Snapshot] | None = None
    for folder in list_runs(settings.runs_folder)[-last:]:
        try:
            stored = open_run(folder)
        except UsageError as error:
            history.problems += error.problems
            continue
        run = _past_run(stored, previous)
        history.runs.append(run)
        flakiness.add(stored.run)
        if run.verdict and not run.partial:
            previous = (run, stored.run.snapshot)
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


def _past_run(stored: StoredRun, previous: tuple[PastRun, Snapshot] | None) -> PastRun:
    snapshot, figures = stored.run.snapshot, Figures(stored.run.cases.values())
    scores = {"pass rate": figures.overall, **figures.dimensions}
    rates = {name: score.rate.value for name, score in scores.items() if score}
    partial = not snapshot.whole
    before = previous[0].scores if previous and stored.decision and not partial else {}
    return PastRun(
        id=stored.folder.name,
        commit=snapshot.commit,
        verdict=stored.decision.verdict if stored.decision else None,
        cases=len(stored.run.cases),
        partial=partial,
        scores=rates,
        changes=snapshot_changes(previous[1], snapshot) if previous and stored.decision else (),
        effects={name: rate - before[name] for name, rate in rates.items() if name in before},
    )
