"""`evalkit run`: run the suite, score it, and gate it against the baseline."""

from pathlib import Path

from evalkit.api.against import run_against
from evalkit.api.pipeline.finish import finish_run, gate_run
from evalkit.api.pipeline.plan import Plan, open_baseline
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.rescore import rescore, rescore_for_new_rules
from evalkit.api.pipeline.run_jobs import run_jobs
from evalkit.api.pipeline.start import describe_shard, jobs_left, open_writer, plan_run
from evalkit.gate import more_trials
from evalkit.report.view import RunView


def run_suite(request: RunRequest) -> RunView:
    plan, resumed = plan_run(request, "run")
    return run_against(plan, resumed) if plan.request.against else run_plan(plan, resumed)


def run_plan(plan: Plan, resumed: Path | None) -> RunView:
    """Run the plan's trials and those that the gate asks for, and give the verdict."""
    settings, kept = plan.settings, open_baseline(plan.settings)
    with plan, open_writer(plan, "run", settings.trials or 1, resumed) as writer:
        if plan.unsharded_suite:
            writer.stored.setup.shard = describe_shard(plan, kept)
        baseline = kept and rescore(kept, plan, writer.stored.run, writer.stored.folder)
        before = baseline.run if baseline else None
        run_jobs(plan, writer, jobs_left(plan, writer.stored), lambda run: more_trials(run, before, settings))
        baseline = kept and rescore_for_new_rules(kept, plan, writer.stored.run, writer.stored.folder)
        return finish_run(writer, gate_run(writer.stored, baseline, settings, can_rerun=True), baseline)
