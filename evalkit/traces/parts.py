"""Reads the parts of a message's content, and the Responses API's items, which are parts on their own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalkit.core.message import Message
from evalkit.core.trace import Operation
from evalkit.core.unread import Unread, to_snake_case, unread_keys, unread_part
from evalkit.text.jsontext import as_text, to_json
from evalkit.text.thinking import split_thinking
from evalkit.traces.calls import CALL_KEYS, ParsedCall, read_builtin_call, read_call, read_result
from evalkit.traces.shapes import decode_json, dig, first

# Kinds of part, in snake_case.
_TEXTS = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "json"}
_THOUGHTS = {"thinking", "reasoning", "redacted_thinking", "reasoning_content"}
_CALLS = {"tool_use", "tool_call", "function_call", "tool_invocation", "dynamic_tool", "invalid_tool_call"}
_HOSTED_CALLS = {
    "server_tool_use",
    "mcp_tool_use",
    "server_tool_call",
    "builtin_tool_call",
    "executable_code",
}
_RESULTS = (
    "tool_result",
    "tool_error",
    "tool_return",
    "tool_call_response",
    "function_response",
    "code_execution_result",
    "_call_output",
)
# Media, sources, markers and lists of tools. The calls of a `program` come as items of their own.
_NO_CALLS = re.compile(
    r"""(input_|output_|reasoning_|uploaded_)?(image|audio|video|speech|file|document|binary|source|citations?)
          (_(url|file|data|document|content))?
      | (url|file)_citation
      | inline_data | text_plain | search_result | container_upload | cache_point | guard_content
      | step_(start|finish|end) | compaction\w* | configuration_update | fallback | empty
      | (mcp|tool)_approval_response | tool_approval_request | program(_output)? | redacted_reasoning
      | mcp_list_tools | mcp_tool_listing | additional_tools
      | tool_(reference|addition|removal|search_output)""",
    re.VERBOSE,
)
# Gemini and Bedrock name a part by its only key.
_KEYED = {"function_call", "tool_use", "function_response", "tool_result", "reasoning_content"}
_KEYED |= {"executable_code", "code_execution_result"}
_TEXT_KEYS = ("text", "content", "refusal", "json", "thinking", "reasoning", "summary")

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


@dataclass(slots=True)
class Content:
    """A message's parts, sorted by kind."""

    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ParsedCall] = field(default_factory=list)
    # Calls that the provider ran itself, within the reply.
    hosted: list[ParsedCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    # The kinds of part that have no text, such as images.
    others: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)


def read_parts(parts: list[Any], *, by_agent: bool = True) -> Content:
    """Every part is read, or known to hold no call, or noted as unread."""
    content = Content()
    for raw in parts:
        stated, part = _kind_of(raw)
        kind = to_snake_case(stated)
        if part is not raw and isinstance(raw, dict) and stated in raw:
            content.unread += unread_keys(raw, (stated,))
        if kind in _TEXTS:
            content.texts.append(as_text(first(part, *_TEXT_KEYS[:4]) or ""))
            content.unread += unread_keys(part, _TEXT_KEYS) if len(part) > 2 else []
        elif kind in _THOUGHTS:
            thought = first(part, "thinking", "text", "content", "reasoning")
            content.thoughts.append(as_text(thought or dig(part, "reasoningText", "text") or ""))
            content.unread += unread_keys(part, (*_TEXT_KEYS, "reasoningText", "details"))
        elif _is_result(kind, part):
            content.results.append(_result(kind, part))
            content.unread += unread_keys(part, CALL_KEYS)
        elif parsed := _call(stated, part):
            _add_call(content, kind, part, parsed)
        else:
            content.others.append(stated)
            content.unread += (
                unread_other(stated, part) if by_agent else unread_keys({stated: part}, (), "part")
            )
    return content


def unread_other(stated: str, part: dict[str, Any], what: str = "part") -> list[Unread]:
    """What could be a call in a part or item that is none of text, thought, call and result."""
    kind = to_snake_case(stated)
    if kind == "mcp_approval_request" or kind.startswith("data_"):
        return unread_keys({stated: part}, (), what)  # it may only announce or repeat a call that is read
    if _NO_CALLS.fullmatch(kind):
        return unread_keys(part, ("tools", "tool", "toolCall", "code", "result", "isAutomatic"))
    return unread_part(stated, part, what)


def split_steps(parts: list[Any]) -> list[list[Any]]:
    """Split a UI message, which holds a whole turn, at step markers and at text after a tool's result."""
    steps: list[list[Any]] = [[]]
    called = answered = False
    number = None
    for raw in parts:
        stated, part = _kind_of(raw)
        kind = to_snake_case(stated)
        parsed = None if kind in _TEXTS | _HOSTED_CALLS or _is_result(kind, part) else _call(stated, part)
        before, number = number, dig(part, "toolInvocation", "step") if parsed else number
        is_words = kind in _TEXTS | _THOUGHTS and any(part.get(key) for key in _TEXT_KEYS)
        if (called and (kind == "step_start" or before != number)) or (answered and is_words):
            steps.append([])
            called = answered = False
        steps[-1].append(raw)
        if parsed and not _is_hosted(kind, part):
            called, answered = True, answered or parsed.result is not None
        answered |= called and _is_result(kind, part)
    return steps


