"""The items of the Responses API: what Chat Completions puts in one message comes as several."""

from collections.abc import Iterable
from typing import Any

from evalkit.core.jsontext import to_json
from evalkit.core.message import Message, ToolCall
from evalkit.core.trace import Operation
from evalkit.traces.parts import read_parts, result_text, split_thinking
from evalkit.traces.shapes import dig, first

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
_BOOKKEEPING = ("type", "id", "call_id", "status", "error")
_OUTCOMES = ("output", "outputs", "results", "result")


def is_item(entry: dict[str, Any]) -> bool:
    """Whether this is something the model wrote or a tool answered, in the Responses API's spelling."""
    kind = entry.get("type")
    if kind == "message":
        # Anthropic's replies have this type too, and always say why they stopped.
        parts = entry.get("content")
        plain = isinstance(parts, list) and all(dig(p, "type") in ("output_text", "refusal") for p in parts)
        return entry.get("role") == "assistant" and plain and "stop_reason" not in entry
    return isinstance(kind, str) and "role" not in entry and kind not in _ROLE_TYPES


def read_items(items: Iterable[dict[str, Any]]) -> tuple[list[Message], list[Operation]]:
    """The messages, and the items of a kind that is not known."""
    messages: list[Message] = []
    unknown: list[Operation] = []
    reply = _Reply()
    for item in items:
        kind = item.get("type") or "message"
        if kind == "message":
            content = item.get("content") or []
            reply.texts.append(content if isinstance(content, str) else "".join(read_parts(content).texts))
        elif kind == "reasoning":
            reply.thoughts += read_parts(item.get("content") or item.get("summary") or []).texts
        elif kind.endswith(("_call_output", "tool_result")):
            messages += [*reply.messages(), _result(item)]
            reply = _Reply()
        elif kind in ("function_call", "tool_call", "tool_use"):
            reply.calls += read_parts([item]).calls
        elif kind.endswith("_call") and item.get("call_id"):
            reply.calls.append(_call(item))
        elif kind.endswith("_call"):
            reply.hosted.append(item)
        else:
            unknown.append(Operation(name=kind, kind="item", output=to_json(item)))
    return messages + reply.messages(), unknown


class _Reply:
    def __init__(self) -> None:
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[ToolCall] = []
        self.hosted: list[dict[str, Any]] = []

    def messages(self) -> list[Message]:
        messages = []
        for item in self.hosted:
            messages += [Message(role="assistant", tool_calls=(_call(item),), by_code=True), _result(item)]
        thought, text = split_thinking("\n\n".join(filter(None, self.texts)))
        reasoning = "\n".join(filter(None, (*self.thoughts, thought))) or None
        if self.texts or self.calls or reasoning:
            calls = tuple(self.calls)
            messages.append(
                Message(role="assistant", content=text or None, reasoning=reasoning, tool_calls=calls)
            )
        return messages


def _call(item: dict[str, Any]) -> ToolCall:
    kind = item["type"]
    if kind == "mcp_call":
        function = {"name": item.get("name"), "arguments": item.get("arguments")}
    elif kind == "custom_tool_call":
        function = {"name": item.get("name"), "arguments": {"input": item.get("input")}}
    else:
        stated = {key: value for key, value in item.items() if key not in _BOOKKEEPING + _OUTCOMES}
        function = {"name": kind.removesuffix("_call"), "arguments": item.get("action") or stated}
    return ToolCall.model_validate({"id": first(item, "call_id", "id"), "function": function})


def _result(item: dict[str, Any]) -> Message:
    outcome = item.get("error") or first(item, *_OUTCOMES, "content")
    if item["type"] == "image_generation_call" and not item.get("error"):
        outcome = "[image]"
    return Message(
        role="tool",
        tool_call_id=first(item, "call_id", "tool_use_id", "id"),
        content=None if outcome is None else result_text(outcome),
        is_error=bool(item.get("error")) or item.get("status") == "failed",
    )
