"""Scores a baseline's traces again where only the scoring has changed, so that like is compared with like."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from evalkit.api.pipeline.plan import Plan
from evalkit.api.pipeline.run_jobs import Jobs, run_jobs
from evalkit.core.case import Case
from evalkit.core.result import CaseResults
from evalkit.core.run import Run
from evalkit.core.trace import Trace
from evalkit.run.jobs import Job
from evalkit.scorers.hallucination import CHECKS, HallucinationScorer, score_hallucination
from evalkit.store import RunSetup, RunWriter, StoredRun, apply_rescored, baseline_digest
from evalkit.store.layout import RESCORED

_DIMENSION = HallucinationScorer.dimension


def rescore(baseline: StoredRun, plan: Plan, run: Run, run_folder: Path) -> StoredRun:
    """The baseline as the plan scores it. What the run has scored before is not paid for twice."""
    return _score_again(find_rescorable(baseline, run), baseline, plan, run_folder)


def rescore_for_new_rules(baseline: StoredRun, plan: Plan, run: Run, run_folder: Path) -> StoredRun:
    """The same after the run's trials, for the cases whose baseline the present rules would fail too."""
    return _score_again(_scored_by_older_rules(baseline, plan, run), baseline, plan, run_folder)


def _score_again(
    found: Iterable[CaseResults], baseline: StoredRun, plan: Plan, run_folder: Path
) -> StoredRun:
    known = apply_rescored(baseline, run_folder).run
    ids = {
        case.id
        for case in found
        if case.id in plan.cases and (case.id not in known.rescored or known.cases[case.id].tally.errors)
    }
    if ids:
        cases = tuple(case for case in plan.suite.cases if case.id in ids)
        plan = replace(plan, suite=replace(plan.suite, cases=cases), agent=None)
        trials = [result for case in cases for result in baseline.run.cases[case.id].samples]
        jobs = (Job(plan.cases[r.case], r.trial, r.purpose, baseline.trace(r.case, r.trial)) for r in trials)
        scored = plan.new_run(baseline.run.snapshot.trials, baseline.run.snapshot)
        setup = RunSetup(baseline=baseline_digest(baseline))
        with RunWriter.create(run_folder / RESCORED, scored, cases, plan.gateway.redactor, setup) as writer:
            run_jobs(plan, writer, Jobs(len(trials), jobs))
    return apply_rescored(baseline, run_folder)


def find_rescorable(baseline: StoredRun, run: Run) -> list[CaseResults]:
    """The run's cases that differ from the baseline's in their scoring alone, and whose traces it kept."""
    return [
        case
        for case in run.cases.values()
        if (before := baseline.run.cases.get(case.id))
        and before.task_digest == case.task_digest
        and before.scoring_digest != case.scoring_digest
        and all(baseline.trace(case.id, result.trial) for result in before.samples)
    ]


def _scored_by_older_rules(baseline: StoredRun, plan: Plan, run: Run) -> Iterator[CaseResults]:
    """Cases that fail a hallucination check which the baseline's traces would now fail too.

    The rules get better with releases, and what they newly find is no fault of the change under test.
    """
    for case in run.cases.values():
        failing = {c.name for r in case.results for c in r.checks if c.status == "fail" and c.name in CHECKS}
        before = baseline.run.cases.get(case.id)
        if (
            failing
            and before
            and before.task_digest == case.task_digest
            and before.scoring_digest == case.scoring_digest
            and case.id in plan.cases
        ):
            traces = [(result, baseline.trace(case.id, result.trial)) for result in before.samples]
            unfailed = (
                trace for result, trace in traces if trace and result.dimensions.get(_DIMENSION) != "fail"
            )
            if all(trace for _, trace in traces) and any(
                failing & _failed_checks(plan.cases[case.id], each) for each in unfailed
            ):
                yield case


def _failed_checks(case: Case, trace: Trace) -> set[str]:
    findings = (check for check in score_hallucination(case, trace) if check.status in ("warn", "fail"))
    return {c.name for c in findings if (case.expect.level_of(c.name, _DIMENSION) or c.status) == "fail"}
