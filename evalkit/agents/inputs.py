"""A case's input as each of OpenAI's two APIs takes it."""

from collections.abc import Iterator
from typing import Any

from evalkit.core.message import Message
from evalkit.traces import input_messages

Json = dict[str, Any]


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
        yield result_item(read.tool_call_id or "", read.text)
    elif read.text or not read.tool_calls:
        yield {"role": role, "content": read.text}
    yield from map(call_item, read.to_chat().get("tool_calls", ()))


def _input_part(part: Json) -> Json:
    if part.get("type") == "text":
        return {"type": "input_text", "text": part["text"]}
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return {"type": "input_file", **part["file"]} if part.get("type") == "file" else part


def call_item(call: Json) -> Json:
    return {"type": "function_call", "call_id": call["id"], **call["function"]}


def result_item(call_id: str, text: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text}


def _has_role(message: Any) -> bool:
    return isinstance(message, dict) and "role" in message
