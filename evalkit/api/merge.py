"""`evalkit merge`: join the shards of a run, and gate the whole as if it had never been split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit.api.pipeline.conclude import finished, gated, never_a_pass
from evalkit.api.pipeline.execute import unreached_model
from evalkit.api.pipeline.plan import open_baseline
from evalkit.api.pipeline.request import Request
from evalkit.api.pipeline.resume import given_options, plan_to_go_on
from evalkit.api.pipeline.shards import require_whole
from evalkit.api.run import run_plan
from evalkit.api.settings import load_settings
from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.run import Run, Snapshot
from evalkit.core.settings import Settings
from evalkit.gate import more_trials
from evalkit.report.view import RunView
from evalkit.store import (
    RunWriter,
    StoredRun,
    apply_rescored,
    baseline_digest,
    copy_rescored,
    delete_run,
    find_run,
    open_run,
)


def merge_runs(names: Sequence[str], request: Request) -> RunView:
    """The shards' own options stand where `request` gives none."""
    runs_folder = load_settings(request.root, **request.options).runs_folder
    shards = [open_run(find_run(runs_folder, name)) for name in names]
    require_whole(shards)
    setup = dict(shards[0].setup)
    record = setup.pop("shard")
    setup["options"] = setup["options"] | given_options(record["gate"]) | given_options(request.options)
    settings = load_settings(request.root, **setup["options"])
    baseline = open_baseline(settings)
    if baseline_digest(baseline) != record["baseline"]:
        raise UsageError(
            f"{shown(settings.baseline_folder)}: {'is not' if baseline else 'does not hold'} the baseline "
            "that the shards ran against; merge in a checkout of their commit, or name it with --baseline"
        )

    with _joined(shards, settings, setup) as writer:
        baseline = baseline and apply_rescored(baseline, writer.stored.folder)
        if not more_trials(writer.stored.run, baseline.run if baseline else None, settings):
            return finished(writer, gated(writer.stored, baseline, settings, can_rerun=True), baseline)
    # Only the whole can tell whether the suite needs another pass.
    cap = record["max_cost"] and record["max_cost"] * len(shards)
    try:
        plan = plan_to_go_on(replace(request, options=request.options | {"max_cost": cap}), writer.stored)
        return run_plan(plan, writer.stored.folder)
    except UsageError as error:
        return _left_open(writer.stored.folder, baseline, settings, error)


def _joined(shards: Sequence[StoredRun], settings: Settings, setup: dict[str, Any]) -> RunWriter:
    """A new run with every shard's trials, in the order of the suite."""
    by_place = {
        place: (shard, case)
        for shard in shards
        for place, case in zip(shard.setup["shard"]["places"], shard.run.cases.values(), strict=True)
    }
    in_order = [by_place[place] for place in sorted(by_place)]
    run = Run(_snapshot(shards), {case.id: replace(case, results=[]) for _, case in in_order})
    cases = [shard.cases[case.id] for shard, case in in_order]
    writer = RunWriter.create(settings.runs_folder, run, cases, settings.redactor(), setup)
    try:
        copy_rescored([shard.folder for shard in shards], writer.stored.folder)
        for shard, case in in_order:
            for result in case.results:
                writer.add(result, shard.trace(case.id, result.trial))
        writer.update(run.snapshot.model_copy(update=writer.observed()))
    except BaseException:
        writer.close()
        delete_run(writer.stored.folder)
        raise
    return writer


def _snapshot(shards: Sequence[StoredRun]) -> Snapshot:
    snapshots = [shard.run.snapshot for shard in shards if shard.run.cases]
    first = snapshots[0]
    # Each shard knows only the judges and rubrics that its own cases use.
    judges = [snapshot.judge for snapshot in snapshots if snapshot.judge]
    used = {
        "models": tuple(dict.fromkeys(model for judge in judges for model in judge.models)),
        "rubrics": dict(sorted(item for judge in judges for item in judge.rubrics.items())),
    }
    doubts = dict.fromkeys(doubt for snapshot in snapshots for doubt in snapshot.doubts)
    unreached = unreached_model(first.model)
    if not all(unreached in snapshot.doubts for snapshot in snapshots):
        doubts.pop(unreached, None)
    fields = {
        "shard": None,
        "judge": judges[0].model_copy(update=used) if judges else None,
        "started": min((snapshot.started for snapshot in snapshots if snapshot.started), default=None),
        "doubts": tuple(doubts),
    }
    return first.model_copy(update=fields)


def _left_open(folder: Path, baseline: StoredRun | None, settings: Settings, why: UsageError) -> RunView:
    reason = (
        f"The gate wants further trials, which cannot be run here: {why.problems[0]}. "
        "Go on with `evalkit run --resume`."
    )
    with RunWriter.resume(folder, settings.redactor()) as writer:
        writer.stored.setup["stopped"] = True
        decision = gated(writer.stored, baseline, settings, can_rerun=True)
        return finished(writer, never_a_pass(decision, reason), baseline)
