"""One trial while it runs: all that the agent may touch, and nothing of what is expected of it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from evalkit.agents.mocks import Mocks
from evalkit.agents.model_calls import ModelCalls
from evalkit.agents.session import Session
from evalkit.agents.threads import Lane
from evalkit.core.case import MockRule
from evalkit.core.message import Message


@dataclass(slots=True)
class ToolRun:
    """A tool call as evalkit saw it run, which a model may or may not have asked for."""

    name: str
    arguments: str | None
    # How many model replies the trial had had by then.
    after_replies: int
    result: str | None = None
    is_error: bool = False
    seconds: float | None = None


class Trial:
    def __init__(
        self, session: Session, case_id: str, number: int, mocks: Mapping[str, Sequence[MockRule]]
    ) -> None:
        self.session = session
        self.case_id = case_id
        self.number = number
        self.mocks = Mocks(mocks)
        self.lane = Lane(session.threads)
        self.model_calls = ModelCalls(session, number)
        self.tool_runs: list[ToolRun] = []
        # The earlier turns.
        self.messages: list[Message] = []
        # What the fixture made for this trial.
        self.world: Any = None
        # Whatever an adapter keeps from one turn to the next.
        self.memory: dict[object, Any] = {}
        self.model_was_read = False
        # Calls were made that could not be told from another trial's.
        self.missed_calls = False
        # Why the trial cannot be judged, whatever the agent makes of it.
        self.spoiled: str | None = None

    @property
    def history(self) -> list[dict[str, Any]]:
        """The earlier turns in OpenAI's chat form, without the agent's own prompt."""
        return [message.to_chat() for message in self.messages if message.role != "system" or message.given]

    @contextmanager
    def running_tool(self, name: str, arguments: str | None) -> Iterator[ToolRun]:
        """Inside, set the `result`. An exception is noted as the result, and raised on."""
        if self.model_calls.closed:
            raise RuntimeError("the trial is over")
        run = ToolRun(name, arguments, len(self.model_calls.answers))
        self.tool_runs.append(run)
        started = time.monotonic()
        try:
            yield run
        except Exception as error:
            run.result, run.is_error = f"Error: {str(error) or type(error).__name__}", True
            raise
        finally:
            run.seconds = round(time.monotonic() - started, 3)

    @contextmanager
    def live(self) -> Iterator[None]:
        token = _current.set(self)
        _live.add(self)
        try:
            yield
        finally:
            self.model_calls.closed = True
            _live.discard(self)
            _current.reset(token)


_current: ContextVar[Trial] = ContextVar("trial")
_live: set[Trial] = set()


def possible_trials() -> list[Trial]:
    """The trial on whose behalf this code runs or, in a thread that carries no context, every live one."""
    trial = _current.get(None)
    return [trial] if trial else list(_live)
