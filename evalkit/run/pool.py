"""Gives each job to a worker. A trial that others may have disturbed is run again, alone."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import cycle
from typing import Protocol, Self

from evalkit.core.result import Result
from evalkit.core.trace import Ending, Trace
from evalkit.llm import Gateway
from evalkit.llm.gateway import SLOW_IMPORTS
from evalkit.run.jobs import LOCK_WAS_HELD, HeldUp, Job, JobOutput, WorkerLost
from evalkit.scorers import Scoring
from evalkit.traces import input_messages

NOT_REPRODUCED = "No trial did that again when it was run alone, so a failure may be missing from this run."

_SECONDS_TO_START = 300
# How often a trial is tried alone if its worker is killed from outside.
_TRIES = 2


class Worker(Protocol):
    """Runs jobs: in this process, in another on this machine, or on Ray."""

    async def open(self) -> None:
        """Get ready for jobs from the running event loop."""

    async def run(self, job: Job) -> JobOutput:
        """Raises HeldUp or WorkerLost if the job has no output, and UsageError for a wrong set-up."""

    async def close(self) -> None:
        """Let go of the running event loop. The worker may be opened again."""

    def end(self) -> None:
        """End its process."""

    def replace(self) -> "Worker":
        """Start another in place of this one, which is lost."""


class Pool:
    def __init__(
        self,
        workers: Sequence[Worker],
        gateway: Gateway,
        scoring: Scoring,
        *,
        shares_scoring: bool = False,
        verifies_scoring: bool = False,
        scored_by: "Pool | None" = None,
    ) -> None:
        """With `shares_scoring`, this process scores every second trial, which puts a second core to use.

        With `verifies_scoring`, a worker refuses a case that it would not score as this process would.
        With `scored_by`, that pool scores every trial, and must be open while this one is.
        """
        self._workers = list(workers)
        self.gateway = gateway
        self.scoring = scoring
        self._timeout = gateway.settings.timeout
        self._shares_scoring = shares_scoring
        self.scored_by = scored_by
        self._worker_scores = cycle((False,) if scored_by else (True, not shares_scoring))
        self._verifies_scoring = verifies_scoring
        # Why no further job is worth starting.
        self.halted: str | None = None
        # Finished trials, by case and number, that have turned out to have calls that were not seen.
        self.trials_with_missed_calls: set[tuple[str, int]] = set()
        # What keeps the run from counting as whole.
        self.doubts: list[str] = []
        self._variables: dict[str, str] = {}
        self._incidents: dict[Worker, _Incident] = {}
        # Cases that have ended a worker, and so run alone from then on.
        self._fatal_cases: set[str] = set()

    async def __aenter__(self) -> Self:
        await self.gateway.__aenter__()
        self._queues = [_Queue(worker) for worker in self._workers]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._workers = [queue.worker for queue in self._queues]
        await asyncio.gather(*(queue.close() for queue in self._queues))
        await self.gateway.__aexit__()

    def end(self) -> None:
        for worker in self._workers:
            worker.end()

    def learn(self, variables: dict[str, str]) -> None:
        """Mask the secrets among these environment variables, here and wherever trials are scored."""
        if variables:
            self._variables |= variables
            self.gateway.redactor.learn(variables)

    def import_for_judge(self) -> None:
        """While the first trials wait for their model, and not later while they wait for this process."""
        if self._shares_scoring:
            asyncio.get_running_loop().call_later(0.05, lambda: [*map(import_module, SLOW_IMPORTS)])

    async def run(self, job: Job) -> tuple[Result, Trace]:
        """Both come with their secrets masked."""
        self.learn(job.variables or {})
        try:
            if job.case.id in self._fatal_cases:
                return await self._run_alone(job)
            return await self._run_among_others(job)
        except TimeoutError:
            self.halted = f"no worker was ready within {_SECONDS_TO_START} s; a Ray cluster needs a free CPU"
            return await self._score_ending(job, Ending.ERROR, self.halted)

    async def _run_among_others(self, job: Job) -> tuple[Result, Trace]:
        try:
            async with self._take_worker(alone=False) as worker:
                started = time.monotonic()
                job = job._replace(should_score=next(self._worker_scores))
                result, trace = await self._run_on(worker, job)
        except HeldUp as held_up:
            fault = "code held the interpreter lock past the deadline" if held_up.by_overrun else None
        except WorkerLost as lost:
            is_own_doing = not lost.from_outside or time.monotonic() - started > self._timeout
            fault = f"a worker's process {lost}" if is_own_doing else None
        else:
            return (result, trace) if result else await self._score_here(job, trace)
        return await self._run_after_incident(job, worker, fault)

    async def _run_after_incident(self, job: Job, worker: Worker, fault: str | None) -> tuple[Result, Trace]:
        """`fault` is what some trial did to the worker. If none does it again alone, the run is in doubt."""
        incident = self._incidents.setdefault(worker, _Incident())
        incident.fault = incident.fault or fault
        incident.jobs_left += 1
        result, trace = await self._run_alone(job)
        incident.is_explained |= job.case.id in self._fatal_cases or trace.ending_detail.endswith(
            LOCK_WAS_HELD
        )
        incident.jobs_left -= 1
        if not incident.jobs_left:
            del self._incidents[worker]
            if incident.fault and not incident.is_explained:
                self.doubts.append(f"While trials ran, {incident.fault}. {NOT_REPRODUCED}")
        return result, trace

    async def _run_alone(self, job: Job) -> tuple[Result, Trace]:
        """Running and scoring are two jobs here, so that a lost worker shows which of them ended it."""
        job = job._replace(alone=True, should_score=False)
        for _ in range(_TRIES):
            try:
                async with self._take_worker(alone=True) as worker:
                    started = time.monotonic()
                    result, trace = await self._run_on(worker, job)
                    if result is None and self.scored_by:
                        return await self._score_here(job, trace)
                    if result is None:
                        job = job._replace(trace=trace)
                        result, trace = await self._run_on(worker, job)
                    assert result
                    return result, trace
            except WorkerLost as error:
                lost = error
            is_late = time.monotonic() - started > self._timeout
            if is_late or not lost.from_outside:
                break
        self._fatal_cases.add(job.case.id)
        if job.trace:
            return await self._score_ending(job, Ending.ERROR, f"as it was scored, the process {lost}")
        if is_late:
            detail = f"it was still at work after {self._timeout:g} s{LOCK_WAS_HELD}"
            return await self._score_ending(job, Ending.TIMEOUT, detail)
        ending = Ending.ERROR if lost.from_outside else Ending.CRASH
        return await self._score_ending(job, ending, f"each time that it ran, the process {lost}")

    async def _run_on(self, worker: Worker, job: Job) -> tuple[Result | None, Trace]:
        if self._verifies_scoring and not self.scored_by:
            job = job._replace(scoring_digest=self.scoring.digest(job.case))
        output = await worker.run(job)
        self.halted = self.halted or output.halted
        self.trials_with_missed_calls.update(output.trials_with_missed_calls)
        self.gateway.agent_urls |= output.agent_urls
        self.learn(output.variables)
        return output.result, output.trace

    async def _score_here(self, job: Job, trace: Trace) -> tuple[Result, Trace]:
        if self.scored_by:
            scored = await self.scored_by.run(
                job._replace(trace=trace, alone=False, variables=self._variables)
            )
            self.halted = self.halted or self.scored_by.halted
            return scored
        scored = await self.scoring.score_and_mask(job.case, trace, job.trial, job.purpose)
        self.halted = self.halted or self.gateway.halted
        return scored

    async def _score_ending(self, job: Job, ending: Ending, detail: str) -> tuple[Result, Trace]:
        """Score a trial that no worker could finish."""
        case = job.case
        asked = input_messages(case.inputs[0])
        trace = job.trace or Trace(case=case.id, trial=job.trial, messages=asked, calls_captured=False)
        return await self._score_here(
            job, trace.model_copy(update={"ending": ending, "ending_detail": detail})
        )

    @asynccontextmanager
    async def _take_worker(self, *, alone: bool) -> AsyncIterator[Worker]:
        while True:
            queue = await self._find_least_busy()
            async with queue.admit(alone=alone):
                if queue not in self._queues:
                    continue  # Its worker was lost meanwhile.
                try:
                    yield queue.worker
                    return
                except WorkerLost:
                    await self._replace(queue)
                    raise

    async def _find_least_busy(self) -> "_Queue":
        """Of the workers that have opened, since a busy or shrunken cluster may never place the rest."""
        while not (ready := [queue for queue in self._queues if queue.opening.done()]):
            openings = [queue.opening for queue in self._queues]
            async with asyncio.timeout(_SECONDS_TO_START):
                await asyncio.wait(openings, return_when=asyncio.FIRST_COMPLETED)
        least_busy = min(ready, key=lambda queue: queue.length)
        least_busy.opening.result()
        return least_busy

    async def _replace(self, queue: "_Queue") -> None:
        if queue in self._queues:
            self._queues[self._queues.index(queue)] = _Queue(queue.worker.replace())
            # The files may have been edited since the first worker read them.
            self._verifies_scoring = True
            await queue.close()


@dataclass
class _Incident:
    """A worker stood still or was lost, and its jobs are being run again."""

    fault: str | None = None
    jobs_left: int = 0
    is_explained: bool = False


class _Queue:
    """The jobs of one worker, which run side by side unless one is to run alone."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.opening = asyncio.ensure_future(worker.open())
        self.length = 0
        self._running = 0
        self._entering = asyncio.Lock()
        self._idle = asyncio.Event()

    @asynccontextmanager
    async def admit(self, *, alone: bool) -> AsyncIterator[None]:
        self.length += 1
        try:
            async with self._entering:
                while alone and self._running:
                    self._idle.clear()
                    await self._idle.wait()
                if alone:
                    yield
                    return
            self._running += 1
            try:
                yield
            finally:
                self._running -= 1
                self._idle.set()
        finally:
            self.length -= 1

    async def close(self) -> None:
        self.opening.cancel()
        await asyncio.gather(self.opening, return_exceptions=True)
        await self.worker.close()
