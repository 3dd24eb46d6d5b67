"""How the built-in loop spells a conversation in each API that it speaks."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

from evalkit.agents.inputs import Json, as_chat, as_items, call_item, result_item
from evalkit.core.message import Message, ToolCall
from evalkit.core.steps import parse_arguments
from evalkit.traces.wire import responses
from evalkit.traces.wire.event_stream import read_events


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
            item | call_item(next(mended)) if item.get("type") == "function_call" else item for item in output
        ]

    def result(self, call_id: str, text: str) -> Json:
        return result_item(call_id, text)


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
