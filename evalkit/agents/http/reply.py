"""What an agent at a URL answered: JSON, text or a stream of events."""

import re
from typing import Any

from evalkit.agents.endings import Ended, tells_of_an_outage
from evalkit.agents.told import told_trace
from evalkit.core.errors import Undecided
from evalkit.core.jsontext import as_text, to_json
from evalkit.core.settings import HttpSettings
from evalkit.core.trace import Ending, Trace
from evalkit.core.words import shorten
from evalkit.llm.errors import is_filtered, is_overflow
from evalkit.llm.request import HttpReply
from evalkit.traces import Protocol, read_reply, trace_from
from evalkit.traces.accounting import read_other_keys
from evalkit.traces.messages import is_conversation
from evalkit.traces.shapes import Misshapen, decoded, dig, expecting_shape
from evalkit.traces.usage import any_usage
from evalkit.traces.wire.event_stream import read_events


def fault_of(status: int, text: str, *, may_be_a_model: bool) -> Exception:
    """500 is how a server says that its own code raised. Any other status is about the way there."""
    said = f"the agent answered HTTP {status}: {shorten(text, 300)}".removesuffix(": ")
    if is_overflow(status, text):
        return Ended(Ending.CONTEXT_OVERFLOW, said)
    if is_filtered(status, text) or (status == 500 and not may_be_a_model and not tells_of_an_outage(text)):
        return Ended(Ending.CRASH, said)
    return Undecided(said)


def read_completion(protocol: Protocol, http: HttpReply) -> Trace:
    """Tools that the server ran by itself do not show in a completion, so no call is not "made none"."""
    reply = read_reply(protocol, http.body)
    messages = (*getattr(reply, "hosted", ()), reply)
    cut_off = reply.finish_reason == "length"
    return Trace(
        messages=messages,
        usage=reply.usage,
        model=reply.model,
        calls_captured=any(message.tool_calls for message in messages),
        ending=Ending.MAX_TOKENS if cut_off else Ending.COMPLETED,
        ending_detail="the reply was cut off at its token limit" if cut_off else "",
    )


def read_by_paths(http: HttpReply, paths: HttpSettings) -> Trace:
    events = _events(http)
    if paths.messages:
        answer = _required(events, paths.answer, "answer") if paths.answer else None
        trace = told_trace(_conversation(_required(events, paths.messages, "messages")), answer)
        trace = _with_keys_beside_messages(trace, events, paths)
    else:
        trace = trace_from(_required(events, paths.answer or "", "answer"), None)
    known = {"state": _found(events, paths.state)} if paths.state else {}
    if paths.usage:
        try:
            with expecting_shape():
                known["usage"] = any_usage(_found(events, paths.usage))
        except Misshapen as error:
            raise Undecided(f"http.usage: {error}") from None
    return trace.model_copy(update=known)


def _with_keys_beside_messages(trace: Trace, events: list[Any], paths: HttpSettings) -> Trace:
    """The object that holds the messages may list calls beside them."""
    if not (keys := _keys(paths.messages or "")):
        return trace
    named = {key for path in (paths.answer, paths.state, paths.usage) for key in _keys(path or "")}
    holder = next((held for event in reversed(events) if _at(held := _at(event, keys[:-1]), keys[-1:])), None)
    try:
        with expecting_shape():
            return read_other_keys(trace, holder if isinstance(holder, dict) else {}, {keys[-1], *named})
    except Misshapen as error:
        raise Undecided(f"the agent's reply cannot be read: {error}") from None


def _keys(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", path.removeprefix("$"))


def _conversation(messages: Any) -> list[Any]:
    if messages != [] and not is_conversation(messages):
        raise Undecided(f"http.messages leads to no list of messages: {shorten(to_json(messages))}")
    return list(messages)


def _events(http: HttpReply) -> list[Any]:
    """A reply that is no stream counts as one event."""
    text, kind = http.body.decode("utf-8-sig", "replace"), http.headers.get("content-type", "")
    if "event-stream" in kind:
        named = [(name, decoded(data)) for name, data in read_events(text)]
    elif "ndjson" in kind or "jsonl" in kind:
        named = [("", decoded(line)) for line in text.split("\n") if line.strip()]
    else:
        return [decoded(text)]
    for name, event in named:
        if "error" in (name, dig(event, "type")) or dig(event, "error"):
            said = f"the agent's stream reported an error: {shorten(as_text(event), 300)}"
            raise Undecided(said) if tells_of_an_outage(said) else Ended(Ending.CRASH, said)
    return [event for _, event in named]


def _required(events: list[Any], path: str, setting: str) -> Any:
    if (value := _found(events, path)) is None:
        last = shorten(as_text(events[-1]) if events else "an empty stream", 200)
        raise Undecided(f"the agent's reply has nothing at http.{setting} = {path!r}: {last}")
    return value


def _found(events: list[Any], path: str) -> Any:
    """Over a stream, pieces of text are joined. Of any other value the last counts."""
    keys = _keys(path)
    values = [value for event in events if (value := _at(event, keys)) is not None]
    texts = [value for value in values if isinstance(value, str)]
    if not keys and len(values) > 1 and not texts:
        raise Undecided("the agent streams JSON events: say where their text is, as http.answer")
    return "".join(texts) if texts else values[-1] if values else None


def _at(value: Any, keys: list[str]) -> Any:
    for key in keys:
        if isinstance(value, list) and re.fullmatch(r"-?\d+", key) and -len(value) <= int(key) < len(value):
            value = value[int(key)]
        else:
            value = dig(value, key)
    return value
