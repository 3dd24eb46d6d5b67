"""OpenAI's Chat Completions, and the many servers that imitate it."""

from collections.abc import Iterable
from typing import Any

from evalkit.core.unread import Unread, unread_keys, unread_values
from evalkit.text.jsontext import as_text
from evalkit.traces.calls import ParsedCall, read_tools
from evalkit.traces.events import Reply, Request
from evalkit.traces.messages import MessageReader, read_message
from evalkit.traces.parts import attach_unread, read_parts
from evalkit.traces.shapes import BadReply, decode_json, dig, first, object_list
from evalkit.traces.usage import openai_usage
from evalkit.traces.wire.replies import CUT_OFF, build_reply

_LATER_CHOICE = "a later one of the reply's `choices`"
_CHUNK_KEYS = ("id", "object", "created", "model", "system_fingerprint", "service_tier", "choices", "usage")
_DELTA_KEYS = ("role", "content", "refusal", "reasoning", "reasoning_content", "tool_calls", "function_call")


def request(body: dict[str, Any], read_messages: MessageReader) -> Request:
    tools = read_tools(first(body, "tools", "functions"))
    return Request(tuple(read_messages(body["messages"])), tools, body.get("model"))


def reply(body: dict[str, Any]) -> Reply:
    if not (choices := object_list(body.get("choices"), "choices")):
        raise BadReply("the model's reply has no choices")
    messages = read_message(choices[0]["message"] | {"role": "assistant"})
    unread = unread_keys(choices[0], ("message", "text", "finish_reason"))
    # Some gateways put the text in one choice and the calls in the next. Samples of one call are harmless.
    for choice in choices[1:]:
        unread += (Unread(place=each.place, tool=each.tool) for each in unread_values(_LATER_CHOICE, choice))
    return build_reply(attach_unread(messages, unread), body, choices[0].get("finish_reason"), openai_usage)


def assemble(chunks: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Join a stream's events into the body that the same call gives without streaming."""
    body: dict[str, Any] = {}
    message = _StreamedMessage()
    reason = None
    for chunk in chunks:
        # Some servers send usage in every chunk, as a running total.
        body |= {key: chunk[key] for key in ("id", "model", "usage") if chunk.get(key)}
        message.unread += unread_keys(chunk, _CHUNK_KEYS)
        for choice in object_list(chunk.get("choices"), "choices"):
            if not choice.get("index"):
                message.unread += unread_keys(choice, ("delta", "finish_reason", "logprobs"))
                message.add(choice.get("delta") or {})
                reason = choice.get("finish_reason") or reason
            elif calls := dig(choice, "delta", "tool_calls"):
                names = (dig(call, "function", "name") for call in calls)
                message.unread += (Unread(place=_LATER_CHOICE, tool=name) for name in names if name)
    if reason is None:
        raise BadReply(CUT_OFF)
    return body | {"choices": [{"message": message.whole(), "finish_reason": reason}]}


class _StreamedCall:
    def __init__(self) -> None:
        self.id: str | None = None
        self.name = ""
        self.pieces: list[str] = []
        self.custom = False

    def is_followed_by(self, id: str | None, name: str | None, piece: str) -> bool:
        """Whether a delta at this call's index begins another call: some servers give every call index 0."""
        if id and self.id and id != self.id:
            # Others give each delta a fresh id, and those have no name.
            return bool(name)
        if not (name and self.name):
            return False
        if name != self.name:
            # Only before any arguments can it be the rest of this call's name.
            return bool(self.pieces) and not (id and id == self.id and not any(self.pieces))
        return piece.lstrip().startswith("{") and isinstance(decode_json("".join(self.pieces)), dict)

    def whole(self) -> dict[str, Any]:
        text = "".join(self.pieces)
        return {"id": self.id, "name": self.name, "arguments": {"input": text} if self.custom else text}


class _StreamedMessage:
    def __init__(self) -> None:
        self.texts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning": []}
        self.calls: list[_StreamedCall] = []
        self.at_index: dict[Any, _StreamedCall] = {}
        # Calls that came whole, as parts.
        self.other_calls: list[ParsedCall] = []
        self.unread: list[Unread] = []

    def add(self, delta: dict[str, Any]) -> None:
        self.unread += unread_keys(delta, _DELTA_KEYS)
        if isinstance(delta.get("content"), list):
            parts = read_parts(delta["content"])
            self.other_calls += parts.calls + parts.hosted
            self.unread += parts.unread
            delta = delta | {"content": "".join(parts.texts), "reasoning": "".join(parts.thoughts)}
        for key, pieces in self.texts.items():
            if piece := delta.get(key) or delta.get(f"{key}_content"):
                pieces.append(piece)
        if calls := object_list(delta.get("tool_calls"), "tool_calls"):
            for call in calls:
                self._add_call(call)
        elif function := delta.get("function_call"):
            self._add_call({"function": function})

    def _add_call(self, delta: dict[str, Any]) -> None:
        function = first(delta, "function", "custom") or {}
        id, name, index = delta.get("id"), function.get("name"), delta.get("index")
        stated = first(function, "arguments", "input")
        piece = "" if stated is None else as_text(stated)
        call = self.at_index.get(index)
        if id and call and id != call.id and not name:
            call = next((other for other in self.calls if other.id == id), call)
        if call is None or call.is_followed_by(id, name, piece):
            call = _StreamedCall()
            self.calls.append(call)
        # A delta with no index continues the latest call.
        self.at_index[index] = self.at_index[None] = call
        call.id = call.id or id
        call.custom |= delta.get("custom") is not None
        if name and name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if stated is not None:
            call.pieces.append(piece)

    def whole(self) -> dict[str, Any]:
        texts = {key: "".join(pieces) for key, pieces in self.texts.items() if pieces}
        calls = [
            *(call.whole() for call in self.calls),
            *(parsed.call.model_dump() for parsed in self.other_calls),
        ]
        return texts | {"tool_calls": calls, "unread": self.unread}
