"""Requests and replies of the model APIs, streamed or not."""

import json
import re
from typing import Any, Literal

from evalkit.core.message import Message
from evalkit.core.words import shorten
from evalkit.traces.events import Request
from evalkit.traces.messages import MessageReader, read_messages
from evalkit.traces.shapes import BadReply, Misshapen, dig, expecting_shape
from evalkit.traces.wire import anthropic, bedrock, chat, gemini, responses
from evalkit.traces.wire.event_stream import read_events
from evalkit.traces.wire.replies import ReportedError

Protocol = Literal["chat", "responses", "anthropic", "gemini", "bedrock"]

_PATHS: dict[str, Protocol] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    "(:|%3A)(streamG|g)enerateContent": "gemini",
    "/model/.+/converse(-stream)?": "bedrock",
}
_REQUESTS = {"chat": chat.request, "responses": responses.request, "anthropic": anthropic.request}
_REPLIES = {"chat": chat.reply, "responses": responses.reply, "anthropic": anthropic.reply}
_REQUESTS |= {"gemini": gemini.request, "bedrock": bedrock.request}
_REPLIES |= {"gemini": gemini.reply, "bedrock": bedrock.reply}
# Gemini's and Bedrock's streams are joined into one JSON body before they are read or recorded.
JOINED_STREAMS = {"gemini": gemini, "bedrock": bedrock}
_STREAMS = {"chat": chat.assemble, "responses": responses.assemble, "anthropic": anthropic.assemble}


def protocol_of(url_path: str) -> Protocol | None:
    path = "/" + url_path.partition("?")[0].strip("/")
    if "/threads/" in path:  # the Assistants API has a /messages of its own
        return None
    return next((protocol for end, protocol in _PATHS.items() if re.search(f"{end}$", path)), None)


def protocol_of_reply(body: Any) -> Protocol | None:
    """Told by the body's shape, for logs that do not keep the URL."""
    if isinstance(body, str):
        marks: dict[Protocol, str] = {
            "anthropic": '"message_start"',
            "responses": '"response.',
            "chat": '"choices"',
        }
        return next((protocol for protocol, mark in marks.items() if mark in body), None)
    if isinstance(dig(body, "choices"), list):
        return "chat"
    if isinstance(dig(body, "output"), list):
        return "responses"
    return "anthropic" if isinstance(dig(body, "content"), list) and "stop_reason" in body else None


def read_request(protocol: Protocol, body: dict[str, Any], read: MessageReader = read_messages) -> Request:
    """Raises ValueError for a body that is not a request in this protocol."""
    with expecting_shape():
        return _REQUESTS[protocol](body, read)


def read_reply(protocol: Protocol, body: bytes | dict[str, Any]) -> Message:
    """The reply in a JSON body or a whole event stream."""
    try:
        with expecting_shape():
            return _REPLIES[protocol](
                _unless_error(body) if isinstance(body, dict) else _parse(protocol, body)
            )
    except Misshapen as error:
        raise BadReply(f"the model's reply cannot be read: {error}") from error


def _parse(protocol: Protocol, body: bytes) -> dict[str, Any]:
    text = body.decode("utf-8-sig", "replace").lstrip()
    if text.startswith("{"):
        return _unless_error(json.loads(text))
    if protocol in JOINED_STREAMS:
        return _unless_error(JOINED_STREAMS[protocol].join_stream(body))
    if not text.startswith(("data:", "event:", "id:", "retry:", ":")):
        raise BadReply(f"the model's reply is neither JSON nor an event stream: {shorten(text)!r}")
    events = (_unless_error(json.loads(data)) for _, data in read_events(text) if data.strip())
    return _unless_error(_STREAMS[protocol](events))


def _unless_error(body: dict[str, Any]) -> dict[str, Any]:
    if error := body.get("error") or ("error" in (body.get("type"), body.get("object")) and body):
        raise ReportedError(error)
    return body
