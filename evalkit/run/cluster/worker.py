"""One process on the cluster, which plays and scores trials just as a local run does."""

import asyncio
import json
import threading
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from evalkit.agents import Player, Session, load_agent, load_fixture
from evalkit.core.errors import UsageError
from evalkit.core.result import Result
from evalkit.core.secrets.stored import stored_trace
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.llm.recording import Recording
from evalkit.run.cluster.briefing import Briefing
from evalkit.run.cluster.desk import SharedPace, SharedRecordings
from evalkit.run.executor import Job, LocalExecutor
from evalkit.scorers import Scoring
from evalkit.store.records import encoded, plain, typed

T = TypeVar("T")


class Done(NamedTuple):
    # As JSON, since what an agent returns need not pickle.
    result: str
    trace: str
    recordings: list[tuple[str, Recording]]
    halted: str | None
    missed_calls: list[tuple[str, int]]

    def trial(self) -> tuple[Result, Trace]:
        return typed(Result, json.loads(self.result)), stored_trace(json.loads(self.trace))


class Worker:
    """Ray calls each method on a thread of its own, and the work is done on one event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._stack = AsyncExitStack()
        self._trials: WeakSet[asyncio.Task[Any]] = WeakSet()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def open(self, briefing: Briefing, recorded: Sequence[Recording], desk: Any) -> None:
        settings, given = briefing.move_in()
        gateway = Gateway(
            settings,
            SharedPace(desk) if settings.requests_per_minute else None,
            lambda redactor: SharedRecordings(recorded, redactor, desk),
        )
        session = Session(gateway, prompt_swap=briefing.prompt_swap)
        player = Player(load_agent(settings, given), load_fixture(settings), session)
        if problems := player.agent.problems(session):
            raise UsageError(*problems)
        self._executor = LocalExecutor(gateway, Scoring(settings, gateway), player)
        self._wait(self._stack.enter_async_context(self._executor))

    def run(self, job: Job, scoring_digest: str) -> Done:
        return self._wait(self._run(job, scoring_digest))

    def close(self) -> None:
        self._wait(self._close())

    async def _run(self, job: Job, scoring_digest: str) -> Done:
        gateway = self._executor.gateway
        if task := asyncio.current_task():
            self._trials.add(task)
        if self._executor.scoring.digest(job.case) != scoring_digest:
            raise UsageError(f"it would score {job.case.id!r} otherwise: a rubric or a scorer differs there")
        result, trace = (encoded(plain(part)) for part in await self._executor.run(job))
        shared = gateway.recordings
        recordings = shared.take_unsent() if isinstance(shared, SharedRecordings) else []
        return Done(result, trace, recordings, gateway.halted, self._executor.take_missed_calls())

    async def _close(self) -> None:
        """Trials still in flight end first, so that their programs and fixtures are cleared up."""
        trials = list(self._trials)
        for trial in trials:
            trial.cancel()
        await asyncio.gather(*trials, return_exceptions=True)
        await self._stack.aclose()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
