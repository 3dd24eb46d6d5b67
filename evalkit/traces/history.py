"""Recognises earlier replies in the history that a client sends back to its model.

Clients rewrite history: they fill in ids, serialise arguments again or blank them, split parallel calls and
drop old turns. So a reply is matched first by the message that it follows, and only then by its content.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache

from evalkit.core.message import Message, ToolCall
from evalkit.core.steps import parse_arguments
from evalkit.text.jsontext import to_json


@dataclass(eq=False, slots=True)
class Slot:
    """A tool call and, once it is known, its result."""

    call: ToolCall
    # Its id in the trace, where no two calls share one.
    id: str
    result: Message | None = None


@dataclass(eq=False, slots=True)
class Node:
    """An assistant message, in the tree of all the conversations of a trial."""

    order: int
    text: str
    slots: list[Slot]
    children: dict[str, list["Node"]] = field(default_factory=dict)
    # How often each text has stood among the user messages and stray results straight after it.
    followers: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Match:
    """A reply that was recognised in a request, and each call that was sent back with its slot."""

    node: Node
    calls: list[tuple[ToolCall, Slot]]

    @staticmethod
    def whole(node: Node) -> "Match":
        return Match(node, [(slot.call, slot) for slot in node.slots])

    def is_certain(self) -> bool:
        return all(_is_same(call, slot) for call, slot in self.calls)

    def is_whole(self) -> bool:
        return len(self.calls) == len(self.node.slots)

    def lacks_result(self) -> bool:
        return any(slot.result is None for _, slot in self.calls)


class History:
    def __init__(self) -> None:
        self.root = Node(0, "", [])
        self._count = 0
        self._by_key: dict[str, list[Node]] = defaultdict(list)

    def add(self, message: Message, ids: Sequence[str], after: Node) -> Node:
        self._count += 1
        node = Node(self._count, message.text.strip(), list(map(Slot, message.tool_calls, ids)))
        for key in {node.text, *(call.function.name for call in message.tool_calls)}:
            after.children.setdefault(key, []).append(node)
            self._by_key[key].append(node)
        return node

    def find(self, message: Message, after: Match, results: Set[str] | None) -> Match | None:
        """Find the reply that a message repeats. `results` are given only for a request's last calls."""
        if not (calls := message.tool_calls):
            text = message.text.strip()
            if nodes := after.node.children.get(text) or self._later(text, after.node):
                return Match(nodes[-1], [])
            return after if text == after.node.text and after.node.slots else None
        if not after.is_whole() and (rest := _rest_of(after, calls)):
            return rest
        children = _matches(calls, after.node.children.get(calls[0].function.name, ()))
        if (
            len(children) == 1
            and (only := children[0]).is_certain()
            and only.is_whole()
            and (results is None or only.lacks_result())
        ):
            return only

        def rank(match: Match) -> tuple[int, ...]:
            likeness = sum(_likeness(call, slot) for call, slot in match.calls)
            if results is None:
                return (
                    likeness,
                    match.is_whole(),
                    match in children,
                    not match.lacks_result(),
                    -match.node.order,
                )
            # Clients that keep only the latest turns send calls that look just like earlier, answered ones.
            fits = all(slot.result is None or slot.result.text in results for _, slot in match.calls)
            return likeness, fits, match.is_whole(), match in children, match.lacks_result(), match.node.order

        elsewhere = _matches(calls, self._later(calls[0].function.name, after.node))
        return max([*children, *filter(Match.is_certain, elsewhere)], key=rank, default=None)

    def _later(self, key: str, than: Node) -> list[Node]:
        return [node for node in self._by_key.get(key, ()) if node.order > than.order]


def plain_arguments(call: ToolCall) -> str:
    """The arguments as text that is the same however they were serialised."""
    return _plain(call.function.arguments or "")


@lru_cache(maxsize=1024)
def _plain(arguments: str) -> str:
    args = parse_arguments(arguments)
    return arguments if args is None else to_json(args, sort_keys=True)


def _likeness(call: ToolCall, slot: Slot) -> int:
    same_id = bool(call.id) and call.id == slot.call.id
    as_written = call.function.arguments == slot.call.function.arguments
    return same_id + 2 * (as_written or plain_arguments(call) == plain_arguments(slot.call))


def _is_same(call: ToolCall, slot: Slot) -> bool:
    """Whether the call is the slot's. Servers reuse ids, so an answered call's id alone is not enough."""
    likeness = _likeness(call, slot)
    return likeness > 1 or (likeness == 1 and slot.result is None) or plain_arguments(call) == "{}"


def _rest_of(match: Match, calls: Sequence[ToolCall]) -> Match | None:
    """Match further calls of the same reply, which the client sent back as a message of their own."""
    taken = {slot for _, slot in match.calls}
    rest = Match(match.node, _pair(calls, [slot for slot in match.node.slots if slot not in taken]))
    return Match(match.node, match.calls + rest.calls) if rest.calls and rest.is_certain() else None


def _matches(calls: Sequence[ToolCall], nodes: Iterable[Node]) -> list[Match]:
    return [Match(node, pairs) for node in nodes if (pairs := _pair(calls, node.slots))]


def _pair(calls: Sequence[ToolCall], slots: Sequence[Slot]) -> list[tuple[ToolCall, Slot]]:
    """Pair each call with a slot of its own. Empty if one has none."""
    free, pairs = list(slots), []
    for call in calls:
        if not (named := [slot for slot in free if slot.call.function.name == call.function.name]):
            return []
        obvious = len(named) == 1 or named[0].call == call
        slot = named[0] if obvious else max(named, key=lambda slot: _likeness(call, slot))
        free.remove(slot)
        pairs.append((call, slot))
    return pairs
