"""Runs jobs side by side, and writes each result as it comes."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping

from evalkit.core.case import Case
from evalkit.core.trace import Trace
from evalkit.run.jobs import Job
from evalkit.run.pool import Pool
from evalkit.run.progress import Progress
from evalkit.run.spending import Spending
from evalkit.store import RunWriter, rescored_results


class Scheduler:
    def __init__(
        self,
        pool: Pool,
        writer: RunWriter,
        cases: Mapping[str, Case],
        progress: Progress,
        inspect: Callable[[Trace], None],
    ) -> None:
        """`inspect` sees each new trace before it is written."""
        settings = pool.gateway.settings
        self._pool = pool
        self._writer = writer
        self._cases = cases
        self._concurrency = settings.concurrency
        self._progress = progress
        self._inspect = inspect
        self._spending = Spending(settings.max_cost, writer.stored.run.results)
        for result in rescored_results(writer.stored.folder) if settings.max_cost else ():
            self._spending.add(result, ran_agent=False)
        # The trials that showed no tool before any other trial had, and whether one has since.
        self._tools_hidden: set[tuple[str, int]] = set()
        self._has_shown_tools = bool(writer.observed()["tools"])
        self._in_flight: set[tuple[str, int]] = set()
        # The trials that have been scored again for calls that were missed.
        self._revised: set[tuple[str, int]] = set()
        # Why the run ended with work left to do.
        self.stopped: str | None = None

    @property
    def stopped_by_cost(self) -> bool:
        return self.stopped is not None and self._spending.stop_reason is not None

    async def run(self, jobs: Iterable[Job], count: int) -> None:
        """`jobs` is read lazily, since a job may hold a whole trace."""
        await self._run(jobs, count)
        if not self.stopped and self._has_shown_tools:
            hidden, self._tools_hidden = self._tools_hidden, set()
            await self._run(self._revise(hidden, tools_visible=True), len(hidden))

    def _revise(self, trials: Iterable[tuple[str, int]], **fields: object) -> Iterator[Job]:
        """Jobs that score stored trials again, with `fields` that only later trials have shown."""
        stored = self._writer.stored
        for case_id, number in trials:
            if trace := stored.trace(case_id, number):
                result = next(each for each in stored.run.cases[case_id].results if each.trial == number)
                yield Job(self._cases[case_id], number, result.purpose, trace.model_copy(update=fields))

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
            await self._run_job(job)
            await self._revise_missed_calls()
            await asyncio.sleep(0)  # A job that never waits would give Ctrl-C no turn.

    async def _revise_missed_calls(self) -> None:
        """At once, and even in a run that is stopping, or a resumed run would keep those trials' passes."""
        missed = self._pool.trials_with_missed_calls
        while trial := next((each for each in missed if each not in self._in_flight), None):
            missed.remove(trial)
            if trial not in self._revised:
                self._revised.add(trial)
                for job in self._revise([trial], calls_captured=False, usage=None):
                    self._progress.expect(1)
                    await self._run_job(job)

    async def _run_job(self, job: Job) -> None:
        self._in_flight.add(trial := (job.case.id, job.trial))
        result, trace = await self._pool.run(job)
        self._in_flight.discard(trial)
        self.stopped = self.stopped or self._pool.halted
        if job.trace is None:
            self._inspect(trace)
        self._writer.mask_in_case(job.case, trace)
        try:
            self._store_doubts()
            self._writer.add(result, trace)
        except OSError as error:
            self.stopped = f"a result could not be written: {error.strerror}"
            return
        self._has_shown_tools |= trace.shows_tools
        if not trace.tools_visible:
            self._tools_hidden.add(trial)
        self._spending.add(result, ran_agent=job.trace is None)
        self._progress.advance(result.outcome)

    def _store_doubts(self) -> None:
        snapshot = self._writer.stored.run.snapshot
        if new := [doubt for doubt in self._pool.doubts if doubt not in snapshot.doubts]:
            self._writer.update(snapshot.model_copy(update={"doubts": (*snapshot.doubts, *new)}))
