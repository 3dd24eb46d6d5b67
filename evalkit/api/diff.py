"""`evalkit diff`: compare and gate two runs, or a baseline and a run, without running an agent."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.api.pipeline.finish import gate_run
from evalkit.api.pipeline.plan import Plan, start_scoring
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.rescore import find_rescorable, rescore
from evalkit.api.pipeline.start import inherit_gate
from evalkit.api.settings import load_settings
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.report.view import RunView
from evalkit.store import StoredRun, apply_rescored, find_run, open_run
from evalkit.suite import Suite, load_suite


def diff_runs(old: str, new: str, request: RunRequest) -> RunView:
    runs_folder = load_settings(request.root, **request.options).runs_folder
    before, now = (open_run(find_run(runs_folder, name)) for name in (old, new))
    settings = load_settings(request.root, **inherit_gate(now, request).options)
    before = _match_scoring(before, now, settings)
    # Neither folder is written to: each has its own verdict, and a baseline is under version control.
    report = (
        settings.runs_folder / "diffs" / f"{before.folder.resolve().name}-to-{now.folder.resolve().name}.html"
    )
    return RunView(now, gate_run(now, before, settings, can_rerun=False), before, report, is_diff=True)


def _match_scoring(before: StoredRun, now: StoredRun, settings: Settings) -> StoredRun:
    """Score the old side as the new one was: from the run's own record, or else with today's scorers."""
    known = apply_rescored(before, now.folder)
    if known.run.rescored or not (edited := find_rescorable(before, now.run)):
        return known
    pool = start_scoring(settings)
    scoring = pool.scoring
    wanted = {case.id: case.scoring_digest for case in edited}
    candidates = [now.cases[case_id] for case_id in wanted if case_id in now.cases]
    with suppress(UsageError):
        candidates += (c for c in load_suite(settings.case_paths, settings.defaults).cases if c.id in wanted)
    cases = {
        case.id: case
        for case in candidates
        if not scoring.problems(case) and scoring.digest(case) == wanted[case.id]
    }
    plan = Plan(RunRequest(), pool, Suite(tuple(cases.values()), dict.fromkeys(cases, "the run")))
    with plan, TemporaryDirectory() as folder:
        return rescore(before, plan, now.run, Path(folder))
