"""Builds the built-in loop's requests, for Chat Completions and for Responses."""

import json
from collections.abc import Sequence
from typing import Any

from evalkit.agents.inputs import Json, as_chat, as_items, call_item, result_item
from evalkit.core.message import Message, ToolCall
from evalkit.core.steps import parse_arguments
from evalkit.traces.wire import responses
from evalkit.traces.wire.replies import read_events


class Chat:
    path = "/chat/completions"

    def input_entries(self, input: Any) -> list[Any]:
        return as_chat(input)

    def request_body(self, prompt: str, conversation: list[Any], tools: Sequence[Json], stream: bool) -> Json:
        body: Json = {"messages": [{"role": "system", "content": prompt}, *conversation]}
        if tools:
            body["tools"] = list(tools)
        return body | {"stream": True, "stream_options": {"include_usage": True}} if stream else body

    def reply_entries(self, content: bytes, reply: Message, calls: Sequence[Json]) -> list[Any]:
        """The reply as it goes back to the model, with `calls` from `repair_call`.

        Unknown fields go back too: DeepSeek needs its `reasoning_content`, and Gemini its signatures.
        """
        chunks = _events(content)
        received = _join_chunks(chunks, reply) if chunks else json.loads(content)["choices"][0]["message"]
        message = {
            key: value for key, value in received.items() if key not in ("tool_calls", "function_call")
        }
        if calls:
            originals = received.get("tool_calls") or [{}] * len(calls)
            message["tool_calls"] = [
                original | call for original, call in zip(originals, calls, strict=False)
            ]
        return [message | {"role": "assistant"}]

    def result_entry(self, call_id: str, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Responses:
    """The whole conversation goes with each request, since not every server keeps one."""

    path = "/responses"

    def input_entries(self, input: Any) -> list[Any]:
        return as_items(input)

    def request_body(self, prompt: str, conversation: list[Any], tools: Sequence[Json], stream: bool) -> Json:
        body: Json = {"instructions": prompt, "input": conversation}
        if tools:
            # Strict is this API's default, and would make every optional argument required.
            body["tools"] = [{"type": "function", **tool["function"], "strict": False} for tool in tools]
        return body | {"stream": True} if stream else body

    def reply_entries(self, content: bytes, reply: Message, calls: Sequence[Json]) -> list[Any]:
        events, repaired = _events(content), iter(calls)
        output = (responses.assemble(events) if events else json.loads(content))["output"]
        return [
            item | call_item(next(repaired)) if item.get("type") == "function_call" else item
            for item in output
        ]

    def result_entry(self, call_id: str, text: str) -> Json:
        return result_item(call_id, text)


def repair_call(call: ToolCall, step: int, place: int) -> Json:
    """Give a tool call an id and valid arguments, without which a server may refuse it as history."""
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
    """A stream's events, or none for a reply that is not a stream."""
    if content.startswith(b"{"):
        return []
    return [json.loads(data) for _, data in read_events(content.decode("utf-8-sig", "replace")) if data]


def _join_chunks(chunks: Sequence[Json], reply: Message) -> Json:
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
