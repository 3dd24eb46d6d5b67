"""`evalkit baseline`: run several trials, or score a run's traces again, and keep them to compare with."""

from collections.abc import Iterator
from dataclasses import replace

from evalkit.api.dry_run import Forecast, forecast
from evalkit.api.pipeline.plan import Plan
from evalkit.api.pipeline.renewal import Renewal
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.run_jobs import run_jobs
from evalkit.api.pipeline.start import jobs_left, open_writer, plan_run
from evalkit.api.score import plan_to_score
from evalkit.api.settings import load_settings
from evalkit.core.run import Run
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.gate import snapshot_changes
from evalkit.report.view import RunView
from evalkit.store import StoredRun, lock_baseline
from evalkit.text.words import plural, some_of

DEFAULT_TRIALS = 5


def make_baseline(
    request: RunRequest, *, add: bool = False, keep_traces: bool = True, accept: str | None = None
) -> RunView:
    """`add` pools the new trials with the baseline's own. `accept` is a reason to store worse ones."""
    command = _command(add)
    plan, resumed = plan_run(request, command)
    settings, trials = plan.settings, plan.settings.trials or DEFAULT_TRIALS
    with plan, lock_baseline(settings.baseline_folder, settings.runs_folder):
        renewal = Renewal(plan, add=add, accept=accept)
        first_trials = _first_new_trials(plan, renewal.old, trials) if add else None
        with open_writer(plan, command, trials, resumed, no_traces=not keep_traces) as writer:
            if first_trials and any(r.trial < first_trials.get(r.case, 0) for r in writer.stored.run.results):
                raise UsageError("the baseline has changed since that run, so its trials cannot be added")
            renewal.match_scoring(writer.stored)
            run_jobs(plan, writer, jobs_left(plan, writer.stored, first_trials), renewal.more_trials)
            unlike = _differences(renewal.old.run, writer.stored.run) if add and renewal.old else ()
            return renewal.finish(writer, not writer.stored.setup.no_traces, objections=unlike)


def forecast_baseline(request: RunRequest, *, add: bool = False) -> Forecast:
    return forecast(request, DEFAULT_TRIALS, _command(add))


def rescore_baseline(
    source: str, request: RunRequest, *, keep_traces: bool = True, accept: str | None = None
) -> RunView:
    """`--from`: make the baseline from the traces of a stored run, and run no agent."""
    settings = load_settings(request.root, **request.options)
    with lock_baseline(settings.baseline_folder, settings.runs_folder):
        rescoring = plan_to_score([source], request, reuse_results=True)
        plan, samples = rescoring.plan, rescoring.samples
        cases = tuple(case for case in plan.suite.cases if case.id in samples)
        left_out = [case.id for case in plan.suite.cases if case.id not in samples]
        rescoring = replace(rescoring, plan=replace(plan, suite=replace(plan.suite, cases=cases)))
        is_itself = rescoring.source == settings.baseline_folder.resolve()
        renewal = Renewal(plan, accept=accept, is_from_itself=is_itself)
        with plan, rescoring.open_writer("baseline --from") as writer:
            renewal.match_scoring(writer.stored)
            run_jobs(rescoring.plan, writer, rescoring.jobs)
            return renewal.finish(writer, keep_traces, notes=_left_out_note(left_out))


def _command(add: bool) -> str:
    return "baseline --add" if add else "baseline"


def _left_out_note(ids: list[str]) -> Iterator[str]:
    if ids:
        yield (
            f"{plural(len(ids), 'case')} left out, with no trace of the case as it is now: {some_of(ids)}. "
            "Renew one with `evalkit baseline --case ID`."
        )


def _first_new_trials(plan: Plan, old: StoredRun | None, trials: int) -> dict[str, int]:
    """The number of each case's first added trial. An old number would replay an old recording."""
    if old is None:
        raise UsageError(
            f"--add needs a baseline to add to, and {display_path(plan.settings.baseline_folder)} has none"
        )
    run = plan.new_run(trials)
    seen = {name: getattr(old.run.snapshot, name) for name in ("models_seen", "prompts", "tools")}
    run.snapshot = run.snapshot.model_copy(update=seen)
    if differences := list(_differences(old.run, run)) or list(_code_differences(old.run, run)):
        raise UsageError(*differences)
    return {case.id: case.results[-1].trial + 1 for case in old.run.cases.values()}


def _differences(old: Run, new: Run) -> Iterator[str]:
    """Why trials of the two runs cannot be pooled."""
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


def _code_differences(old: Run, new: Run) -> Iterator[str]:
    others = [case for case in old.cases.values() if case.id in new.cases and case.code != new.snapshot.code]
    if others:
        cause = "the agent's code, prompt, tools or settings have changed since it sampled"
        if not any(case.code for case in others):
            cause = "it does not say which code gave the trials of"
        yield (
            f"--add pools trials of one agent with the baseline's, but {cause} {plural(len(others), 'case')} "
            f"({some_of([case.id for case in others])}); renew it with `evalkit baseline --trials N`"
        )
