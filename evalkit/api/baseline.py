"""`evalkit baseline`: run several trials, or score a run's traces again, and keep them to compare with."""

from collections.abc import Iterator
from dataclasses import replace

from evalkit.api.dry_run import Forecast, forecast
from evalkit.api.pipeline.conclude import finished
from evalkit.api.pipeline.execute import execute
from evalkit.api.pipeline.plan import Plan
from evalkit.api.pipeline.request import Request
from evalkit.api.pipeline.resume import jobs_left, open_writer, planned
from evalkit.api.score import plan_to_score
from evalkit.core.decision import CaseDecision, Decision
from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.result import CaseResults, Tally
from evalkit.core.run import Run
from evalkit.core.trace import Trace
from evalkit.core.words import plural, shorten
from evalkit.gate import snapshot_changes
from evalkit.report.view import RunView
from evalkit.store import RunWriter, StoredRun, open_run, write_baseline
from evalkit.store.layout import is_baseline

DEFAULT_TRIALS = 5


def make_baseline(request: Request, *, add: bool = False, keep_traces: bool = True) -> RunView:
    """`add` pools the new trials with the baseline's own."""
    command = _command(add)
    plan, resumed = planned(request, command)
    old = _old_baseline(plan) if add or plan.suite.filtered else None
    trials = plan.settings.trials or DEFAULT_TRIALS
    first_trials = _trials_to_follow(plan, old, trials) if add else None
    with open_writer(plan, command, trials, resumed, no_traces=not keep_traces) as writer:
        execute(plan, writer, jobs_left(plan, writer.stored, first_trials))
        return _keep(plan, writer, old, add=add, keep_traces=not writer.stored.setup.get("no_traces"))


def forecast_baseline(request: Request, *, add: bool = False) -> Forecast:
    return forecast(request, DEFAULT_TRIALS, _command(add))


def rescore_baseline(source: str, request: Request, *, keep_traces: bool = True) -> RunView:
    rescoring = plan_to_score([source], request)
    # Reruns were chosen by failure, and would make a case look worse than it is.
    samples = {
        case_id: {trial: replace(s, purpose="planned") for trial, s in each.items() if s.purpose != "rerun"}
        for case_id, each in rescoring.samples.items()
    }
    suite = rescoring.plan.suite
    plan = replace(
        rescoring.plan, suite=replace(suite, cases=tuple(c for c in suite.cases if c.id in samples))
    )
    rescoring = replace(rescoring, plan=plan, samples=samples)
    left_out = [case.id for case in suite.cases if case.id not in samples]
    notes = [
        f"{plural(len(left_out), 'case')} left out, with no trace of the case as it is now: "
        f"{shorten(', '.join(left_out))}. Add one with `evalkit baseline --case ID`."
    ]
    old = _old_baseline(plan) if suite.filtered else None
    with rescoring.open_writer("baseline --from") as writer:
        execute(plan, writer, rescoring.jobs)
        return _keep(plan, writer, old, keep_traces=keep_traces, notes=tuple(notes if left_out else ()))


def _command(add: bool) -> str:
    return "baseline --add" if add else "baseline"


def _old_baseline(plan: Plan) -> StoredRun | None:
    folder = plan.settings.baseline_folder
    return open_run(folder) if is_baseline(folder) else None


def _trials_to_follow(plan: Plan, old: StoredRun | None, trials: int) -> dict[str, int]:
    """New trial numbers, so that a recording of an old trial is not replayed and counted twice."""
    if old is None:
        raise UsageError(
            f"--add needs a baseline to add to, and {shown(plan.settings.baseline_folder)} has none"
        )
    run = plan.new_run(trials)
    seen = {name: getattr(old.run.snapshot, name) for name in ("models_seen", "prompts", "tools")}
    run.snapshot = run.snapshot.model_copy(update=seen)
    if differences := list(_differences(old.run, run)):
        raise UsageError(*differences)
    return {case.id: case.results[-1].trial + 1 for case in old.run.cases.values()}


def _differences(old: Run, new: Run) -> Iterator[str]:
    """Why the two are not samples of one thing."""
    before, now = old.snapshot, new.snapshot
    if now.filtered:
        # Part of a suite may meet only some of its prompts, tools, models and rubrics.
        for name in ("models_seen", "prompts", "tools"):
            if all(value in getattr(before, name) for value in getattr(now, name)):
                now = now.model_copy(update={name: getattr(before, name)})
        now = now.model_copy(update={"judge": before.judge})
    for change in snapshot_changes(before, now):
        yield f"--add pools trials of one snapshot, but the {change.subject} has changed: {change.summary}"
    for case in new.cases.values():
        was = old.cases.get(case.id, case)
        if (was.task_digest, was.scoring_digest) != (case.task_digest, case.scoring_digest):
            yield f"--add cannot pool the edited case {case.id!r}; renew it with `evalkit baseline --case`"


def _keep(
    plan: Plan,
    writer: RunWriter,
    old: StoredRun | None,
    *,
    add: bool = False,
    keep_traces: bool,
    notes: tuple[str, ...] = (),
) -> RunView:
    stored, folder = writer.stored, plan.settings.baseline_folder
    cases = {case_id: CaseDecision() for case_id in stored.run.cases}
    objections = [*_objections(stored.run), *(_differences(old.run, stored.run) if old and add else ())]
    if objections:
        reasons = tuple(objections)
        return finished(writer, Decision(verdict="inconclusive", reasons=reasons, cases=cases))
    kept = _joined(old.run, stored.run, add) if old else stored.run

    def trace(case_id: str, trial: int) -> Trace | None:
        return stored.trace(case_id, trial) or (old.trace(case_id, trial) if old else None)

    write_baseline(folder, kept, trace if keep_traces else None, plan.gateway.redactor)
    tally = Tally.of(kept.results)
    reason = (
        f"The baseline in {shown(folder)} now holds {plural(len(kept.cases), 'case')}, "
        f"with {tally.passed:,} of {plural(tally.trials, 'trial')} passed. Commit it."
    )
    return finished(writer, Decision(verdict="pass", reasons=(reason,), notes=notes, cases=cases))


def _objections(run: Run) -> Iterator[str]:
    yield from run.snapshot.doubts
    if errors := [result for result in run.results if result.outcome == "error"]:
        yield (
            f"{plural(len(errors), 'trial')} ended in an error, as in {errors[0].case}: {errors[0].reason}. "
            "Repeat just those with `evalkit baseline --retry-errors`."
        )


def _joined(old: Run, new: Run, pooled: bool) -> Run:
    """The old snapshot stands, since it describes the cases that were not renewed."""

    def joined(case: CaseResults) -> CaseResults:
        earlier = old.cases[case.id].results if pooled and case.id in old.cases else []
        return replace(case, results=[*earlier, *case.results])

    cases = old.cases | {case.id: joined(case) for case in new.cases.values()}
    fields = {
        "trials": min(len(case.results) for case in cases.values()),
        "judge": old.snapshot.judge or new.snapshot.judge,
    }
    return Run(old.snapshot.model_copy(update=fields), cases)
