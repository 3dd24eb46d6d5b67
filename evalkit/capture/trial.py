"""One trial while it runs: all that the agent may touch, and nothing of what is expected of it."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from evalkit.capture.mocks import Mocks
from evalkit.capture.model_calls import ModelCalls
from evalkit.capture.session import Session
from evalkit.capture.threads import UserCode
from evalkit.core.case import MockRule
from evalkit.core.message import Function, Message, ToolCall
from evalkit.text.terminal import Printed
from evalkit.traces.events import EventLog, ToolCalled, ToolReturned

_THREAD_EXIT_SECONDS = 0.1


class Trial:
    def __init__(
        self, session: Session, case_id: str, number: int, mocks: Mapping[str, Sequence[MockRule]]
    ) -> None:
        self.session = session
        self.case_id = case_id
        self.number = number
        self.mocks = Mocks(mocks)
        self.user_code = UserCode(session.threads)
        self.log = EventLog()
        self.printed = Printed()
        self.model_calls = ModelCalls(session, number, self.log)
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
        self.error: str | None = None
        # The agent returned, and was not cut off.
        self.finished = False
        # The threads and tasks that made its calls while other trials ran.
        self.callers: set[threading.Thread | asyncio.Task[Any]] = set()
        # The trials, by case and number, that ended while those threads might have been serving them.
        self._outlasted: list[tuple[str, int]] = []
        # Tasks on the worker's loop that last as long as the trial, such as one that holds a server.
        self.background: list[asyncio.Task[None]] = []

    @property
    def history(self) -> list[dict[str, Any]]:
        """The earlier turns in OpenAI's chat form, without the agent's own prompt."""
        return [message.to_chat() for message in self.messages if message.role != "system" or message.given]

    def log_tool_call(self, name: str, arguments: str | None) -> ToolCalled:
        called = ToolCalled(ToolCall(function=Function(name=name, arguments=arguments)))
        self.log.append(called)
        return called

    @contextmanager
    def running_tool(self, name: str, arguments: str | None) -> Iterator[ToolReturned]:
        """Log a tool's run. Inside, set the `result`; an exception becomes the result, and is raised on."""
        if self.model_calls.closed:
            raise RuntimeError("the trial is over")
        run, started = ToolReturned(self.log_tool_call(name, arguments)), time.monotonic()
        try:
            yield run
        except Exception as error:
            run.result, run.is_error = f"Error: {str(error) or type(error).__name__}", True
            raise
        finally:
            run.seconds = round(time.monotonic() - started, 3)
            self.log.append(run)

    def claim(self) -> None:
        """From here on, the calling task and all that it starts work for this trial."""
        _owner.set(_Owner(self))

    @contextmanager
    def mark_running(self) -> Iterator[None]:
        """While the agent is at work."""
        self.claim()
        _live.add(self)
        try:
            yield
            self.finished = True
            self._doubt_shared_callers()
        finally:
            self.model_calls.closed = True
            _live.discard(self)
            for other in list(_live):
                if other.callers and other.session is self.session:
                    other._outlasted.append((self.case_id, self.number))
            _owner.set(_Owner(None))

    async def end_background(self) -> None:
        for task in self.background:
            task.cancel()
        if self.background:
            await asyncio.wait(self.background)

    def _doubt_shared_callers(self) -> None:
        """A thread or task that outlives the trial that started it may be serving the other trials too."""
        if any(map(_is_still_at_work, list(self.callers))):
            for trial in (self, *_live):
                trial.missed_calls = True
            self.session.missed_calls += self._outlasted


class _Owner(NamedTuple):
    # None for code that is no agent's, such as a scorer.
    trial: Trial | None
    # Set where all that is known is that the trial started this thread.
    thread: threading.Thread | None = None


_owner: ContextVar[_Owner | None] = ContextVar("owner", default=None)
_live: set[Trial] = set()


def possible_trials() -> list[Trial]:
    """The trial on whose behalf this code runs or, where that cannot be told, each that it may be."""
    if (owner := _owner.get()) is None:
        return list(_live)
    trial, thread = owner
    if trial is None or not (trial in _live or trial.model_calls.closed):
        return []
    if thread and trial.finished:
        # Work that the trial left behind, or a thread that it happened to start for all.
        return [trial, *_live]
    if len(_live) > 1 and (caller := thread or _current_task()):
        trial.callers.add(caller)
    return [trial]


def running_trial() -> Trial | None:
    """The trial that started this code, while its agent is at work."""
    owner = _owner.get()
    return owner.trial if owner and owner.trial in _live else None


@contextmanager
def outside_trials() -> Iterator[None]:
    """The code inside, and all that it starts, works for no trial."""
    token = _owner.set(_Owner(None))
    try:
        yield
    finally:
        _owner.reset(token)


def _current_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def _is_still_at_work(caller: threading.Thread | asyncio.Task[Any]) -> bool:
    if isinstance(caller, asyncio.Task):
        return not (caller.done() or caller.cancelling())
    caller.join(_THREAD_EXIT_SECONDS)
    return caller.is_alive()


def bind_to_trial(job: Callable[..., Any], thread: threading.Thread | None = None) -> Callable[..., Any]:
    """`job`, to be run on another thread for whomever the caller works. `thread` is one made for it alone."""
    owner = _owner.get()
    if owner and thread:
        owner = _Owner(owner.trial, thread)

    def run(*args: Any, **kwargs: Any) -> Any:
        token = _owner.set(owner)
        try:
            return job(*args, **kwargs)
        finally:
            _owner.reset(token)

    return run
