"""Recognises the model APIs, and reads their requests and replies, streamed or not."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from evalkit.text.words import shorten
from evalkit.traces.events import Reply, Request
from evalkit.traces.messages import MessageReader, read_messages
from evalkit.traces.shapes import BadReply, ShapeError, catch_shape_errors, dig
from evalkit.traces.wire import anthropic, bedrock, chat, gemini, responses
from evalkit.traces.wire.replies import ReportedError, read_events

Protocol = Literal["chat", "responses", "anthropic", "gemini", "bedrock"]


class _Api(NamedTuple):
    # A pattern for the end of the URL's path.
    path: str
    read_request: Callable[[dict[str, Any], MessageReader], Request]
    read_reply: Callable[[dict[str, Any]], Reply]
    # Makes one body of a stream's events. None for those in `JOINED_STREAMS`.
    assemble: Callable[[Iterable[dict[str, Any]]], dict[str, Any]] | None = None


_APIS: dict[Protocol, _Api] = {
    "chat": _Api("/chat/completions$", chat.request, chat.reply, chat.assemble),
    "responses": _Api("/responses$", responses.request, responses.reply, responses.assemble),
    "anthropic": _Api("/messages$", anthropic.request, anthropic.reply, anthropic.assemble),
    "gemini": _Api("(:|%3A)(streamG|g)enerateContent$", gemini.request, gemini.reply),
    "bedrock": _Api("/model/.+/converse(-stream)?$", bedrock.request, bedrock.reply),
}
# Gemini's and Bedrock's streams are joined into one JSON body before they are read or recorded.
JOINED_STREAMS = {"gemini": gemini, "bedrock": bedrock}


def protocol_of(url_path: str) -> Protocol | None:
    path = "/" + url_path.partition("?")[0].strip("/")
    if "/threads/" in path:  # the Assistants API has a /messages of its own
        return None
    return next((protocol for protocol, api in _APIS.items() if re.search(api.path, path)), None)


def protocol_of_reply(body: Any) -> Protocol | None:
    """Tell the API by the body's shape, for logs that do not keep the URL."""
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
    with catch_shape_errors():
        return _APIS[protocol].read_request(body, read)


def read_reply(protocol: Protocol, body: bytes | dict[str, Any]) -> Reply:
    """The reply in a JSON body or a whole event stream."""
    try:
        with catch_shape_errors():
            return _APIS[protocol].read_reply(
                _raise_if_error(body) if isinstance(body, dict) else _parse(protocol, body)
            )
    except ShapeError as error:
        raise BadReply(f"the model's reply cannot be read: {error}") from error


def _parse(protocol: Protocol, body: bytes) -> dict[str, Any]:
    text = body.decode(errors="replace").removeprefix("\ufeff").lstrip()
    if text.startswith("{"):
        return _raise_if_error(json.loads(text))
    if (assemble := _APIS[protocol].assemble) is None:
        return _raise_if_error(JOINED_STREAMS[protocol].join_stream(body))
    if not text.startswith(("data:", "event:", "id:", "retry:", ":")):
        raise BadReply(f"the model's reply is neither JSON nor an event stream: {shorten(text)!r}")
    events = (_raise_if_error(json.loads(data)) for _, data in read_events(text) if data.strip())
    return _raise_if_error(assemble(events))


def _raise_if_error(body: dict[str, Any]) -> dict[str, Any]:
    if error := body.get("error") or ("error" in (body.get("type"), body.get("object")) and body):
        raise ReportedError(error)
    return body


# Each API's name, the end of its path, and the keys of a request, of which `a|b` needs either.
# Other services have such paths too, so the body must be a model's as well.
_UNREADABLE_APIS = [
    (name, re.compile(rf"({path})/?$"), [key.split("|") for key in keys.split()])
    for name, path, keys in (
        ("the legacy Completions API", r"/(deployments|engines)/[^/]+/completions|/v1/completions", "prompt"),
        ("the legacy Completions API", r"/(completions?|complete)", "prompt model|n_predict|max_tokens"),
        ("the Assistants API", r"/threads(/[^/]+)?/runs", "assistant_id"),
        ("Ollama's native API", r"/api/(chat|generate)", "model messages|prompt"),
        ("Cohere's API", r"/v[12]/(chat|generate)", "model|chat_history|tools messages|message|prompt"),
        ("DashScope's native API", r"/aigc/(text|multimodal)-generation/generation", "input"),
        ("DashScope's native API", r"/api/v1/apps/[^/]+/completion", "input"),
        ("Qianfan's native API", r"/wenxinworkshop/chat/[^/]+", "messages"),
        ("MiniMax's native API", r"/text/chatcompletion\w*", "messages"),
        (
            "Vertex AI's rawPredict",
            r"/models/(?!count-tokens)[^/]+:(rawPredict|streamRawPredict)",
            "messages",
        ),
        ("Gemini's Interactions API", r"/v1\w*/interactions", "model|agent input"),
        (
            "Bedrock's InvokeModel",
            r"/model/(?!.*(embed|rerank|stability)).+/invoke(-with-response-stream)?",
            "messages|message|prompt|inputText",
        ),
    )
]


def may_be_unreadable(path: str) -> bool:
    return any(pattern.search(path) for _, pattern, _ in _UNREADABLE_APIS)


def unreadable_api(path: str, body: dict[str, Any]) -> str | None:
    """The name of the API, if this request is a model call through one of them."""
    for name, pattern, keys in _UNREADABLE_APIS:
        if pattern.search(path) and all(any(map(body.get, either)) for either in keys):
            return name
    return None
