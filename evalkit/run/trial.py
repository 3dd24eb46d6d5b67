"""One trial, from its case to its result."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evalkit.agents import Agent
from evalkit.agents.conversation import Conversation
from evalkit.agents.endings import ending_at_deadline, ending_of
from evalkit.agents.fixture import Fixture, World
from evalkit.agents.simulated_user import UserSimulator
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial
from evalkit.core.case import Case
from evalkit.core.message import total_usage
from evalkit.core.objects import describe_exception
from evalkit.core.result import Result
from evalkit.core.trace import Ending, Trace
from evalkit.errors import Undecided, UsageError
from evalkit.llm.request import working_on
from evalkit.run.jobs import LOCK_WAS_HELD, HeldUp, Job
from evalkit.scorers import Scoring

_CLEAN_UP_SECONDS = 30
# For a cancellation that the agent's loop has just sent to arrive.
_CANCELLING_SECONDS = 0.01
_ABOUT_TIME = ("ending", "max_seconds")


async def run_trial(
    job: Job, agent: Agent, fixture: Fixture | None, session: Session, scoring: Scoring
) -> tuple[Result | None, Trace]:
    """Run the agent on one case, under the deadline, and score what it did.

    Raises HeldUp if it missed the deadline while others kept it from running.
    """
    case, helpers, held_up = job.case, _Helpers(), None
    with working_on(case):
        trial = Trial(session, case.id, job.trial, case.mocks)
        conversation, world = Conversation(agent, trial), World(fixture, trial.user_code)
        fields: dict[str, Any] = {}
        trial.claim()
        try:
            async with asyncio.timeout(session.settings.timeout) as deadline:
                with helpers.run("the fixture"):
                    trial.world = await world.open(case.setup)
                with trial.mark_running():
                    await _converse(case, conversation, trial, helpers, fields)
                with helpers.run("the fixture"):
                    if (state := await world.read_state()) is not None:
                        fields["state"] = state
            ending, detail = await _find_abandoned_call(trial) or conversation.ending
        except Exception as error:  # noqa: BLE001 - whatever the agent raises ends its trial, not the run
            if deadline.expired():
                ending, detail, held_up = await _explain_overrun(trial, helpers)
            else:
                ending, detail = await _find_abandoned_call(trial) or ending_of(error)
        finally:
            await _clean_up(trial, world)
    session.note_new_variables()
    if session.misuse:
        raise UsageError(*session.misuse)
    if reason := trial.error or trial.mocks.undecided or trial.model_calls.outage:
        ending, detail = Ending.ERROR, str(reason)
    trace = conversation.build_trace(ending, detail, **fields)
    if not (job.should_score or held_up):
        return None, trace
    result, trace = await scoring.score_and_mask(case, trace, job.trial, job.purpose)
    if held_up and not job.alone and session.settings.concurrency > 1 and not _has_done_wrong(result):
        raise held_up
    return result, trace


class _Helpers:
    """The fixture and the simulated user. What goes wrong in them is not the agent's fault."""

    def __init__(self) -> None:
        self.at_work: str | None = None

    @contextmanager
    def run(self, helper: str) -> Iterator[None]:
        self.at_work = helper
        try:
            yield
        except Undecided:
            raise
        except Exception as error:  # noqa: BLE001 - the user's code
            raise Undecided(f"{helper} failed: {describe_exception(error)}") from None
        self.at_work = None


async def _converse(
    case: Case, conversation: Conversation, trial: Trial, helpers: _Helpers, fields: dict[str, Any]
) -> None:
    """Give the agent the case's own turns, and then the simulated user's."""
    for input in case.inputs:
        if not await conversation.take_turn(input):
            return
    if case.user:
        user = UserSimulator(trial.session.gateway, case.user, trial.number)
        for _ in range(len(case.inputs), case.user.max_turns):
            with helpers.run("the simulated user"):
                input = await user.next_input(trial.messages)
            fields["simulated_user_usage"] = total_usage(user.usages)
            if input is None or not await conversation.take_turn(input):
                return


async def _find_abandoned_call(trial: Trial) -> tuple[Ending, str] | None:
    """It is an error if the agent stopped waiting for its model."""
    calls = trial.model_calls
    if calls.in_flight:
        await asyncio.sleep(_CANCELLING_SECONDS)
    return (Ending.ERROR, why) if (why := calls.given_up) else None


async def _explain_overrun(trial: Trial, helpers: _Helpers) -> tuple[Ending, str, HeldUp | None]:
    """Say whose fault the missed deadline is, and whether it may be another trial's."""
    timeout = trial.session.settings.timeout
    ending, detail = ending_at_deadline(trial)
    try:
        stalled, blocked = await trial.user_code.measure_delays()
    except Undecided as error:
        return Ending.ERROR, str(error), None
    if helpers.at_work:
        ending, detail = Ending.ERROR, f"{helpers.at_work} was still at work when the deadline came"
    if stalled > timeout / 2:
        return ending, detail + LOCK_WAS_HELD, HeldUp(by_overrun=stalled > timeout)
    return ending, detail, HeldUp(by_overrun=False) if blocked > timeout / 2 else None


def _has_done_wrong(result: Result) -> bool:
    """Whether a trial that was cut short fails for more than its time."""
    return any(check.status == "fail" and check.name not in _ABOUT_TIME for check in result.checks)


async def _clean_up(trial: Trial, world: World) -> None:
    try:
        await trial.end_background()
        await world.close(_CLEAN_UP_SECONDS)
    except Exception as error:  # noqa: BLE001 - the user's code
        trial.error = f"the fixture's clean-up failed: {describe_exception(error)}"
    finally:
        trial.user_code.release()
        # What adapters keep there refers back to the trial, which would else wait for the garbage collector.
        trial.memory.clear()
