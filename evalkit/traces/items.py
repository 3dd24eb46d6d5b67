"""The items of the Responses API: what Chat Completions puts in one message comes as several."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from evalkit.core.jsontext import to_json
from evalkit.core.message import Message
from evalkit.core.thinking import split_thinking
from evalkit.core.trace import Operation
from evalkit.core.unread import Unread, unread_keys
from evalkit.traces.calls import Made
from evalkit.traces.parts import read_parts, unread_other
from evalkit.traces.shapes import dig

# LangChain and others give a message's role as its type.
_ROLE_TYPES = (
    "human",
    "user",
    "ai",
    "assistant",
    "AIMessageChunk",
    "system",
    "tool",
    "function",
    "constructor",
)
_MESSAGE_KEYS = frozenset(("type", "id", "role", "content", "status", "phase"))


def is_item(entry: dict[str, Any]) -> bool:
    """Whether this is something the model wrote or a tool answered, in the Responses API's spelling."""
    kind = entry.get("type")
    if kind == "message":
        # Anthropic's replies have this type too, and other keys.
        parts = entry.get("content")
        plain = isinstance(parts, list) and all(dig(p, "type") in ("output_text", "refusal") for p in parts)
        return entry.get("role") == "assistant" and plain and _MESSAGE_KEYS.issuperset(_stated(entry))
    return (
        isinstance(kind, str)
        and ("role" not in entry or kind == "additional_tools")
        and kind not in _ROLE_TYPES
    )


class Items(NamedTuple):
    messages: list[Message]
    # The items of a kind that is not known.
    unknown: list[Operation]
    unread: list[Unread]


def read_items(items: Iterable[dict[str, Any]]) -> Items:
    messages: list[Message] = []
    unknown: list[Operation] = []
    unread: list[Unread] = []
    reply = _Reply()
    for item in items:
        kind = item.get("type") or "message"
        if kind in ("message", "reasoning"):
            said = item.get("content") or item.get("summary") or []
            content = read_parts(said if isinstance(said, list) else [said])
            reply.texts += ["".join(content.texts)] if kind == "message" else []
            reply.thoughts += content.texts if kind == "reasoning" else []
            unread += [*content.unread, *unread_keys(item, (*_MESSAGE_KEYS, "summary"))]
        elif (content := read_parts([item])).results:
            messages += [*reply.messages(), *content.results]
            reply = _Reply()
        elif content.calls or content.hosted:
            unread += content.unread
        else:
            unknown.append(Operation(name=kind, kind="item", output=to_json(item)))
            unread += unread_other(kind, item, "item")
        reply.calls += content.calls
        reply.hosted += content.hosted
    return Items(messages + reply.messages(), unknown, unread)


def with_unread(messages: list[Message], unread: list[Unread]) -> list[Message]:
    """The last message carries what was not read, since that belongs to none of them."""
    if not unread:
        return messages
    *earlier, last = messages or [Message(role="assistant")]
    return [*earlier, last.model_copy(update={"unread": (*last.unread, *unread)})]


def _stated(entry: dict[str, Any]) -> list[str]:
    return [key for key, value in entry.items() if value is not None or key == "stop_reason"]


class _Reply:
    def __init__(self) -> None:
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[Made] = []
        self.hosted: list[Made] = []

    def messages(self) -> list[Message]:
        messages = []
        for made in self.hosted:
            messages.append(Message(role="assistant", tool_calls=(made.call,), by_code=True))
            messages += [made.result] if made.result else []
        thought, text = split_thinking("\n\n".join(filter(None, self.texts)))
        reasoning = "\n".join(filter(None, (*self.thoughts, thought))) or None
        if self.texts or self.calls or reasoning:
            calls = tuple(made.call for made in self.calls)
            messages.append(
                Message(role="assistant", content=text or None, reasoning=reasoning, tool_calls=calls)
            )
        return messages + [made.result for made in self.calls if made.result]
