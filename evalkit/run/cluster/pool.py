"""Hands jobs to the workers, and to another when one dies."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from evalkit.core.errors import UsageError
from evalkit.core.objects import describe_exception
from evalkit.core.result import Result
from evalkit.core.trace import Ending, Trace
from evalkit.llm import Gateway, ModelError
from evalkit.llm.recording import Recording
from evalkit.llm.recording_files import RecordingFiles
from evalkit.run.cluster.briefing import Briefing
from evalkit.run.cluster.desk import Desk
from evalkit.run.cluster.worker import Done, Worker
from evalkit.run.executor import Job
from evalkit.scorers import Scoring

# Tries among other trials. One more follows alone, in case it is a neighbour that brings the process down.
_SHARED_TRIES = 2
_START_SECONDS = 300
_CLOSE_SECONDS = 40


@dataclass(eq=False)
class _Seat:
    actor: Any
    opening: asyncio.Future[None]
    jobs: int = 0


class RayExecutor:
    """`concurrency` trials at once in all, over one worker for each CPU of the cluster."""

    def __init__(self, gateway: Gateway, scoring: Scoring, briefing: Briefing) -> None:
        self._settings = gateway.settings
        self._scoring = scoring
        self._briefing = briefing
        self._files = gateway.recordings if isinstance(gateway.recordings, RecordingFiles) else None
        self._seats: list[_Seat] = []
        self._started: list[_Seat] = []
        self._missed_calls: list[tuple[str, int]] = []
        self.halted: str | None = None

    async def __aenter__(self) -> Self:
        self._recorded = ray.put(self._files.earlier if self._files else [])
        desk: Any = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Desk)
        self._desk = desk.remote(self._settings.requests_per_minute)
        self._worker: Any = ray.remote(Worker)
        cpus = int(ray.cluster_resources().get("CPU", 0))
        self._seats = [self._start(cpus=1) for _ in range(max(1, min(cpus, self._settings.concurrency)))]
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*map(self._end, list(self._started)))
        ray.kill(self._desk)

    async def run(self, job: Job) -> tuple[Result, Trace]:
        try:
            done = await self._see_through(job)
        except RayActorError:
            why = f"the Ray worker died each of the {_SHARED_TRIES + 1} times that it ran this trial"
        except (RayError, TimeoutError) as error:
            late = f"no Ray worker was ready within {_START_SECONDS} s; the cluster needs a free CPU"
            why = self.halted = late if isinstance(error, TimeoutError) else f"Ray failed: {error}"
        else:
            self._keep(done.recordings)
            self.halted = self.halted or done.halted
            self._missed_calls += done.missed_calls
            return done.trial()
        trace = Trace(messages=(), calls_captured=False, ending=Ending.ERROR, ending_detail=why)
        result, trace = await self._scoring.score_and_mask(job.case, trace, job.trial, job.purpose)
        return result, job.trace or trace

    def take_missed_calls(self) -> list[tuple[str, int]]:
        taken, self._missed_calls = self._missed_calls, []
        return taken

    def _keep(self, recordings: list[tuple[str, Recording]]) -> None:
        try:
            for role, recording in recordings:
                assert self._files
                self._files.write(role, recording)
        except ModelError as error:
            self.halted = error.message

    async def _see_through(self, job: Job) -> Done:
        for _ in range(_SHARED_TRIES):
            seat = await self._least_busy()
            try:
                return await self._run_on(seat, job)
            except RayActorError:
                if seat in self._seats:
                    self._seats[self._seats.index(seat)] = self._start(cpus=1)
                    await self._end(seat)
        # It asks for no CPU, since the other workers hold them all.
        alone = self._start(cpus=0)
        try:
            await asyncio.wait([alone.opening], timeout=_START_SECONDS)
            return await self._run_on(alone, job)
        finally:
            await self._end(alone)

    async def _least_busy(self) -> _Seat:
        """Of those that have opened, since a busy or shrunken cluster may never place the rest."""
        async with asyncio.timeout(_START_SECONDS):
            while not (ready := [seat for seat in self._seats if seat.opening.done()]):
                await asyncio.wait([s.opening for s in self._seats], return_when=asyncio.FIRST_COMPLETED)
        return min(ready, key=lambda seat: seat.jobs)

    async def _run_on(self, seat: _Seat, job: Job) -> Done:
        if not seat.opening.done():
            raise TimeoutError
        seat.jobs += 1
        try:
            with _as_bad_usage():
                seat.opening.result()
                done: Done = await seat.actor.run.remote(job, self._scoring.digest(job.case))
                return done
        finally:
            seat.jobs -= 1

    def _start(self, cpus: int) -> _Seat:
        # A thread for each trial that may come to it, and one for `close`.
        threads = self._settings.concurrency + 1
        actor = self._worker.options(
            num_cpus=cpus, max_concurrency=threads, scheduling_strategy="SPREAD"
        ).remote()
        seat = _Seat(
            actor, asyncio.ensure_future(actor.open.remote(self._briefing, self._recorded, self._desk))
        )
        self._started.append(seat)
        return seat

    async def _end(self, seat: _Seat) -> None:
        self._started.remove(seat)
        if seat.opening.done() and not seat.opening.exception():
            with suppress(RayError, TimeoutError):
                await asyncio.wait_for(seat.actor.close.remote(), _CLOSE_SECONDS)
        seat.opening.cancel()
        ray.kill(seat.actor)


@contextmanager
def _as_bad_usage() -> Iterator[None]:
    """A trial raises nothing, so whatever a worker raises lies in how the run or the cluster is set up."""
    try:
        yield
    except RayTaskError as error:
        cause = error.cause
        problems = cause.problems if isinstance(cause, UsageError) else [describe_exception(cause)]
        raise UsageError(*(f"on a Ray worker: {problem}" for problem in problems)) from None
