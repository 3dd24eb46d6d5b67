"""Gemini's generateContent. Its model is in the URL, so the caller puts that into the request's body."""

import json
from typing import Any

from evalkit.core.message import Usage
from evalkit.core.unread import Unread, unread_keys, unread_values
from evalkit.text.jsontext import to_json
from evalkit.traces.calls import read_tools
from evalkit.traces.events import Reply, Request
from evalkit.traces.messages import MessageReader, read_message, system_messages
from evalkit.traces.parts import attach_unread
from evalkit.traces.shapes import BadReply, dig, first, object_list
from evalkit.traces.usage import gemini_usage
from evalkit.traces.wire.replies import CUT_OFF, build_reply, read_events

_FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
# The model tried to call a tool, and the reply does not hold the call.
_LOST_CALL = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
# What a candidate holds once one of Google's own tools has run.
_HOSTED = {"groundingMetadata": "googleSearch", "urlContextMetadata": "urlContext"}


def request(body: dict[str, Any], read_messages: MessageReader) -> Request:
    system = system_messages(first(body, "systemInstruction", "system_instruction"))
    turns = [_message(content, content.get("role") or "user") for content in _as_list(body["contents"])]
    tools = [tool for group in _as_list(body.get("tools")) for tool in _tools(group)]
    return Request((*system, *read_messages(turns)), read_tools(tools), body.get("model"))


def reply(body: dict[str, Any]) -> Reply:
    candidate, *others = object_list(body.get("candidates"), "candidates") or [{}]
    reason = candidate.get("finishReason")
    if reason in _FILTERED or dig(body, "promptFeedback", "blockReason"):
        reason = "content_filter"
    elif not candidate:
        raise BadReply("the model's reply has no candidates")
    messages = read_message(_message(candidate.get("content") or {}, "model"))
    if reason == "STOP" and messages[-1].tool_calls:
        reason = "tool_calls"
    unread = unread_keys(candidate, ("content", "finishReason", *_HOSTED))
    unread += unread_values("a later one of the reply's `candidates`", others)
    unread += (
        Unread(place=f"the key `{key}`", tool=tool) for key, tool in _HOSTED.items() if candidate.get(key)
    )
    if reason in _LOST_CALL:
        unread.append(Unread(place=f"the finish reason `{reason}`"))
    fields = {
        "id": body.get("responseId"),
        "model": body.get("modelVersion"),
        "usage": body.get("usageMetadata"),
    }
    return build_reply(attach_unread(messages, unread), fields, reason, _usage)


def join_stream(stream: bytes) -> dict[str, Any]:
    """The one body that a stream's chunks add up to. They come as events, or as a JSON list."""
    text = stream.decode("utf-8-sig", "replace").lstrip()
    is_json = text.startswith(("[", "{"))
    chunks = _as_list(json.loads(text)) if is_json else [json.loads(data) for _, data in read_events(text)]
    body: dict[str, Any] = {}
    candidates: dict[int, dict[str, Any]] = {}
    for chunk in chunks:
        body |= chunk
        for piece in object_list(chunk.get("candidates"), "candidates"):
            whole = candidates.setdefault(piece.get("index", 0), {"content": {"role": "model", "parts": []}})
            whole |= {key: value for key, value in piece.items() if key != "content" and value is not None}
            for part in _as_list(dig(piece, "content", "parts")):
                _add_part(whole["content"]["parts"], part)
    is_refused = "error" in body or dig(body, "promptFeedback", "blockReason")
    if not (is_refused or any(each.get("finishReason") for each in candidates.values())):
        raise BadReply(CUT_OFF)
    return body | {"candidates": list(candidates.values())} if candidates else body


def write_stream(body: dict[str, Any], url: str) -> tuple[str, bytes]:
    """The content type and the bytes of a stream whose only chunk is `body`."""
    if "alt=sse" in url:
        return "text/event-stream", f"data: {json.dumps(body)}\n\n".encode()
    return "application/json", to_json([body]).encode()


def _add_part(parts: list[dict[str, Any]], part: dict[str, Any]) -> None:
    last = parts[-1] if parts else {}
    is_open_text = "text" in last and last.keys() <= {"text", "thought"}
    if is_open_text and "text" in part and last.get("thought") == part.get("thought"):
        parts[-1] = part | {"text": last["text"] + part["text"]}
    else:
        parts.append(part)


def _message(content: dict[str, Any], role: str) -> dict[str, Any]:
    """A call without arguments leaves `args` out."""
    parts = [
        part | {key: {"args": {}} | part[key] for key in ("functionCall", "function_call") if part.get(key)}
        for part in _as_list(content.get("parts"))
    ]
    return {"role": role, "parts": parts}


def _tools(group: dict[str, Any]) -> list[dict[str, Any]]:
    keys = ("functionDeclarations", "function_declarations")
    functions = [
        {"parameters": each.get("parametersJsonSchema")} | each for each in _as_list(first(group, *keys))
    ]
    return functions + [
        {"name": name} for name, value in group.items() if name not in keys and value is not None
    ]


def _usage(counts: dict[str, Any]) -> Usage | None:
    """A count of zero is left out. What Google's own tools fetched is input too."""
    if (prompt := counts.get("promptTokenCount")) is None:
        return None
    inputs = prompt + (counts.get("toolUsePromptTokenCount") or 0)
    rest = counts.get("totalTokenCount", 0) - inputs - (counts.get("thoughtsTokenCount") or 0)
    return gemini_usage({"candidatesTokenCount": max(rest, 0)} | counts | {"promptTokenCount": inputs})


def _as_list(value: Any) -> list[dict[str, Any]]:
    """Google's APIs take a single object wherever a list goes."""
    return [value] if isinstance(value, dict) else object_list(value, "a part of a Gemini call")
