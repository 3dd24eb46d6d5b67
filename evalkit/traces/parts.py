"""The parts of a message's content, as each provider and framework spells them."""

import re
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import Message, ToolCall
from evalkit.traces.shapes import dig, first

_TEXTS = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "json"}
_THOUGHTS = {"thinking", "reasoning", "redacted_thinking"}
_CALLS = {"tool_use", "tool_call", "tool-call", "function_call"}
_HOSTED_CALLS = {"server_tool_use", "mcp_tool_use", "server_tool_call"}
_RESULTS = ("tool_result", "tool-result", "tool_call_response", "tool-return")
# Gemini and Bedrock name a part by its only key.
_KEYED = {
    "function_call": "tool_call",
    "functionCall": "tool_call",
    "toolUse": "tool_call",
    "function_response": "tool_result",
    "functionResponse": "tool_result",
    "toolResult": "tool_result",
    "reasoningContent": "reasoning",
}
_CALL_ID = ("tool_use_id", "toolUseId", "toolCallId", "tool_call_id", "call_id", "id")
_THINK_BLOCK = re.compile(r"\s*<(think|thinking)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL)
# Some chat templates open the block in the prompt. Alone on its line, the tag is not being quoted.
_THINK_END = re.compile(r"^</think>[ \t]*$\s*", re.MULTILINE)


@dataclass(slots=True)
class Content:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    # Calls that the provider ran itself, within the reply.
    hosted: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    # The kinds of part that have no text, such as images.
    others: list[str] = field(default_factory=list)


def read_parts(parts: list[Any]) -> Content:
    content = Content()
    for raw in parts:
        kind, part = _kind_of(raw)
        if kind in _TEXTS:
            content.texts.append(as_text(first(part, "text", "content", "refusal", "json") or ""))
        elif kind in _THOUGHTS:
            thought = first(part, "thinking", "text", "content", "reasoning")
            content.thoughts.append(as_text(thought or dig(part, "reasoningText", "text") or ""))
        elif kind in _CALLS:
            content.calls.append(_call(part))
        elif kind in _HOSTED_CALLS:
            content.hosted.append(_call(part))
            content.texts += ["\n\n"] if content.texts and content.texts[-1] != "\n\n" else []
        elif kind.endswith(_RESULTS):
            content.results.append(_result(part))
        else:
            content.others.append(kind)
    return content


def holds_results(content: Any) -> bool:
    """Whether a tool message wraps its results in parts, and is not the result itself."""
    return isinstance(content, list) and any(_kind_of(part)[0].endswith(_RESULTS) for part in content)


def result_text(value: Any) -> str:
    """A tool's result, without the wrapping of text parts."""
    if isinstance(value, str):
        return value
    if are_plain_parts(value):
        return "\n".join(as_text(first(part, "text", "json", "content")) for part in value)
    return Message(role="tool", content=value).text


def split_thinking(text: str) -> tuple[str, str]:
    """The reasoning that a model wrote inline, and its answer."""
    if block := _THINK_BLOCK.match(text):
        return block[2].strip(), text[block.end() :]
    if "</think>" in text and "<think>" not in text and (end := _THINK_END.search(text)):
        return text[: end.start()].strip(), text[end.end() :]
    return "", text


def are_plain_parts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_plain, value))


def _is_plain(part: Any) -> bool:
    return isinstance(part, dict) and (
        part.keys() in ({"text"}, {"json"}) or (part.keys() == {"type", "content"} and part["type"] == "text")
    )


def _kind_of(part: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(part, dict):
        return "text", {"text": part}
    if isinstance(kind := first(part, "type", "part_kind"), str):
        return kind, part
    for key, kind in _KEYED.items():
        if isinstance(part.get(key), dict):
            return kind, part[key]
    if isinstance(part.get("text"), str):
        return "reasoning" if part.get("thought") else "text", part
    return next((key for key, value in part.items() if value is not None), "empty"), part


def _call(part: dict[str, Any]) -> ToolCall:
    named = part["function"] if isinstance(part.get("function"), dict) else part
    function = {
        "name": first(named, "name", "toolName", "tool_name"),
        "arguments": first(named, "input", "arguments", "args"),
    }
    return ToolCall.model_validate({"id": first(part, *_CALL_ID), "function": function})


def _result(part: dict[str, Any]) -> Message:
    value = first(part, "content", "response", "result", "output")
    failed = bool(first(part, "is_error", "isError")) or part.get("status") == "error"
    if part.get("type") == "tool-result" and isinstance(value, dict) and value.keys() == {"type", "value"}:
        value, failed = value["value"], failed or str(value["type"]).startswith("error")
    return Message(
        role="tool",
        tool_call_id=first(part, *_CALL_ID),
        name=first(part, "name", "toolName", "tool_name"),
        content=None if value is None else result_text(value),
        is_error=failed or str(dig(value, "type")).endswith("_tool_result_error"),
    )