def holds_results(content: Any) -> bool:
    """Whether a tool message wraps its results in parts, and is not the result itself."""
    kinds = map(_kind_of, content) if isinstance(content, list) else ()
    return any(
        _is_result(to_snake_case(kind), part) or kind == "tool-approval-response" for kind, part in kinds
    )


def _kind_of(part: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(part, list):
        return "list", {"items": part}
    if not isinstance(part, dict):
        return "text", {"text": part}
    if isinstance(kind := first(part, "type", "part_kind"), str):
        if kind == "non_standard" and isinstance(part.get("value"), dict):  # LangChain
            return _kind_of(part["value"])
        return kind, _unwrap_value(kind, part) if part.keys() == {"type", "value"} else part
    for key, value in part.items():
        if isinstance(value, dict) and to_snake_case(key) in _KEYED:
            return key, value
    if isinstance(part.get("text"), str):
        return "reasoning" if part.get("thought") else "text", {"type": "text"} | part
    return next((key for key, value in part.items() if value is not None), "empty"), part


def _unwrap_value(kind: str, part: dict[str, Any]) -> dict[str, Any]:
    """LLaMA-Factory keeps any part's text under `value`, and a call's as JSON."""
    if kind in _CALLS and isinstance(call := decode_json(part["value"]), dict):
        return call
    return {"type": kind, "text": part["value"]} if kind in _TEXTS | _THOUGHTS else part


def _is_result(kind: str, part: dict[str, Any]) -> bool:
    if kind == "retry_prompt":
        return bool(part.get("tool_name"))
    return kind.endswith(_RESULTS) and not _is_named_for_its_tool(str(part.get("type")), part)


def _is_named_for_its_tool(stated: str, part: dict[str, Any]) -> bool:
    """The AI SDK's `tool-NAME`."""
    is_spelled_so = stated.startswith("tool-") and not stated.startswith(
        ("tool-approval-", "tool-invocation")
    )
    has_no_name = part.keys().isdisjoint(("toolName", "tool_name", "name"))
    if stated in ("tool-call", "tool-result", "tool-error", "tool-return"):
        return has_no_name and str(part.get("state")).startswith(("input-", "output-")) and "input" in part
    return is_spelled_so and not part.keys().isdisjoint(("toolCallId", "tool_call_id", "state", "input"))


def _is_hosted(kind: str, part: dict[str, Any]) -> bool:
    if kind in _CALLS or str(part.get("type")).startswith("tool-"):
        return bool(part.get("providerExecuted")) and "state" not in part
    return not part.get("call_id")


def _call(stated: str, part: dict[str, Any]) -> ParsedCall | None:
    kind = to_snake_case(stated)
    if _is_named_for_its_tool(stated, part):
        return read_call(part | {"name": stated.removeprefix("tool-")})
    if kind == "executable_code":
        return read_call({"name": "code_execution", "arguments": part.get("executable_code", part)})
    if kind in _CALLS | _HOSTED_CALLS:
        return read_call(part)
    if stated.endswith("_call") and "type" in part:
        return ParsedCall(read_builtin_call(part), None if part.get("call_id") else read_result(part))
    return None


def _add_call(content: Content, kind: str, part: dict[str, Any], parsed: ParsedCall) -> None:
    if _is_hosted(kind, part):
        content.hosted.append(parsed)
        content.texts += ["\n\n"] if content.texts and content.texts[-1] != "\n\n" else []
    else:
        content.calls.append(parsed)
    if kind in _CALLS | _HOSTED_CALLS or not kind.endswith("_call"):
        content.unread += unread_keys(part, CALL_KEYS | {"partial_json", "argsText"})


def _result(kind: str, part: dict[str, Any]) -> Message:
    result = read_result(part)
    return result.model_copy(update={"is_error": True}) if kind in ("retry_prompt", "tool_error") else result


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
    reply = _ItemReply()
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
            reply = _ItemReply()
        elif content.calls or content.hosted:
            unread += content.unread
        else:
            unknown.append(Operation(name=kind, kind="item", output=to_json(item)))
            unread += unread_other(kind, item, "item")
        reply.calls += content.calls
        reply.hosted += content.hosted
    return Items(messages + reply.messages(), unknown, unread)


def attach_unread(messages: list[Message], unread: list[Unread]) -> list[Message]:
    """Put the unread places, which belong to no one message, on the last."""
    if not unread:
        return messages
    *earlier, last = messages or [Message(role="assistant")]
    return [*earlier, last.model_copy(update={"unread": (*last.unread, *unread)})]


def _stated(entry: dict[str, Any]) -> list[str]:
    return [key for key, value in entry.items() if value is not None or key == "stop_reason"]


class _ItemReply:
    """Collects the items that make up one reply."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[ParsedCall] = []
        self.hosted: list[ParsedCall] = []

    def messages(self) -> list[Message]:
        messages = []
        for parsed in self.hosted:
            messages.append(Message(role="assistant", tool_calls=(parsed.call,), by_code=True))
            messages += [parsed.result] if parsed.result else []
        thought, text = split_thinking("\n\n".join(filter(None, self.texts)))
        reasoning = "\n".join(filter(None, (*self.thoughts, thought))) or None
        if self.texts or self.calls or reasoning:
            calls = tuple(parsed.call for parsed in self.calls)
            messages.append(
                Message(role="assistant", content=text or None, reasoning=reasoning, tool_calls=calls)
            )
        return messages + [parsed.result for parsed in self.calls if parsed.result]
