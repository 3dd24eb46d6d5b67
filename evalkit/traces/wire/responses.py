"""OpenAI's Responses API."""

from collections.abc import Iterable
from typing import Any

from evalkit.traces.calls import read_tools
from evalkit.traces.events import Reply, Request
from evalkit.traces.messages import MessageReader, system_messages
from evalkit.traces.parts import attach_unread, read_items
from evalkit.traces.shapes import BadReply, dig, object_list
from evalkit.traces.usage import openai_usage
from evalkit.traces.wire.replies import CUT_OFF, build_reply

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def request(body: dict[str, Any], read_messages: MessageReader) -> Request:
    items = body.get("input")
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    messages = (*system_messages(body.get("instructions")), *read_messages(items))
    held = body.get("previous_response_id") or dig(body, "conversation", "id") or body.get("conversation")
    return Request(messages, read_tools(body.get("tools")), body.get("model"), str(held) if held else None)


def reply(body: dict[str, Any]) -> Reply:
    messages, unknown, unread = read_items(object_list(body["output"], "output"))
    reason = dig(body, "incomplete_details", "reason") or body.get("status")
    if reason == "completed" and messages and messages[-1].tool_calls:
        reason = "tool_calls"
    return build_reply(attach_unread(messages, unread), body, reason, openai_usage, unknown)


def assemble(events: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Join a stream's events into the body that the same call gives without streaming."""
    items = []
    for event in events:
        if event.get("type") == "response.output_item.done":
            items.append(event["item"])
        elif event.get("type") in _LAST_EVENTS:
            body: dict[str, Any] = {"status": event["type"].removeprefix("response.")} | event["response"]
            # Some servers do not repeat the items in the last event.
            return body | {"output": body.get("output") or items}
    raise BadReply(CUT_OFF)
