"""One model call: what was sent and what came back."""

from dataclasses import dataclass
from typing import Any

from evalkit.core.errors import Undecided
from evalkit.core.message import Message
from evalkit.core.trace import Operation


class BadReply(Undecided):
    """A reply that is broken, cut off in transit, or reports an error."""


@dataclass(frozen=True, slots=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[dict[str, Any], ...] = ()
    model: str | None = None
    # The reply or conversation that the server holds. With it, `messages` are only the new ones.
    continues: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | None):
            raise ValueError("`model` must be text")


class Reply(Message):
    """A reply with what else came in its body, which `weave` moves to its place in the trace."""

    id: str | None = None
    # Calls that the provider ran itself, and their results. They are not the client's to run.
    hosted: tuple[Message, ...] = ()
    operations: tuple[Operation, ...] = ()


@dataclass(frozen=True, slots=True)
class Exchange:
    request: Request
    reply: Message | None
