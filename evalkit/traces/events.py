"""What can happen in a trial. Capture and the importers write these events, and `build_trace` reads them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalkit.core.message import Message, ToolCall
from evalkit.core.trace import Ending, Operation, Trace
from evalkit.core.unread import Unread

# Events are compared by identity, since a later one names the earlier one that it is about.


@dataclass(eq=False, slots=True)
class UserTurn:
    """The agent is given an input. The turn lasts until `AgentReturned`."""

    messages: tuple[Message, ...]


@dataclass(eq=False, slots=True)
class Request:
    """A request goes to a model."""

    messages: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...] = ()
    model: str | None = None
    # The reply or conversation that the server holds. With it, `messages` are only the new ones.
    continues: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | None):
            raise ValueError("`model` must be text")


class Reply(Message):
    """A model's message, with what else came in the same body."""

    id: str | None = None
    # Calls that the provider ran itself, and their results. They are not the client's to run.
    hosted: tuple[Message, ...] = ()
    operations: tuple[Operation, ...] = ()


@dataclass(eq=False, slots=True)
class ModelReplied:
    request: Request
    reply: Message


@dataclass(eq=False, slots=True)
class RequestFiltered:
    """The provider's content filter refused the request."""

    request: Request


@dataclass(eq=False, slots=True)
class SenderNamed:
    """A framework says which of its agents sent the request."""

    request: Request
    agent: str


@dataclass(eq=False, slots=True)
class ToolCalled:
    """A tool starts to run. With neither `asked_by` nor `by_code`, its name and arguments tell who asked."""

    call: ToolCall
    # The request whose reply asked for it, and its position among that reply's calls.
    asked_by: tuple[Request, int] | None = None
    # No model asked for it.
    by_code: bool = False
    # The agent that ran it, where there are several.
    agent: str | None = None


@dataclass(eq=False, slots=True)
class ToolReturned:
    called: ToolCalled
    # None: not captured.
    result: str | None = None
    is_error: bool = False
    seconds: float | None = None


@dataclass(eq=False, slots=True)
class AgentAnswered:
    """The agent's code gives the user other words than its model's last reply."""

    text: str


@dataclass(eq=False, slots=True)
class AgentReturned:
    """The turn ends, with the agent's own account of it as `trace_from` reads that."""

    trace: Trace


@dataclass(eq=False, slots=True)
class TrialEnded:
    ending: Ending
    detail: str = ""


Event = (
    UserTurn
    | Request
    | ModelReplied
    | RequestFiltered
    | SenderNamed
    | ToolCalled
    | ToolReturned
    | Operation
    | Unread
    | AgentAnswered
    | AgentReturned
    | TrialEnded
)


class EventLog:
    """One trial's events, in the order in which they happened. Any thread may append."""

    def __init__(self) -> None:
        self._events: list[Event] = []

    def append(self, event: Event) -> None:
        self._events.append(event)

    def since(self, start: int) -> list[Event]:
        return self._events[start:]

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)


class Exchange(NamedTuple):
    """One model call. The reply is None if the call failed."""

    request: Request
    reply: Message | None


def exchange_events(exchanges: Iterable[Exchange]) -> Iterator[Event]:
    """The events of model calls that were made one after another."""
    for request, reply in exchanges:
        yield request
        if reply is not None:
            yield ModelReplied(request, reply)
