"""Amazon Bedrock's Converse. Its model is in the URL, so the caller puts that into the request's body."""

from typing import Any

from evalkit.core.unread import Unread
from evalkit.core.usage import Usage
from evalkit.traces.events import Reply, Request
from evalkit.traces.items import with_unread
from evalkit.traces.messages import MessageReader, read_message, system_messages
from evalkit.traces.shapes import BadReply, dig, first, objects
from evalkit.traces.tools import read_tools
from evalkit.traces.usage import anthropic_usage
from evalkit.traces.wire.aws_events import CONTENT_TYPE, read_frames, write_frame
from evalkit.traces.wire.replies import CUT_OFF, reply_of

_FILTERED = ("guardrail_intervened", "content_filtered")
# The counts mean what Anthropic's do.
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheWriteInputTokens",
}


def request(body: dict[str, Any], read_messages: MessageReader) -> Request:
    system = system_messages(_without_cache_points(body.get("system")))
    turns = [
        turn | {"content": _without_cache_points(turn["content"])}
        for turn in objects(body.get("messages"), "messages")
    ]
    tools = [tool.get("systemTool", tool) for tool in _without_cache_points(dig(body, "toolConfig", "tools"))]
    return Request((*system, *read_messages(turns)), read_tools(tools), body.get("model"))


def reply(body: dict[str, Any]) -> Reply:
    body = _assemble(body["stream"]) if "stream" in body else body
    reason = "content_filter" if body.get("stopReason") in _FILTERED else body.get("stopReason")
    messages = read_message({"role": "assistant", "parts": body["output"]["message"]["content"]})
    lost = [Unread(place=f"the stop reason `{reason}`")] if reason == "malformed_tool_use" else []
    return reply_of(with_unread(messages, lost), {"usage": body.get("usage")}, reason, _usage)


def join_stream(stream: bytes) -> dict[str, Any]:
    """A stream as JSON: its events as boto3 gives them, with the pieces of each text joined."""
    events: list[dict[str, Any]] = []
    for name, event in read_frames(stream):
        if name == "error":
            return {"error": event}
        event.pop("p", None)  # padding
        last = dig(events[-1], name) if events else None
        is_same_block = last and last.get("contentBlockIndex") == event.get("contentBlockIndex")
        if not (last and is_same_block and _extend(last.get("delta"), event.get("delta"))):
            events.append({name: event})
    return {"stream": events}


def write_stream(body: dict[str, Any], url: str) -> tuple[str, bytes]:
    """The content type and the bytes of the stream that `join_stream` made `body` of."""
    return CONTENT_TYPE, b"".join(write_frame(*named) for event in body["stream"] for named in event.items())


def _extend(delta: Any, more: Any) -> bool:
    """Add the text of `more` to `delta`, if both are pieces of one text."""
    if not (
        isinstance(delta, dict) and isinstance(more, dict) and len(more) == 1 and delta.keys() == more.keys()
    ):
        return False
    [(key, piece)] = more.items()
    if key in ("text", "input"):
        delta[key] += piece
        return True
    return _extend(delta[key], piece)


def _assemble(events: list[dict[str, Any]]) -> dict[str, Any]:
    """The body that the stream stands for. Arguments stay as written, so a cut-off call looks it."""
    body: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for event in events:
        body |= first(event, "messageStop", "metadata") or {}
        if step := first(event, "contentBlockStart", "contentBlockDelta"):
            block = blocks.setdefault(step.get("contentBlockIndex", 0), {})
            _merge(block, first(step, "start", "delta") or {})
    if not body.get("stopReason"):
        raise BadReply(CUT_OFF)
    for block in blocks.values():
        if call := block.get("toolUse"):
            call["input"] = call.get("input") or {}
    return body | {"output": {"message": {"content": list(filter(None, blocks.values()))}}}


def _merge(block: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, piece in delta.items():
        if isinstance(piece, dict):
            _merge(block.setdefault(key, {}), piece)
        else:
            block[key] = block.get(key, "") + piece if key in ("text", "input") else piece


def _without_cache_points(blocks: Any) -> list[dict[str, Any]]:
    return [block for block in objects(blocks, "content blocks") if "cachePoint" not in block]


def _usage(counts: dict[str, Any]) -> Usage | None:
    return anthropic_usage({name: counts.get(key) for name, key in _COUNTS.items()})
