"""Plays one trial of a case from its set-up to its clean-up, under the deadline, and gives the trace."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from evalkit.agents.base import Agent
from evalkit.agents.conversation import Conversation
from evalkit.agents.endings import ending_at_deadline, ending_of
from evalkit.agents.fixture import Fixture, World
from evalkit.agents.simulated_user import UserSimulator
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial
from evalkit.core.case import Case
from evalkit.core.errors import Undecided
from evalkit.core.objects import describe_exception
from evalkit.core.trace import Ending, Trace
from evalkit.core.usage import total_usage
from evalkit.llm.request import working_on

_STARTS = 4
_CLEAN_UP_SECONDS = 30
# For a cancellation that the agent's loop has just sent to arrive.
_CANCELLING_SECONDS = 0.01
_HELD_UP = (
    Ending.ERROR,
    "other trials kept blocking the event loop that this one needed; "
    "an agent that makes blocking calls must be a plain function, and not async",
)


@dataclass(frozen=True)
class Player:
    agent: Agent
    fixture: Fixture | None
    session: Session

    def problems(self, cases: Sequence[Case]) -> list[str]:
        """What stands in the way of a run, whichever case is at fault."""
        simulated = any(case.user for case in cases)
        user = self.session.gateway.model(self.session.settings.user, "user")
        return self.agent.problems(self.session) + (user.problems() if simulated else [])

    def warm_up(self) -> None:
        """Imports that take a second or so, which would else count against the first trials' deadlines."""
        if self.session.endpoint.is_set or self.session.settings.mode != "live":
            for module in self.agent.slow_imports:
                import_module(module)

    async def play(self, case: Case, number: int) -> Trace:
        for _ in range(_STARTS):
            with working_on(case):
                trace = await _Attempt(self, case, number).play()
            if (trace.ending, trace.ending_detail) != _HELD_UP:
                break
        return trace


def case_problems(case: Case, agent: Agent, has_fixture: bool) -> list[str]:
    """What a case asks for that this agent or project cannot give."""
    problems = [
        f"the mock of {tool!r} cannot take effect: only tools of the built-in loop, and those marked "
        f"@evalkit.tool, can be mocked (here: {', '.join(sorted(agent.watched_tools)) or 'none'})"
        for tool in case.mocks
        if tool not in agent.watched_tools
    ]
    if case.setup is not None and not has_fixture:
        problems.append("`setup` needs a fixture: name one as `fixture` in the settings")
    return problems


class _Attempt:
    def __init__(self, player: Player, case: Case, number: int) -> None:
        self._player = player
        self._case = case
        self._trial = Trial(player.session, case.id, number, case.mocks)
        self._conversation = Conversation(player.agent, self._trial)
        self._world = World(self._trial.lane)
        self._known: dict[str, Any] = {}
        # Who is at work, if not the agent.
        self._helper: str | None = None

    async def play(self) -> Trace:
        trial = self._trial
        trial.claim()
        try:
            ending, detail = await self._play_to_the_deadline()
        finally:
            await self._clean_up()
        if reason := trial.spoiled or trial.mocks.undecided or trial.model_calls.outage:
            ending, detail = Ending.ERROR, str(reason)
        return self._conversation.trace(ending=ending, ending_detail=detail, **self._known)

    async def _play_to_the_deadline(self) -> tuple[Ending, str]:
        deadline = asyncio.timeout(self._player.session.settings.timeout)
        try:
            async with deadline:
                await self._set_up()
                with self._trial.live():
                    await self._converse()
                await self._read_state()
        except Exception as error:  # noqa: BLE001 - whatever the agent raises ends its trial, not the run
            if deadline.expired():
                return await self._overrun()
            return await self._unless_given_up(ending_of(error))
        return await self._unless_given_up(self._conversation.ending)

    async def _unless_given_up(self, ending: tuple[Ending, str]) -> tuple[Ending, str]:
        calls = self._trial.model_calls
        if calls.in_flight:
            await asyncio.sleep(_CANCELLING_SECONDS)
        return (Ending.ERROR, why) if (why := calls.given_up) else ending

    async def _overrun(self) -> tuple[Ending, str]:
        if self._helper:
            return Ending.ERROR, f"{self._helper} was still at work when the deadline came"
        ending = ending_at_deadline(self._trial)
        timeout = self._player.session.settings.timeout
        try:
            return _HELD_UP if await self._trial.lane.was_held_up(timeout) else ending
        except Undecided as error:
            return Ending.ERROR, str(error)

    async def _converse(self) -> None:
        inputs = [turn.input for turn in self._case.turns] or [self._case.input]
        for input in inputs:
            await self._conversation.take_turn(input)
            if self._conversation.ending[0] is not Ending.COMPLETED:
                return
        if user := self._case.user:
            session = self._player.session
            simulator = UserSimulator(
                session.gateway.model(session.settings.user, "user"), user, self._trial.number
            )
            for _ in range(len(inputs), user.max_turns):
                with self._helped_by("the simulated user"):
                    input = await simulator.next_input(self._trial.messages)
                self._known["simulated_user_usage"] = total_usage(simulator.usages)
                if input is None:
                    return
                await self._conversation.take_turn(input)

    async def _set_up(self) -> None:
        if self._player.fixture:
            with self._helped_by("the fixture"):
                await self._world.open(self._player.fixture, self._case.setup)
            self._trial.world = self._world.value

    async def _read_state(self) -> None:
        if self._player.fixture:
            with self._helped_by("the fixture"):
                if (state := await self._world.state()) is not None:
                    self._known["state"] = state

    async def _clean_up(self) -> None:
        try:
            await self._trial.end_background()
            if self._player.fixture:
                await asyncio.wait_for(self._world.close(), _CLEAN_UP_SECONDS)
        except Exception as error:  # noqa: BLE001 - the user's code
            self._trial.spoiled = f"the fixture's clean-up failed: {describe_exception(error)}"
        finally:
            self._trial.lane.release()

    @contextmanager
    def _helped_by(self, helper: str) -> Iterator[None]:
        """What goes wrong in here is not the agent's fault."""
        self._helper = helper
        try:
            yield
        except Undecided:
            raise
        except Exception as error:  # noqa: BLE001 - the user's code
            raise Undecided(f"{helper} failed: {describe_exception(error)}") from None
        self._helper = None
