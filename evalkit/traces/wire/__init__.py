"""Requests and replies of the three model APIs, streamed or not."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from evalkit.core.jsontext import as_text, shorten
from evalkit.core.message import Message
from evalkit.core.usage import Usage
from evalkit.traces.exchange import BadReply, Request
from evalkit.traces.shapes import Misshapen, dig, expecting_shape
from evalkit.traces.usage import anthropic_usage, openai_usage
from evalkit.traces.wire import anthropic, chat, responses
from evalkit.traces.wire.replies import usage_if_sensible

Protocol = Literal["chat", "responses", "anthropic"]

_PATHS: dict[str, Protocol] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
}
_REQUESTS = {"chat": chat.request, "responses": responses.request, "anthropic": anthropic.request}
_REPLIES = {"chat": chat.reply, "responses": responses.reply, "anthropic": anthropic.reply}
_STREAMS = {"chat": chat.assemble, "responses": responses.assemble, "anthropic": anthropic.assemble}
# Not `splitlines`, which also cuts at separators that JSON strings may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")


def protocol_of(url_path: str) -> Protocol | None:
    path = "/" + url_path.partition("?")[0].strip("/")
    if "/threads/" in path:  # the Assistants API has a /messages of its own
        return None
    return next((protocol for end, protocol in _PATHS.items() if path.endswith(end)), None)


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


def read_request(protocol: Protocol, body: dict[str, Any]) -> Request:
    """Raises ValueError for a body that is not a request in this protocol."""
    with expecting_shape():
        return _REQUESTS[protocol](body)


def read_reply(protocol: Protocol, body: bytes | dict[str, Any]) -> Message:
    """The reply in a JSON body or a whole event stream."""
    try:
        with expecting_shape():
            return _REPLIES[protocol](
                _unless_error(body) if isinstance(body, dict) else _parse(protocol, body)
            )
    except Misshapen as error:
        raise BadReply(f"the model's reply cannot be read: {error}") from error


def read_usage(protocol: Protocol, usage: dict[str, Any] | None) -> Usage | None:
    """From a reply's `usage` object."""
    return usage_if_sensible(anthropic_usage if protocol == "anthropic" else openai_usage, usage)


def _parse(protocol: Protocol, body: bytes) -> dict[str, Any]:
    text = body.decode("utf-8-sig", "replace").lstrip()
    if text.startswith("{"):
        return _unless_error(json.loads(text))
    if not text.startswith(("data:", "event:", "id:", "retry:", ":")):
        raise BadReply(f"the model's reply is neither JSON nor an event stream: {shorten(text)!r}")
    events = (_unless_error(json.loads(data)) for data in _event_data(text) if data not in ("", "[DONE]"))
    return _unless_error(_STREAMS[protocol](events))


def _event_data(stream: str) -> Iterator[str]:
    lines: list[str] = []
    for line in (*_LINE_END.split(stream), ""):
        if line.startswith(("data:", "error:")):
            # llama.cpp sends an error as a field of its own.
            lines.append(line[5:].strip() if line[0] == "d" else f'{{"error": {line[6:]}}}')
        elif not line and lines:
            yield "\n".join(lines)
            lines = []


def _unless_error(body: dict[str, Any]) -> dict[str, Any]:
    if error := body.get("error") or ("error" in (body.get("type"), body.get("object")) and body):
        raise BadReply(
            f"the model's reply is an error: {shorten(as_text(dig(error, 'message') or error), 300)}"
        )
    return body
