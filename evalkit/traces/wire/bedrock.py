"""Amazon Bedrock's Converse, and its binary event stream. The caller copies the URL's model into the body."""

import json
import struct
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from evalkit.core.message import Usage
from evalkit.core.unread import Unread
from evalkit.traces.calls import read_tools
from evalkit.traces.events import Reply, Request
from evalkit.traces.messages import MessageReader, read_message, system_messages
from evalkit.traces.parts import attach_unread
from evalkit.traces.shapes import BadReply, dig, first, object_list
from evalkit.traces.usage import anthropic_usage
from evalkit.traces.wire.replies import CUT_OFF, build_reply

_FILTERED = ("guardrail_intervened", "content_filtered")
# The counts mean what Anthropic's do.
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheWriteInputTokens",
}

CONTENT_TYPE = "application/vnd.amazon.eventstream"

# The frame's length, its headers' length, and the checksum of those two.
_PRELUDE = struct.Struct(">III")
_TEXT = 7
# The sizes of header values by their type. The others begin with their own size.
_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def request(body: dict[str, Any], read_messages: MessageReader) -> Request:
    system = system_messages(_drop_cache_points(body.get("system")))
    turns = [
        turn | {"content": _drop_cache_points(turn["content"])}
        for turn in object_list(body.get("messages"), "messages")
    ]
    tools = [tool.get("systemTool", tool) for tool in _drop_cache_points(dig(body, "toolConfig", "tools"))]
    return Request((*system, *read_messages(turns)), read_tools(tools), body.get("model"))


def reply(body: dict[str, Any]) -> Reply:
    body = _assemble(body["stream"]) if "stream" in body else body
    reason = "content_filter" if body.get("stopReason") in _FILTERED else body.get("stopReason")
    messages = read_message({"role": "assistant", "parts": body["output"]["message"]["content"]})
    lost = [Unread(place=f"the stop reason `{reason}`")] if reason == "malformed_tool_use" else []
    return build_reply(attach_unread(messages, lost), {"usage": body.get("usage")}, reason, _usage)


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
    """Join a stream's events into one body. Arguments stay as written, so a cut-off call is malformed."""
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


def _drop_cache_points(blocks: Any) -> list[dict[str, Any]]:
    return [block for block in object_list(blocks, "content blocks") if "cachePoint" not in block]


def _usage(counts: dict[str, Any]) -> Usage | None:
    return anthropic_usage({name: counts.get(key) for name, key in _COUNTS.items()})


def read_frames(stream: bytes) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each event's name and payload, up to a frame that is cut off or damaged. Any exception is `error`."""
    start = 0
    while start + _PRELUDE.size <= len(stream):
        size, headers_size, _ = _PRELUDE.unpack_from(stream, start)
        frame = stream[start : start + size]
        if size <= _PRELUDE.size or frame != _add_checksum(frame[:-4]):
            return
        payload_at = _PRELUDE.size + headers_size
        headers = dict(_read_headers(frame[_PRELUDE.size : payload_at]))
        payload = json.loads(frame[payload_at:-4] or b"{}")
        yield (headers[":event-type"], payload) if ":event-type" in headers else ("error", headers | payload)
        start += size


def write_frame(name: str, payload: dict[str, Any]) -> bytes:
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _TEXT, len(value.encode())) + value.encode()
        for key, value in fields.items()
    )
    rest = headers + json.dumps(payload).encode()
    return _add_checksum(
        _add_checksum(struct.pack(">II", _PRELUDE.size + len(rest) + 4, len(headers))) + rest
    )


def _read_headers(data: bytes) -> Iterator[tuple[str, str]]:
    while data:
        name, kind, data = data[1 : 1 + data[0]], data[1 + data[0]], data[2 + data[0] :]
        size, data = (_SIZES[kind], data) if kind in _SIZES else (int.from_bytes(data[:2]), data[2:])
        if kind == _TEXT:
            yield name.decode(), data[:size].decode()
        data = data[size:]


def _add_checksum(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4)
