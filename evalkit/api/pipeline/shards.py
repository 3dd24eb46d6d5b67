"""What a shard notes of the whole run, and whether some shards make up one whole."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.api.pipeline.plan import Plan
from evalkit.api.pipeline.resume import edited_sources
from evalkit.core.errors import UsageError
from evalkit.core.files import shown
from evalkit.core.jsontext import digest
from evalkit.core.settings import GateSettings
from evalkit.core.words import shorten
from evalkit.store import StoredRun, baseline_digest


def shard_record(plan: Plan, baseline: StoredRun | None) -> dict[str, Any]:
    """The gate goes with it, so that a merge away from the settings file drops no floor."""
    assert plan.whole
    whole = [plan.record_of(case) for case in plan.whole.cases]
    marks = [(c.id, c.task_digest, c.scoring_digest, c.tags, c.critical, c.failure_status) for c in whole]
    return {
        "suite": digest(marks),
        "places": [place for place, case in enumerate(whole) if case.id in plan.cases],
        "baseline": baseline_digest(baseline),
        "gate": plan.settings.model_dump(mode="json", include=set(GateSettings.model_fields)),
        "max_cost": plan.settings.max_cost,
    }


def require_whole(shards: Sequence[StoredRun]) -> None:
    if not shards:
        raise UsageError("name the run of each shard, as in `evalkit merge shards/*/*`")
    for find_problems in (_unfit, _mismatches, _other_prompts, _gaps):
        if problems := list(find_problems(shards)):
            raise UsageError(*problems)


def _unfit(shards: Sequence[StoredRun]) -> Iterator[str]:
    for shard in shards:
        where, run = shown(shard.folder), shard.run
        short = any(len(case.results) < run.snapshot.trials for case in run.cases.values())
        if run.snapshot.shard is None:
            yield f"{where}: is not a shard; only runs made with `evalkit run --shard` can be merged"
        elif shard.decision is None or shard.setup.get("stopped") or short:
            yield f"{where}: this shard did not finish; go on with `evalkit run --resume`, or run it again"
        elif len(run.cases) != len(shard.setup["shard"]["places"]):
            yield f"{where}: cases are missing from this shard; copy its folder again"


def _mismatches(shards: Sequence[StoredRun]) -> Iterator[str]:
    first, *others = shards
    wanted = _common_to_all(first)
    for shard in others:
        differing = [name for name, value in _common_to_all(shard).items() if value != wanted[name]]
        differing = differing or edited_sources(first.setup, shard.setup)
        if not differing and shard.run.snapshot.code != first.run.snapshot.code:
            differing = ["the agent's files"]
        if differing:
            yield _not_of_one_run(shard, first, differing)


def _other_prompts(shards: Sequence[StoredRun]) -> Iterator[str]:
    """A function's prompt shows only in its traces, and is known to be fixed only where cases shared it."""
    fixed = [shard for shard in shards if len(shard.run.cases) > 1 and len(shard.run.snapshot.prompts) == 1]
    for shard in fixed[1:]:
        if shard.run.snapshot.prompts != fixed[0].run.snapshot.prompts:
            yield _not_of_one_run(shard, fixed[0], ["the prompt"])


def _not_of_one_run(shard: StoredRun, first: StoredRun, differing: Sequence[str]) -> str:
    return (
        f"{shown(shard.folder)}: is not of one run with {shown(first.folder)}; they differ in "
        f"{', '.join(differing)}. Run every shard on one commit, with the same options"
    )


def _common_to_all(shard: StoredRun) -> dict[str, Any]:
    snapshot, record = shard.run.snapshot, shard.setup["shard"]
    assert snapshot.shard
    return {
        "the number of shards": snapshot.shard[1],
        "the cases or their scoring": (record["suite"], snapshot.filtered),
        **{f"`{name}`": value for name, value in shard.setup["tested"].items()},
        "the agent's code, prompt, tools or settings": shard.setup["agent"],
        "`mode`": snapshot.mode,
        "`trials`": snapshot.trials,
        # A shard that records makes its own checkout dirty.
        "the commit": snapshot.commit and snapshot.commit.removesuffix("-dirty"),
        "the baseline": record["baseline"],
        **{f"`{name}`": value for name, value in record["gate"].items()},
    }


def _gaps(shards: Sequence[StoredRun]) -> Iterator[str]:
    given = Counter(shard.run.snapshot.shard for shard in shards if shard.run.snapshot.shard)
    for (index, count), times in given.items():
        if times > 1:
            folders = [shown(shard.folder) for shard in shards if shard.run.snapshot.shard == (index, count)]
            yield f"shard {index}/{count} is given {times} times ({', '.join(folders)}); name one run of it"
    _, count = next(iter(given))
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if (index, count) not in given]:
        yield f"a shard is missing, so the whole cannot be gated: {shorten(', '.join(missing))}"
