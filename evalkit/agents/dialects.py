"""How the built-in loop spells a conversation in each API that it speaks."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from evalkit.core.message import Message, ToolCall
from evalkit.core.steps import parse_arguments
from evalkit.traces import input_messages
from evalkit.traces.wire import responses
from evalkit.traces.wire.event_stream import read_events

Json = dict[str, Any]


class Dialect(Protocol):
    path: str

    def asked(self, input: Any) -> list[Any]:
        """A case's input as entries of the conversation."""

    def body(self, prompt: str, conversation: list[Any], tools: Sequence[Json], stream: bool) -> Json: ...

    def replied(self, content: bytes, reply: Message, calls: Sequence[Json]) -> list[Any]:
        """The reply as it goes back to the model. `calls` are its calls as `sendable` gives them."""

    def result(self, call_id: str, text: str) -> Json: ...


class Chat:
    path = "/chat/completions"

    def asked(self, input: Any) -> list[Any]:
        return as_chat(input)

    def body(self, prompt: str, conversation: list[Any], tools: Sequence[Json], stream: bool) -> Json:
        body: Json = {"messages": [{"role": "system", "content": prompt}, *conversation]}
        if tools:
            body["tools"] = list(tools)
        return body | {"stream": True, "stream_options": {"include_usage": True}} if stream else body

    def replied(self, content: bytes, reply: Message, calls: Sequence[Json]) -> list[Any]:
        """Unknown fields go back too: DeepSeek needs its `reasoning_content`, and Gemini its signatures."""
        chunks = _events(content)
        received = _joined(chunks, reply) if chunks else json.loads(content)["choices"][0]["message"]
        message = {
            key: value for key, value in received.items() if key not in ("tool_calls", "function_call")
        }
        if calls:
            originals = received.get("tool_calls") or [{}] * len(calls)
            message["tool_calls"] = [
                original | call for original, call in zip(originals, calls, strict=False)
            ]
        return [message | {"role": "assistant"}]

    def result(self, call_id: str, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Responses:
    """The whole conversation goes with each request, since not every server keeps one."""

    path = "/responses"

    def asked(self, input: Any) -> list[Any]:
        return as_items(input)

    def body(self, prompt: str, conversation: list[Any], tools: Sequence[Json], stream: bool) -> Json:
        body: Json = {"instructions": prompt, "input": conversation}
        if tools:
            # Strict is this API's default, and would make every optional argument required.
            body["tools"] = [{"type": "function", **tool["function"], "strict": False} for tool in tools]
        return body | {"stream": True} if stream else body

    def replied(self, content: bytes, reply: Message, calls: Sequence[Json]) -> list[Any]:
        events, mended = _events(content), iter(calls)
        output = (responses.assemble(events) if events else json.loads(content))["output"]
        return [
            item | _call_item(next(mended)) if item.get("type") == "function_call" else item
            for item in output
        ]

    def result(self, call_id: str, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call_id, "output": text}


def sendable(call: ToolCall, step: int, place: int) -> Json:
    """Servers omit ids, and some refuse a history that holds arguments which they cannot parse."""
    arguments = call.function.arguments
    return {
        "id": call.id or f"call_{step}_{place}",
        "type": "function",
        "function": {
            "name": call.function.name,
            "arguments": arguments if parse_arguments(arguments) else "{}",
        },
    }


def as_chat(input: Any) -> list[Any]:
    """Chat messages go as the case wrote them, images and all."""
    asked = input_messages(input)
    is_chat = isinstance(input, list) and len(asked) == len(input) and all(map(_has_role, input))
    return list(input) if is_chat else [message.to_chat() for message in asked]


def as_items(input: Any) -> list[Any]:
    """A case's input as items of the Responses API."""
    return [item for message in as_chat(input) for item in _items(message)]


def _items(message: Json) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if role == "user" and isinstance(content, list):
        yield {"role": role, "content": [_input_part(part) for part in content]}
        return
    read = Message.model_validate(message)
    if read.role == "tool":
        yield Responses().result(read.tool_call_id or "", read.text)
    elif read.text or not read.tool_calls:
        yield {"role": role, "content": read.text}
    yield from map(_call_item, read.to_chat().get("tool_calls", ()))


def _input_part(part: Json) -> Json:
    if part.get("type") == "text":
        return {"type": "input_text", "text": part["text"]}
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return {"type": "input_file", **part["file"]} if part.get("type") == "file" else part


def _call_item(call: Json) -> Json:
    return {"type": "function_call", "call_id": call["id"], **call["function"]}


def _has_role(message: Any) -> bool:
    return isinstance(message, dict) and "role" in message


def _events(content: bytes) -> list[Json]:
    """None at all for a reply that is not a stream."""
    return [json.loads(data) for _, data in read_events(content.decode("utf-8-sig", "replace")) if data]


def _joined(chunks: Sequence[Json], reply: Message) -> Json:
    """The message that a stream stands for, with the fields that only its provider knows."""
    message: Json = {}
    extras: dict[str | None, Json] = {}
    for delta in (choice.get("delta") or {} for chunk in chunks for choice in chunk.get("choices") or ()):
        for call in delta.pop("tool_calls", None) or ():
            extras.setdefault(call.get("id"), {key: value for key, value in call.items() if key != "index"})
        for key, piece in delta.items():
            if isinstance(piece, str | list) and isinstance(message.get(key), type(piece)):
                message[key] += piece
            elif piece is not None:
                message[key] = piece
    return {"content": None, **message, "tool_calls": [extras.get(call.id, {}) for call in reply.tool_calls]}
