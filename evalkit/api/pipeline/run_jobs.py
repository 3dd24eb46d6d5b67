"""Carries a plan out: its jobs, then those that the gate asks for, then the snapshot of what was tested."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass

from evalkit.api.pipeline.plan import Plan
from evalkit.core.result import Purpose
from evalkit.core.run import Run
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.run.background import run_to_the_end
from evalkit.run.jobs import Job, WorkerSetup
from evalkit.run.pool import NOT_REPRODUCED, Pool
from evalkit.run.progress import showing_progress
from evalkit.run.ray_cluster import connect_to_ray
from evalkit.run.scheduler import Scheduler, Side
from evalkit.store import RunWriter
from evalkit.text.words import shorten

MoreTrials = Callable[[Run], list[tuple[str, Purpose]]]


@dataclass(frozen=True)
class Jobs:
    """Lazy, since a job may hold a whole trace."""

    count: int
    each: Iterable[Job]


def run_jobs(plan: Plan, writer: RunWriter, jobs: Jobs, more: MoreTrials = lambda _: []) -> None:
    """Afterwards the snapshot's `doubts` say whatever keeps the run from counting as whole."""
    run = writer.stored.run
    run_sides([(plan, writer)], jobs, lambda: list(_number_jobs(plan, run, more(run))))


def run_sides(
    sides: Sequence[tuple[Plan, RunWriter]], jobs: Jobs, more: Callable[[], list[Job]]
) -> str | None:
    """As `run_jobs`, where each job names its side. Returns why the second side could not run, if so."""
    (plan, writer), watches = sides[0], [_TestedAgent(*side) for side in sides]

    for each, its_writer in sides:
        if each.agent:
            _drop_earlier_doubts(its_writer.stored.run)

    async def run_rounds(pools: list[Pool]) -> Scheduler:
        async with AsyncExitStack() as stack:
            for pool in dict.fromkeys(filter(None, (pools[0].scored_by, *pools))):
                await stack.enter_async_context(pool)
            if writer.stored.run.snapshot.judge:
                pools[0].import_for_judge()
            with showing_progress(plan.request.progress) as progress:
                each = zip(pools, sides, watches, strict=True)
                scheduler = Scheduler(
                    [Side(p, side[1], plan.cases, w.check) for p, side, w in each], progress
                )
                await scheduler.run(jobs.each, jobs.count)
                while not (scheduler.stopped or scheduler.other_side_failed) and (wanted := more()):
                    await scheduler.run(wanted, len(wanted))
                return scheduler

    with _choose_pool(plan) as own_pool:
        pools = [own_pool, *(other.pool for other, _ in sides[1:])]
        scheduler = run_to_the_end(run_rounds(pools), plan.request.stop)
    if scheduler.stopped_by_cost and writer.stored.setup.options:
        # Or the cap would stop the run again as soon as it is resumed.
        writer.stored.setup.options.pop("max_cost", None)
    for side, pool, watch in zip(sides, pools, watches, strict=True):
        _store_snapshot(*side, watch, scheduler.stopped, pool.doubts)
    return scheduler.other_side_failed


def _drop_earlier_doubts(run: Run) -> None:
    """Those of a resumed run are decided anew. Meanwhile they would keep the gate from asking for reruns."""
    lasting = tuple(doubt for doubt in run.snapshot.doubts if doubt.endswith(NOT_REPRODUCED))
    run.snapshot = run.snapshot.model_copy(update={"doubts": lasting})


def _store_snapshot(
    plan: Plan, writer: RunWriter, tested: "_TestedAgent", stopped: str | None, new_doubts: list[str]
) -> None:
    run, seen = writer.stored.run, writer.observed()
    if plan.agent:
        doubts = [f"The run stopped early: {stopped}. Go on with --resume."] if stopped else []
        doubts += run.snapshot.doubts
        seen["model"] = model = plan.settings.asked_model
        if model and run.results and not tested.reached_model():
            # An agent that names its own models is tested on those, unless the user asked for a swap.
            if plan.settings.swap or not seen["models_seen"]:
                doubts.insert(0, unreached_model(model))
            else:
                seen["model"] = None
    else:
        doubts = [*run.snapshot.doubts, *([f"Scoring stopped early: {stopped}."] if stopped else [])]
    run.snapshot = run.snapshot.model_copy(
        update=seen | {"doubts": tuple(dict.fromkeys(doubts + new_doubts))}
    )
    writer.stored.setup.stopped = bool(stopped and plan.agent)
    # On a full disk the verdict is still worth giving.
    with suppress(OSError):
        writer.update(run.snapshot)


def unreached_model(model: str | None) -> str:
    return (
        f"--model {model} reached no agent, so this run says nothing about that model. The agent must "
        "read ctx.model or make its calls where evalkit sees them; for a judge alone, use --judge-model."
    )


@contextmanager
def _choose_pool(plan: Plan) -> Iterator[Pool]:
    if plan.agent is None or plan.pool.scored_by or plan.settings.executor == "local":
        yield plan.pool
        return
    plan.pool.end()
    with connect_to_ray(plan.settings) as shipped:
        from evalkit.run.ray_worker import start_ray_workers

        setup = WorkerSetup(plan.settings, prompt_swap=plan.request.prompt_swap)
        with start_ray_workers(setup, plan.gateway, plan.request.agent, shipped=shipped) as workers:
            yield Pool(workers, plan.gateway, plan.scoring, verifies_scoring=True)


def _number_jobs(plan: Plan, run: Run, wanted: list[tuple[str, Purpose]]) -> Iterator[Job]:
    latest: dict[str, int] = {}
    for case_id, purpose in wanted:
        latest[case_id] = latest.get(case_id, run.cases[case_id].results[-1].trial) + 1
        yield Job(plan.cases[case_id], latest[case_id], purpose)


class _TestedAgent:
    """Watches the traces for signs that the run does not test what it says."""

    def __init__(self, plan: Plan, writer: RunWriter) -> None:
        self._plan = plan
        self._stored = writer.stored
        self._earlier = self._stored.run.results
        self._model_reached = False
        # A function's prompt shows only when it runs, so an edit shows in the first resumed trial.
        prompts = writer.observed()["prompts"] if plan.agent and len(self._earlier) > 1 else []
        self._prompt_to_confirm = prompts[0] if len(prompts) == 1 else None

    def check(self, trace: Trace) -> None:
        self._model_reached |= trace.model == self._plan.settings.tested_model
        if self._prompt_to_confirm and trace.prompt:
            prompt = self._plan.gateway.redactor.mask_text(trace.prompt)
            if prompt != self._prompt_to_confirm:
                raise UsageError(f"cannot resume: the prompt has changed, to {shorten(prompt, 60)!r}")
            self._prompt_to_confirm = None

    def reached_model(self) -> bool:
        model = self._plan.settings.tested_model
        earlier = (self._stored.trace(result.case, result.trial) for result in self._earlier)
        return self._model_reached or any(trace and trace.model == model for trace in earlier)
