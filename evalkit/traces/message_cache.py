"""Keeps each message of a trial's requests once, though every request repeats the ones before it."""

import marshal
from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.core.message import Message
from evalkit.traces.messages import read_conversation, read_message
from evalkit.traces.parts import Items, read_items

# Later versions spell a value by how its objects are shared, so equal values would differ.
_MARSHAL_VERSION = 2


class MessageCache:
    """A value is known by its marshalled bytes, which tell 1 from 1.0 and are quicker to make than JSON."""

    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}
        # The key of each of those values, by its identity.
        self._keys: dict[int, bytes] = {}
        self._messages: dict[bytes, list[Message]] = {}
        self._items: dict[tuple[bytes, ...], Items] = {}

    def share(self, body: dict[str, Any]) -> dict[str, Any]:
        """An equal body, which holds the very objects that earlier bodies held wherever it repeats them."""
        return {
            key: list(map(self._share, value)) if isinstance(value, list) else self._share(value)
            for key, value in body.items()
        }

    def read_messages(self, entries: Any) -> list[Message]:
        """As `messages.read_messages`, but an entry that was read before is not read again."""
        return read_conversation(entries, self._read_message, self._read_items)[0]

    def _share(self, value: Any) -> Any:
        key = marshal.dumps(value, _MARSHAL_VERSION)
        if (shared := self._values.setdefault(key, value)) is value:
            self._keys[id(value)] = key
        return shared

    def _key(self, entry: dict[str, Any]) -> bytes:
        return self._keys.get(id(entry)) or marshal.dumps(entry, _MARSHAL_VERSION)

    def _read_message(self, entry: dict[str, Any]) -> list[Message]:
        if (key := self._key(entry)) not in self._messages:
            self._messages[key] = read_message(entry)
        return self._messages[key]

    def _read_items(self, items: Iterable[dict[str, Any]]) -> Items:
        whole = Items([], [], [])
        for step in _split_after_results(items):
            if (key := tuple(map(self._key, step))) not in self._items:
                self._items[key] = read_items(step)
            whole.messages.extend(self._items[key].messages)
            whole.unread.extend(self._items[key].unread)
        return whole


def _split_after_results(items: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """A tool's result ends a reply, so the items before it read the same whatever follows."""
    step: list[dict[str, Any]] = []
    for item in items:
        step.append(item)
        if item.get("type") in ("function_call_output", "custom_tool_call_output"):
            yield step
            step = []
    yield step
