"""`evalkit merge`: join the shards of a run, and gate the whole as if it had never been split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit.api.pipeline.finish import finish_run, gate_run, withhold_pass
from evalkit.api.pipeline.plan import open_baseline
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.run_jobs import unreached_model
from evalkit.api.pipeline.start import edited_sources, given_options, plan_resumed_run
from evalkit.api.run import run_plan
from evalkit.api.settings import load_settings
from evalkit.core.run import Run, Snapshot
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.gate import more_trials
from evalkit.report.view import RunView
from evalkit.store import (
    RunSetup,
    RunWriter,
    Shard,
    StoredRun,
    apply_rescored,
    baseline_digest,
    copy_rescored,
    delete_run,
    find_run,
    open_run,
)
from evalkit.text.words import shorten

_NOT_A_SHARD = "is not a shard; only runs made with `evalkit run --shard` can be merged"


def merge_runs(names: Sequence[str], request: RunRequest) -> RunView:
    """Merge the named runs. The shards' own options apply where `request` gives none."""
    runs_folder = load_settings(request.root, **request.options).runs_folder
    shards = [open_run(find_run(runs_folder, name)) for name in names]
    _check_shards(shards)
    first, record = shards[0].setup, _shard_of(shards[0])
    options = (first.options or {}) | given_options(record.gate) | given_options(request.options)
    setup = RunSetup.model_validate(
        first.model_dump(exclude_unset=True, exclude={"shard"}) | {"options": options}
    )
    settings = load_settings(request.root, **options)
    baseline = open_baseline(settings)
    if baseline_digest(baseline) != record.baseline:
        raise UsageError(
            f"{display_path(settings.baseline_folder)}: "
            f"{'is not' if baseline else 'does not hold'} the baseline "
            "that the shards ran against; merge in a checkout of their commit, or name it with --baseline"
        )

    with _join(shards, settings, setup) as writer:
        baseline = baseline and apply_rescored(baseline, writer.stored.folder)
        if not more_trials(writer.stored.run, baseline.run if baseline else None, settings):
            return finish_run(writer, gate_run(writer.stored, baseline, settings, can_rerun=True), baseline)
    # Only the whole can tell whether the suite needs another pass.
    cap = record.max_cost and record.max_cost * len(shards)
    try:
        plan = plan_resumed_run(replace(request, options=request.options | {"max_cost": cap}), writer.stored)
        return run_plan(plan, writer.stored.folder)
    except UsageError as error:
        return _finish_undecided(writer.stored.folder, baseline, settings, error)


def _join(shards: Sequence[StoredRun], settings: Settings, setup: RunSetup) -> RunWriter:
    """Start a run with every shard's trials, in the order of the suite."""
    by_place = {
        place: (shard, case)
        for shard in shards
        for place, case in zip(_shard_of(shard).places, shard.run.cases.values(), strict=True)
    }
    in_order = [by_place[place] for place in sorted(by_place)]
    run = Run(_join_snapshots(shards), {case.id: replace(case, results=[]) for _, case in in_order})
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


def _join_snapshots(shards: Sequence[StoredRun]) -> Snapshot:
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


def _finish_undecided(
    folder: Path, baseline: StoredRun | None, settings: Settings, why: UsageError
) -> RunView:
    reason = (
        f"The gate wants further trials, which cannot be run here: {why.problems[0]}. "
        "Go on with `evalkit run --resume`."
    )
    with RunWriter.resume(folder, settings.redactor()) as writer:
        writer.stored.setup.stopped = True
        decision = gate_run(writer.stored, baseline, settings, can_rerun=True)
        return finish_run(writer, withhold_pass(decision, reason), baseline)


def _check_shards(shards: Sequence[StoredRun]) -> None:
    if not shards:
        raise UsageError("name the run of each shard, as in `evalkit merge shards/*/*`")
    for find_problems in (
        _incomplete_shards,
        _mismatched_shards,
        _mismatched_prompts,
        _missing_or_repeated_shards,
    ):
        if problems := list(find_problems(shards)):
            raise UsageError(*problems)


def _shard_of(stored: StoredRun) -> Shard:
    if stored.setup.shard is None:
        raise UsageError(f"{display_path(stored.folder)}: {_NOT_A_SHARD}")
    return stored.setup.shard


def _incomplete_shards(shards: Sequence[StoredRun]) -> Iterator[str]:
    for shard in shards:
        where, run = display_path(shard.folder), shard.run
        short = any(len(case.results) < run.snapshot.trials for case in run.cases.values())
        if run.snapshot.shard is None:
            yield f"{where}: {_NOT_A_SHARD}"
        elif shard.decision is None or shard.setup.stopped or short:
            yield f"{where}: this shard did not finish; go on with `evalkit run --resume`, or run it again"
        elif len(run.cases) != len(_shard_of(shard).places):
            yield f"{where}: cases are missing from this shard; copy its folder again"


def _mismatched_shards(shards: Sequence[StoredRun]) -> Iterator[str]:
    first, *others = shards
    wanted = _shared_facts(first)
    for shard in others:
        differing = [name for name, value in _shared_facts(shard).items() if value != wanted[name]]
        differing = differing or edited_sources(first.setup, shard.setup)
        if not differing and shard.run.snapshot.code != first.run.snapshot.code:
            differing = ["the agent's files"]
        if differing:
            yield _describe_mismatch(shard, first, differing)


def _mismatched_prompts(shards: Sequence[StoredRun]) -> Iterator[str]:
    """A function's prompt shows only in its traces, and is known to be fixed only where cases shared it."""
    fixed = [shard for shard in shards if len(shard.run.cases) > 1 and len(shard.run.snapshot.prompts) == 1]
    for shard in fixed[1:]:
        if shard.run.snapshot.prompts != fixed[0].run.snapshot.prompts:
            yield _describe_mismatch(shard, fixed[0], ["the prompt"])


def _describe_mismatch(shard: StoredRun, first: StoredRun, differing: Sequence[str]) -> str:
    return (
        f"{display_path(shard.folder)}: is not of one run with {display_path(first.folder)}; they differ in "
        f"{', '.join(differing)}. Run every shard on one commit, with the same options"
    )


def _shared_facts(shard: StoredRun) -> dict[str, Any]:
    """What all the shards of a run must agree on, by the name that a message gives it."""
    snapshot, record = shard.run.snapshot, _shard_of(shard)
    assert snapshot.shard
    return {
        "the number of shards": snapshot.shard[1],
        "the cases or their scoring": (record.suite, snapshot.filtered),
        **{f"`{name}`": value for name, value in shard.setup.tested.items()},
        "the agent's code, prompt, tools or settings": shard.setup.agent,
        "`mode`": snapshot.mode,
        "`trials`": snapshot.trials,
        # A shard that records makes its own checkout dirty.
        "the commit": snapshot.commit and snapshot.commit.removesuffix("-dirty"),
        "the baseline": record.baseline,
        **{f"`{name}`": value for name, value in record.gate.items()},
    }


def _missing_or_repeated_shards(shards: Sequence[StoredRun]) -> Iterator[str]:
    given = Counter(shard.run.snapshot.shard for shard in shards if shard.run.snapshot.shard)
    for (index, count), times in given.items():
        if times > 1:
            folders = [
                display_path(shard.folder) for shard in shards if shard.run.snapshot.shard == (index, count)
            ]
            yield f"shard {index}/{count} is given {times} times ({', '.join(folders)}); name one run of it"
    _, count = next(iter(given))
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if (index, count) not in given]:
        yield f"a shard is missing, so the whole cannot be gated: {shorten(', '.join(missing))}"
