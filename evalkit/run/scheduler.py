"""Runs jobs side by side, and writes each result as it comes."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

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
        # Why the run ended with work left to do.
        self.stopped: str | None = None

    @property
    def stopped_by_cost(self) -> bool:
        return self.stopped is not None and self._spending.objection is not None

    async def run(self, jobs: Iterable[Job], count: int) -> None:
        """`jobs` is read lazily, since a job may hold a whole trace."""
        await self._run(jobs, count)
        if not self.stopped:
            missed, self._pool.missed_calls = self._pool.missed_calls, set()
            await self._score_again(missed, calls_captured=False, usage=None)
        if not self.stopped and self._has_shown_tools:
            hidden, self._tools_hidden = self._tools_hidden, set()
            await self._score_again(hidden, tools_visible=True)

    async def _score_again(self, trials: Collection[tuple[str, int]], **learned: object) -> None:
        """With fields of their traces that only later trials have shown."""
        await self._run(self._revise(trials, learned), len(trials))

    def _revise(self, trials: Iterable[tuple[str, int]], fields: dict[str, object]) -> Iterator[Job]:
        stored = self._writer.stored
        for case_id, number in trials:
            result = next(each for each in stored.run.cases[case_id].results if each.trial == number)
            if trace := stored.trace(case_id, number):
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
            self.stopped = self.stopped or self._spending.objection
            if self.stopped:
                return
            result, trace = await self._pool.run(job)
            self.stopped = self.stopped or self._pool.halted
            if job.trace is None:
                self._inspect(trace)
            self._writer.mask_in_case(job.case, trace)
            try:
                self._writer.add(result, trace)
            except OSError as error:
                self.stopped = f"a result could not be written: {error.strerror}"
                return
            self._has_shown_tools |= trace.shows_tools
            if not trace.tools_visible:
                self._tools_hidden.add((result.case, result.trial))
            self._spending.add(result, ran_agent=job.trace is None)
            self._progress.advance(result.outcome)
            await asyncio.sleep(0)  # A job that never waits would give Ctrl-C no turn.
