"""A model's reply as a recording holds it: JSON, or an event stream whose chunks may split a secret."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from evalkit.core.jsontext import to_json, well_formed
from evalkit.core.secrets import Masks

# Below an event's `delta`, the keys whose texts a client joins.
_JOINED = frozenset(
    (
        *("delta", "content", "text", "refusal"),
        *("reasoning", "reasoning_content", "thinking"),
        *("arguments", "input", "partial_json"),
    )
)
# What tells apart the texts that a stream builds up side by side.
_ADDRESS = ("index", "output_index", "content_index", "summary_index")

Reply = dict[str, Any] | str
# An object of an event, and its key that holds one chunk of a text.
_Chunk = tuple[dict[str, Any], str]


def whole_texts(reply: Reply) -> Any:
    """All that a reply says, with a stream's chunks joined."""
    if isinstance(reply, dict):
        return reply
    events = _events(reply)
    return [[_join(chunks) for chunks in _chunked_texts(events)], events]


def mask_reply(reply: Reply, masks: Masks) -> Reply:
    """A text that holds a secret goes whole into its first chunk."""
    events = [reply] if isinstance(reply, dict) else _events(reply)
    has_moved = False
    for chunks in _chunked_texts(events) if isinstance(reply, str) else ():
        if (masked := masks.apply(text := _join(chunks))) != text:
            has_moved = True
            for number, (holder, key) in enumerate(chunks):
                holder[key] = "" if number else masked
    safe = masks.apply(events)
    if safe == events and not has_moved:
        return reply
    safe = _without_logprobs(safe)
    return safe[0] if isinstance(reply, dict) else _stream(safe)


def change_reply(reply: Reply, change: Callable[[Any], Any]) -> Reply:
    """Apply `change` to the reply's JSON values."""
    changed: Reply = change(reply) if isinstance(reply, dict) else _stream(change(_events(reply)))
    return changed


def _events(stream: str) -> list[Any]:
    """The stream's lines, with the object in place of each that holds one."""
    lines: list[Any] = stream.split("\n")
    for number, line in enumerate(lines):
        with suppress(ValueError):
            if line.startswith("data:") and isinstance(event := json.loads(line[5:]), dict):
                lines[number] = well_formed(event)
    return lines


def _stream(events: list[Any]) -> str:
    return "\n".join(event if isinstance(event, str) else f"data: {to_json(event)}" for event in events)


def _chunked_texts(events: list[Any]) -> list[list[_Chunk]]:
    texts: defaultdict[str, list[_Chunk]] = defaultdict(list)
    for event in events:
        for address, chunk in _chunks(event, ""):
            texts[address].append(chunk)
    return list(texts.values())


def _chunks(value: Any, address: str) -> Iterator[tuple[str, _Chunk]]:
    if isinstance(value, list):
        for item in value:
            yield from _chunks(item, address)
    elif isinstance(value, dict):
        address += str([value.get(key) or 0 for key in _ADDRESS])
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _chunks(item, f"{address}/{key}")
            elif key in _JOINED and "/delta" in (inner := f"{address}/{key}"):
                yield inner, (value, key)


def _join(chunks: list[_Chunk]) -> str:
    return "".join(holder[key] for holder, key in chunks)


def _without_logprobs(value: Any) -> Any:
    """They spell the text again, token by token."""
    if isinstance(value, dict):
        return {key: None if key == "logprobs" else _without_logprobs(item) for key, item in value.items()}
    return list(map(_without_logprobs, value)) if isinstance(value, list) else value
