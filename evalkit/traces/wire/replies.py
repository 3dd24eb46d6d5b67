"""What the model APIs' replies have in common: errors, usage and server-sent events."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evalkit.core.message import Message, Usage
from evalkit.core.trace import Operation
from evalkit.core.unread import unread_keys
from evalkit.text.jsontext import as_text
from evalkit.text.words import shorten
from evalkit.traces.events import Reply
from evalkit.traces.messages import finish_reason
from evalkit.traces.shapes import BadReply, ShapeError, catch_shape_errors, dig

UsageReader = Callable[[dict[str, Any]], Usage | None]

# The provider gave up partway, so the text is not what the model would have said.
_ABANDONED = ("insufficient_system_resource", "aborted", "abort", "error", "failed", "cancelled")
_UNFINISHED = ("queued", "in_progress")

_BODY_KEYS = {
    *("id", "object", "created", "model", "usage", "choices", "content", "output", "output_text"),
    # What the Responses API repeats of the request.
    *("tools", "instructions", "text", "prompt", "input"),
}

CUT_OFF = "the model's stream ended before it gave a finish reason"


class ReportedError(BadReply):
    """An error in the body or the stream of a reply that began well."""

    def __init__(self, error: Any) -> None:
        self.error = error
        self.said = shorten(as_text(dig(error, "message") or error), 300)
        super().__init__(f"the model's reply is an error: {self.said}")


def _read_usage(count: UsageReader, usage: Any) -> Usage | None:
    """Counts that make no sense are unknown, and the rest of the reply stands."""
    try:
        with catch_shape_errors():
            return count(usage or {})
    except ShapeError:
        return None


def build_reply(
    messages: Sequence[Message],
    body: dict[str, Any],
    reason: Any,
    count: UsageReader,
    operations: Sequence[Operation] = (),
) -> Reply:
    """The last of a body's messages is the reply. Any before it are the provider's own tool calls."""
    if reason in _ABANDONED + _UNFINISHED:
        raise BadReply(f"the provider did not finish the reply: {reason}")
    if not messages or messages[-1].role != "assistant":
        messages = [*messages, Message(role="assistant")]
    measured = {
        "id": body.get("id"),
        "model": body.get("model") or None,
        "finish_reason": finish_reason(reason),
        "usage": _read_usage(count, body.get("usage")),
        "hosted": messages[:-1],
        "operations": operations,
        "unread": [*messages[-1].unread, *unread_keys(body, _BODY_KEYS)],
    }
    return Reply.model_validate(vars(messages[-1]) | measured)


# Not `splitlines`, which also cuts at separators that JSON strings may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")


def read_events(stream: str) -> Iterator[tuple[str, str]]:
    """Each event's name and data. Spaces are kept, since the data may be a piece of a sentence."""
    name, data = "", list[str]()
    for line in (*_LINE_END.split(stream), ""):
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "error":
            # llama.cpp sends an error as a field of its own.
            data.append(f'{{"error": {value}}}')
        elif field == "event":
            name = value.strip()
        elif not line:
            if data and data[0].strip() != "[DONE]":
                yield name, "\n".join(data)
            name, data = "", []
