"""Recognises, in the history that a client sends back, the replies that were already seen.

Clients rewrite history: they fill in ids, serialise arguments again or blank them, split parallel calls and
drop old turns. So a message is known first by its place, as the sequel of the message before it, and only
then by what it says.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from evalkit.core.jsontext import to_json
from evalkit.core.message import Message, ToolCall
from evalkit.core.steps import parse_arguments


@dataclass(eq=False, slots=True)
class Slot:
    """A call and the place for its result."""

    call: ToolCall
    # Its id in the trace, where no two calls share one.
    id: str
    answered: bool = False


@dataclass(eq=False, slots=True)
class Node:
    """An assistant message, in the tree of all the conversations that a trial held."""

    order: int
    text: str
    slots: list[Slot]
    sequels: dict[str, list["Node"]] = field(default_factory=dict)
    # The messages that have been seen straight after it, by their text.
    heard: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class Place:
    """A known message, and each call as it was sent back with the slot that it stands for."""

    node: Node
    calls: list[tuple[ToolCall, Slot]]

    @staticmethod
    def at(node: Node) -> "Place":
        return Place(node, [(slot.call, slot) for slot in node.slots])


class History:
    def __init__(self) -> None:
        self.root = Node(0, "", [])
        self._count = 0
        self._by_content: dict[tuple[str, str | None], list[Node]] = defaultdict(list)

    def add(self, message: Message, ids: Sequence[str], after: Node) -> Place:
        self._count += 1
        node = Node(self._count, message.text.strip(), list(map(Slot, message.tool_calls, ids)))
        for key in {node.text, *(call.function.name for call in message.tool_calls)}:
            after.sequels.setdefault(key, []).append(node)
        for mark in {(node.text, None), *(mark for call in message.tool_calls for mark in _marks(call))}:
            self._by_content[mark].append(node)
        return Place.at(node)

    def find(self, message: Message, after: Place) -> Place | None:
        if not message.tool_calls:
            text = message.text.strip()
            if nodes := after.node.sequels.get(text) or self._later((text, None), after.node):
                return Place(nodes[-1], [])
            return after if text == after.node.text and after.node.slots else None
        calls = message.tool_calls
        rest = [slot for slot in after.node.slots if all(slot is not taken for _, taken in after.calls)]
        if (split := _pair(calls, rest)) and all(_is_surely(call, slot) for call, slot in split):
            return Place(after.node, after.calls + split)
        if sequel := _likeliest(calls, after.node.sequels.get(calls[0].function.name, ())):
            return sequel
        elsewhere = _likeliest(calls, {n for mark in _marks(calls[0]) for n in self._later(mark, after.node)})
        return elsewhere if elsewhere and all(_is_surely(*pair) for pair in elsewhere.calls) else None

    def _later(self, mark: tuple[str, str | None], than: Node) -> list[Node]:
        return [node for node in self._by_content.get(mark, ()) if node.order > than.order]


def _marks(call: ToolCall) -> list[tuple[str, str | None]]:
    name = call.function.name
    return [(name, plain_arguments(call)), *([(name, call.id)] if call.id else [])]


def plain_arguments(call: ToolCall) -> str:
    """The same text however the arguments were serialised."""
    args = parse_arguments(call.function.arguments)
    return call.function.arguments or "" if args is None else to_json(args, sort_keys=True)


def _likeness(call: ToolCall, slot: Slot) -> int:
    same_id = bool(call.id) and call.id == slot.call.id
    as_written = call.function.arguments == slot.call.function.arguments
    return same_id + 2 * (as_written or plain_arguments(call) == plain_arguments(slot.call))


def _is_surely(call: ToolCall, slot: Slot) -> bool:
    """Servers reuse ids, so an answered call's id with other arguments is another call."""
    likeness = _likeness(call, slot)
    return likeness > 1 or (likeness == 1 and (not slot.answered or plain_arguments(call) in ("", "{}")))


def _pair(calls: Sequence[ToolCall], slots: Sequence[Slot]) -> list[tuple[ToolCall, Slot]]:
    """Each call with a slot of its own, or nothing if one has none."""
    free, pairs = list(slots), []
    for call in calls:
        if not (named := [slot for slot in free if slot.call.function.name == call.function.name]):
            return []
        untouched = len(named) == 1 or named[0].call == call
        slot = named[0] if untouched else max(named, key=lambda slot: _likeness(call, slot))
        free.remove(slot)
        pairs.append((call, slot))
    return pairs


def _likeliest(calls: Sequence[ToolCall], nodes: Iterable[Node]) -> Place | None:
    def rank(place: Place) -> tuple[int, bool, int]:
        likeness = sum(_likeness(call, slot) for call, slot in place.calls)
        return likeness, not place.calls[0][1].answered, place.node.order

    places = [Place(node, pairs) for node in nodes if (pairs := _pair(calls, node.slots))]
    return places[0] if len(places) == 1 else max(places, key=rank, default=None)
