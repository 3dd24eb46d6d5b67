"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from evalkit.traces.calls import read_tools
from evalkit.traces.events import Reply, Request
from evalkit.traces.messages import MessageReader, read_message, system_messages
from evalkit.traces.shapes import BadReply
from evalkit.traces.usage import anthropic_usage
from evalkit.traces.wire.replies import CUT_OFF, build_reply

# The key of a delta, and the key of the block that it extends.
_DELTAS = {"text": "text", "thinking": "thinking", "partial_json": "input"}


def request(body: dict[str, Any], read_messages: MessageReader) -> Request:
    messages = (*system_messages(body.get("system")), *read_messages(body["messages"]))
    return Request(messages, read_tools(body.get("tools")), body.get("model"))


def reply(body: dict[str, Any]) -> Reply:
    messages = read_message({"role": "assistant", "content": body["content"]})
    return build_reply(messages, body, body.get("stop_reason"), anthropic_usage)


def assemble(events: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Join a stream's events into one body. Arguments stay as written, so a cut-off call is malformed."""
    body: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        kind = event.get("type")
        if kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            for key in _DELTAS.keys() & event["delta"].keys():
                pieces[event["index"], _DELTAS[key]].append(event["delta"][key])
        elif kind in ("message_start", "message_delta"):
            body |= event.get("message") or event["delta"]
            totals = event.get("usage") or event.get("message", {}).get("usage") or {}
            usage |= {key: total for key, total in totals.items() if total is not None}
    if not body.get("stop_reason"):
        raise BadReply(CUT_OFF)
    for (index, key), parts in pieces.items():
        if text := "".join(parts):
            blocks[index][key] = text if key == "input" else blocks[index].get(key, "") + text
    return body | {"content": list(blocks.values()) or body.get("content") or [], "usage": usage}
