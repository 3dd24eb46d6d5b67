"""The parts of a message's content, as each provider and framework spells them."""

import re
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import Message
from evalkit.core.unread import Unread, snake, unread_keys, unread_part
from evalkit.traces.calls import CALL_KEYS, Made, read_builtin_call, read_call, read_result
from evalkit.traces.shapes import dig, first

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


@dataclass(slots=True)
class Content:
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[Made] = field(default_factory=list)
    # Calls that the provider ran itself, within the reply.
    hosted: list[Made] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    # The kinds of part that have no text, such as images.
    others: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)


def read_parts(parts: list[Any], *, by_agent: bool = True) -> Content:
    """Every part is read, or known to hold no call, or noted as unread."""
    content = Content()
    for raw in parts:
        stated, part = _kind_of(raw)
        kind = snake(stated)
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
        elif made := _call(stated, part):
            _add_call(content, kind, part, made)
        else:
            content.others.append(stated)
            content.unread += (
                unread_other(stated, part) if by_agent else unread_keys({stated: part}, (), "part")
            )
    return content


def unread_other(stated: str, part: dict[str, Any], what: str = "part") -> list[Unread]:
    """What could be a call in a part or item that is none of text, thought, call and result."""
    kind = snake(stated)
    if kind == "mcp_approval_request" or kind.startswith("data_"):
        return unread_keys({stated: part}, (), what)  # it may only announce or repeat a call that is read
    if _NO_CALLS.fullmatch(kind):
        return unread_keys(part, ("tools", "tool", "toolCall", "code", "result", "isAutomatic"))
    return unread_part(stated, part, what)


def split_steps(parts: list[Any]) -> list[list[Any]]:
    """A UI message holds all the steps of a turn. One ends at a marker, or at words after a tool's result."""
    steps: list[list[Any]] = [[]]
    called = answered = False
    number = None
    for raw in parts:
        stated, part = _kind_of(raw)
        kind = snake(stated)
        made = None if kind in _TEXTS | _HOSTED_CALLS or _is_result(kind, part) else _call(stated, part)
        before, number = number, dig(part, "toolInvocation", "step") if made else number
        is_words = kind in _TEXTS | _THOUGHTS and any(part.get(key) for key in _TEXT_KEYS)
        if (called and (kind == "step_start" or before != number)) or (answered and is_words):
            steps.append([])
            called = answered = False
        steps[-1].append(raw)
        if made and not _is_hosted(kind, part):
            called, answered = True, answered or made.result is not None
        answered |= called and _is_result(kind, part)
    return steps


def holds_results(content: Any) -> bool:
    """Whether a tool message wraps its results in parts, and is not the result itself."""
    kinds = map(_kind_of, content) if isinstance(content, list) else ()
    return any(_is_result(snake(kind), part) or kind == "tool-approval-response" for kind, part in kinds)


def _kind_of(part: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(part, list):
        return "list", {"items": part}
    if not isinstance(part, dict):
        return "text", {"text": part}
    if isinstance(kind := first(part, "type", "part_kind"), str):
        if kind == "non_standard" and isinstance(part.get("value"), dict):  # LangChain
            return _kind_of(part["value"])
        return kind, part
    for key, value in part.items():
        if isinstance(value, dict) and snake(key) in _KEYED:
            return key, value
    if isinstance(part.get("text"), str):
        return "reasoning" if part.get("thought") else "text", {"type": "text"} | part
    return next((key for key, value in part.items() if value is not None), "empty"), part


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


def _call(stated: str, part: dict[str, Any]) -> Made | None:
    kind = snake(stated)
    if _is_named_for_its_tool(stated, part):
        return read_call(part | {"name": stated.removeprefix("tool-")})
    if kind == "executable_code":
        return read_call({"name": "code_execution", "arguments": part.get("executable_code", part)})
    if kind in _CALLS | _HOSTED_CALLS:
        return read_call(part)
    if stated.endswith("_call") and "type" in part:
        return Made(read_builtin_call(part), None if part.get("call_id") else read_result(part))
    return None


def _add_call(content: Content, kind: str, part: dict[str, Any], made: Made) -> None:
    if _is_hosted(kind, part):
        content.hosted.append(made)
        content.texts += ["\n\n"] if content.texts and content.texts[-1] != "\n\n" else []
    else:
        content.calls.append(made)
    if kind in _CALLS | _HOSTED_CALLS or not kind.endswith("_call"):
        content.unread += unread_keys(part, CALL_KEYS | {"partial_json", "argsText"})


def _result(kind: str, part: dict[str, Any]) -> Message:
    result = read_result(part)
    return result.model_copy(update={"is_error": True}) if kind in ("retry_prompt", "tool_error") else result
