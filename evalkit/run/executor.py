"""Turns one job into a scored trial, on this machine."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Protocol, Self

from evalkit.agents import Player
from evalkit.core.case import Case
from evalkit.core.errors import UsageError
from evalkit.core.pacing import keep_step
from evalkit.core.result import Purpose, Result
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.scorers import Scoring


@dataclass(frozen=True, slots=True)
class Job:
    case: Case
    trial: int
    purpose: Purpose = "planned"
    # With a trace, the job is only to score it.
    trace: Trace | None = None


class Executor(Protocol):
    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    async def run(self, job: Job) -> tuple[Result, Trace]:
        """Both come with their secrets masked."""

    @property
    def halted(self) -> str | None:
        """Why no further job is worth starting."""

    def take_missed_calls(self) -> list[tuple[str, int]]:
        """The finished trials that have since turned out to have calls that were not seen."""


@dataclass(frozen=True)
class LocalExecutor:
    gateway: Gateway
    scoring: Scoring
    # None where every job brings its trace.
    player: Player | None
    _opened: AsyncExitStack = field(default_factory=AsyncExitStack, init=False)

    async def __aenter__(self) -> Self:
        await self._opened.enter_async_context(self.gateway)
        if self.player:
            self.player.warm_up()
            await self._opened.enter_async_context(self.player.session)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opened.aclose()

    async def run(self, job: Job) -> tuple[Result, Trace]:
        trace = job.trace
        if trace is None:
            assert self.player
            trace = await self.player.play(job.case, job.trial)
            if misuse := self.player.session.misuse:
                raise UsageError(*misuse)
        await keep_step()
        return await self.scoring.score_and_mask(job.case, trace, job.trial, job.purpose)

    @property
    def halted(self) -> str | None:
        return self.gateway.halted

    def take_missed_calls(self) -> list[tuple[str, int]]:
        if self.player is None:
            return []
        taken, self.player.session.missed_calls = self.player.session.missed_calls, []
        return taken
