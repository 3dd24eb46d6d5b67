"""Runs jobs side by side, and writes each result as it comes."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from evalkit.core.case import Case
from evalkit.core.result import Result
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.run.jobs import Job
from evalkit.run.pool import Pool
from evalkit.run.progress import Progress
from evalkit.run.spending import Spending
from evalkit.store import RunWriter, rescored_results


class Side:
    """One version of the agent, with the run that its results go to. Only `--against` has two."""

    def __init__(
        self, pool: Pool, writer: RunWriter, cases: Mapping[str, Case], inspect: Callable[[Trace], None]
    ) -> None:
        """`inspect` sees each new trace before it is written."""
        self.pool = pool
        self.writer = writer
        self._cases = cases
        self._inspect = inspect
        # The trials that showed no tool before any other trial had, and whether one has since.
        self._tools_hidden: set[tuple[str, int]] = set()
        self._has_shown_tools = bool(writer.observed()["tools"])
        self._in_flight: set[tuple[str, int]] = set()
        # The trials that have been scored again for calls that were missed.
        self._revised: set[tuple[str, int]] = set()

    async def run(self, job: Job) -> tuple[Result, Trace]:
        self._in_flight.add(trial := (job.case.id, job.trial))
        result, trace = await self.pool.run(job)
        self._in_flight.discard(trial)
        if job.trace is None:
            self._inspect(trace)
        return result, trace

    def store(self, case: Case, result: Result, trace: Trace) -> None:
        self.writer.mask_in_case(case, trace)
        snapshot = self.writer.stored.run.snapshot
        if new := [doubt for doubt in self.pool.doubts if doubt not in snapshot.doubts]:
            self.writer.update(snapshot.model_copy(update={"doubts": (*snapshot.doubts, *new)}))
        self.writer.add(result, trace)
        self._has_shown_tools |= trace.shows_tools
        if not trace.tools_visible:
            self._tools_hidden.add((case.id, result.trial))

    def revise_hidden_tools(self) -> tuple[Iterator[Job], int]:
        """Jobs for the trials that showed no tool, once another has shown that tools can be seen."""
        if not self._has_shown_tools:
            return iter(()), 0
        hidden, self._tools_hidden = self._tools_hidden, set()
        return self._revise(hidden, tools_visible=True), len(hidden)

    def revise_missed_calls(self) -> Iterator[Job]:
        missed = self.pool.trials_with_missed_calls
        while trial := next((each for each in missed if each not in self._in_flight), None):
            missed.remove(trial)
            if trial not in self._revised:
                self._revised.add(trial)
                yield from self._revise([trial], calls_captured=False, usage=None)

    def _revise(self, trials: Iterable[tuple[str, int]], **fields: object) -> Iterator[Job]:
        """Jobs that score stored trials again, with `fields` that only later trials have shown."""
        stored = self.writer.stored
        for case_id, number in trials:
            if trace := stored.trace(case_id, number):
                result = next(each for each in stored.run.cases[case_id].results if each.trial == number)
                yield Job(self._cases[case_id], number, result.purpose, trace.model_copy(update=fields))


class Scheduler:
    """The sides share its slots and its limit on cost. The first is the run's own."""

    def __init__(self, sides: Sequence[Side], progress: Progress) -> None:
        settings = sides[0].pool.gateway.settings
        self._sides = sides
        self._concurrency = settings.concurrency
        self._progress = progress
        earlier = (result for side in sides for result in side.writer.stored.run.results)
        self._spending = Spending(settings.max_cost, earlier)
        for result in rescored_results(sides[0].writer.stored.folder) if settings.max_cost else ():
            self._spending.add(result, ran_agent=False)
        # Why the run ended with work left to do.
        self.stopped: str | None = None
        # Why the other side turned out not to run. It then gets no more jobs.
        self.other_side_failed: str | None = None

    @property
    def stopped_by_cost(self) -> bool:
        return self.stopped is not None and self._spending.stop_reason is not None

    async def run(self, jobs: Iterable[Job], count: int) -> None:
        """`jobs` is read lazily, since a job may hold a whole trace."""
        await self._run(jobs, count)
        for number, side in enumerate(self._sides):
            if not self.stopped:
                revisions, count = side.revise_hidden_tools()
                await self._run((job._replace(side=number) for job in revisions), count)

    async def _run(self, jobs: Iterable[Job], count: int) -> None:
        self._progress.expect(count)
        waiting = iter(jobs)
        slots = [asyncio.create_task(self._work(waiting)) for _ in range(min(count, self._concurrency))]
        try:
            await asyncio.gather(*slots)
        finally:
            for slot in slots:
                slot.cancel()
            await asyncio.gather(*slots, return_exceptions=True)

    async def _work(self, jobs: Iterator[Job]) -> None:
        """A trial keeps its slot until its result is written, so a kill loses only what was in flight."""
        for job in jobs:
            self.stopped = self.stopped or self._spending.stop_reason
            if self.stopped:
                return
            await self._run_job(side := self._sides[job.side], job)
            # At once, and even in a run that is stopping, or a resumed run would keep those trials' passes.
            for revision in side.revise_missed_calls():
                self._progress.expect(1)
                await self._run_job(side, revision)
            await asyncio.sleep(0)  # A job that never waits would give Ctrl-C no turn.

    async def _run_job(self, side: Side, job: Job) -> None:
        is_own = side is self._sides[0]
        if self.other_side_failed and not is_own:
            return
        try:
            result, trace = await side.run(job)
        except UsageError as error:
            if is_own:
                raise
            self.other_side_failed = side.pool.gateway.redactor.mask_text("; ".join(error.problems))
            return
        self.stopped = self.stopped or side.pool.halted
        try:
            side.store(job.case, result, trace)
        except OSError as error:
            self.stopped = f"a result could not be written: {error.strerror}"
            return
        self._spending.add(result, ran_agent=job.trace is None)
        self._progress.advance(result.outcome)
