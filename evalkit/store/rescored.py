"""A baseline's trials under a run's own scoring. They are kept with the run, as runs of their own."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalkit.core.jsontext import digest
from evalkit.core.result import CaseResults, Result
from evalkit.store.layout import RESCORED
from evalkit.store.runs import list_runs, open_run
from evalkit.store.stored import StoredRun


def baseline_digest(baseline: StoredRun | None) -> str | None:
    if baseline is None:
        return None
    cases = sorted(baseline.run.cases.values(), key=lambda case: case.id)
    return digest([(c.id, c.task_digest, c.scoring_digest, [r.outcome for r in c.results]) for c in cases])


def apply_rescored(baseline: StoredRun, run_folder: Path) -> StoredRun:
    """The baseline with the results that the run gave its traces, in place of its own."""
    old = baseline.run.cases
    rescored: dict[str, CaseResults] = {}
    for stored in map(open_run, list_runs(run_folder / RESCORED)):
        if stored.setup.baseline == baseline_digest(baseline):
            cases = stored.run.cases.values()
            rescored |= {case.id: case for case in cases if len(case.results) == len(old[case.id].samples)}
    tallies = {case_id: old[case_id].tally for case_id in rescored}
    return replace(baseline, run=replace(baseline.run, cases=old | rescored, rescored=tallies))


def rescored_results(run_folder: Path) -> list[Result]:
    return [result for folder in list_runs(run_folder / RESCORED) for result in open_run(folder).run.results]


def copy_rescored(run_folders: Sequence[Path], target: Path) -> None:
    for number, run_folder in enumerate(run_folders, 1):
        for folder in list_runs(run_folder / RESCORED):
            shutil.copytree(folder, target / RESCORED / f"{folder.name}-{number}")
