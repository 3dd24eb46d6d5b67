"""Logs of model calls: each record is a request and its response, bare or inside an HTTP envelope."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from evalkit.core.message import Message
from evalkit.core.trace import Ending, Trace
from evalkit.text.jsontext import as_text
from evalkit.text.words import shorten
from evalkit.text.written_calls import find_written_calls
from evalkit.traces.builder import build_trace
from evalkit.traces.events import Event, Exchange, Reply, TrialEnded, exchange_events
from evalkit.traces.formats.format import Format, has
from evalkit.traces.messages import is_message, read_message
from evalkit.traces.other_calls import read_other_keys
from evalkit.traces.shapes import BadReply, decode_json, dig, first
from evalkit.traces.wire import Protocol, protocol_of, protocol_of_reply, read_reply, read_request

_RECORD_KEYS = (
    "request",
    "response",
    "choices",
    "messages",
    "input",
    "system",
    "instructions",
    "case",
    "trial",
)


@dataclass(frozen=True)
class _LoggedCall:
    exchange: Exchange
    failure: str
    case: Any
    trial: Any
    conversation: Any
    other_keys: dict[str, Any]


def _holds(record: Any) -> bool:
    if has(record, "request"):
        is_trace = has(record, "messages") and not has(record, "response")
        return not is_trace and has(_body(record["request"]), "messages", "input")
    answered = has(record, "choices") or protocol_of_reply(dig(record, "response")) is not None
    return answered and has(record, "messages", "input")


def _body(message: Any) -> Any:
    return decode_json(message["body"] if has(message, "body") else message)


def _read(record: dict[str, Any]) -> list[_LoggedCall]:
    sent = _body(record.get("request", record))
    bare_reply = {key: record.get(key) for key in ("id", "model", "choices", "usage", "error")}
    response = bare_reply if "choices" in record else record.get("response")
    url = dig(record, "request", "url") or dig(record, "request", "uri") or record.get("url") or ""
    protocol = protocol_of(url) or protocol_of_reply(_body(response))
    protocol = protocol or (
        "responses" if "messages" not in sent else "anthropic" if "system" in sent else "chat"
    )
    try:
        reply, failure = _reply(protocol, response), ""
    except BadReply as error:
        reply, failure = None, str(error)
    exchange = Exchange(read_request(protocol, sent), reply)
    named = first(record, "conversation_id", "session_id", "trace_id")
    others = {key: value for key, value in record.items() if key not in _RECORD_KEYS}
    return [_LoggedCall(exchange, failure, record.get("case"), record.get("trial"), named, others)]


def _reply(protocol: Protocol, response: Any) -> Message:
    body = _body(response)
    if body is None:
        raise BadReply("the last request has no response")
    if isinstance(status := dig(response, "status_code"), int) and status >= 400:
        raise BadReply(f"HTTP {status}: {shorten(as_text(dig(body, 'error', 'message') or body), 300)}")
    if isinstance(body, list):  # a stream, kept as its events
        body = "".join(f"data: {as_text(event)}\n\n" for event in body)
    if protocol_of_reply(body) is None and is_message(body) and len(read := read_message(body)) == 1:
        return read[0]
    return read_reply(protocol, body if isinstance(body, dict) else as_text(body).encode(errors="replace"))


def _join(log: list[_LoggedCall]) -> list[Trace]:
    """A call belongs to the conversation that it names, or else to the one whose reply it carries on from."""
    conversations: list[list[_LoggedCall]] = []
    known: dict[Hashable, list[_LoggedCall]] = {}
    for logged in log:
        conversation = next((known[key] for key in _keys_sought(logged) if key in known), None)
        if conversation is None:
            conversations.append(conversation := [])
        conversation.append(logged)
        known.pop(("failed", _opening(logged)), None)
        known |= dict.fromkeys(_keys_given(logged), conversation)
    return [_trace(conversation) for conversation in conversations]


def _name(logged: _LoggedCall) -> str | None:
    unnamed = logged.case is None and logged.conversation is None
    return None if unnamed else as_text([logged.case, logged.trial, logged.conversation])


def _opening(logged: _LoggedCall) -> str | None:
    return next(
        (message.text for message in logged.exchange.request.messages if message.role == "user"), None
    )


def _reply_key(logged: _LoggedCall, reply: Message) -> Hashable:
    calls = reply.tool_calls
    return _opening(logged), (calls[-1].id, calls[-1].function.name) if calls else reply.text.strip()


def _keys_sought(logged: _LoggedCall) -> Iterator[Hashable]:
    """The keys by which a call finds its conversation, the surest first."""
    request = logged.exchange.request
    if name := _name(logged):
        yield "named", name
        return
    if request.continues:
        yield "held", request.continues
    past = [message for message in request.messages if message.role in ("assistant", "tool")]
    if replies := [message for message in past if message.role == "assistant"]:
        yield "said", _reply_key(logged, replies[-1])
    # With no past, the same opening is a new conversation, unless it retries a call that failed.
    yield "opened" if past else "failed", _opening(logged)


def _keys_given(logged: _LoggedCall) -> Iterator[Hashable]:
    """The keys by which later calls find this one's conversation."""
    reply = logged.exchange.reply
    yield from (
        ("named", _name(logged)),
        ("opened", _opening(logged)),
        ("held", logged.exchange.request.continues),
    )
    yield ("failed", _opening(logged)) if reply is None else ("said", _reply_key(logged, reply))
    if isinstance(reply, Reply):
        yield "held", reply.id


def _trace(conversation: list[_LoggedCall]) -> Trace:
    exchanges, last = [logged.exchange for logged in conversation], conversation[-1]
    events: list[Event] = list(exchange_events([*_calls_before_log(exchanges[0]), *exchanges]))
    if last.exchange.reply is None:
        events.append(TrialEnded(Ending.ERROR, last.failure))
    elif last.exchange.reply.finish_reason == "length":
        events.append(TrialEnded(Ending.MAX_TOKENS))
    trace = build_trace(events)
    for logged in conversation:
        trace = read_other_keys(trace, logged.other_keys, ()) if logged.other_keys else trace
    return Trace.model_validate(dict(trace) | {"case": last.case, "trial": last.trial})


def _calls_before_log(opening: Exchange) -> Iterator[Exchange]:
    """Make model calls of the history in a log that begins after some tool calls. Their usage is unknown."""
    messages = opening.request.messages
    replies = (message for message in messages if message.role == "assistant")
    if any(reply.tool_calls or find_written_calls(reply.text) for reply in replies):
        for index, message in enumerate(messages):
            if message.role == "assistant" and not message.by_code:
                yield Exchange(replace(opening.request, messages=messages[:index]), message)


EXCHANGES = Format("requests with their responses", _holds, _read, _join)
