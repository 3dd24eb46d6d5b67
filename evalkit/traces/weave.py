"""One conversation from the model calls of a trial, each of which repeats most of the one before."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from evalkit.core.message import Message
from evalkit.core.trace import Operation, Trace
from evalkit.core.usage import total_usage
from evalkit.traces.exchange import Exchange, Reply, Request
from evalkit.traces.history import History, Node, Place, Slot


def weave(exchanges: Iterable[Exchange]) -> Trace:
    loom = Loom()
    for exchange in exchanges:
        loom.add(exchange)
    return loom.trace()


class Loom:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.operations: list[Operation] = []
        # Calls with no result yet, oldest first.
        self.waiting: list[Slot] = []
        self._history = History()
        self._latest = self._history.root
        self._by_reply_id: dict[str, Node] = {}
        self._replies: list[Message] = []
        self._prompts: set[str] = set()
        self._ids: Counter[str] = Counter()
        self._tools: dict[str, dict[str, Any]] = {}
        self._hosted_tools: dict[str, dict[str, Any]] = {}
        self._model: str | None = None
        self._requests = 0
        self._steps = 0

    def add(self, exchange: Exchange) -> list[Slot]:
        """Returns the calls that the reply makes."""
        request, reply = exchange.request, exchange.reply
        self._requests += 1
        self._model = self._model or (reply and reply.model) or request.model
        self._tools |= {(tool.get("function") or tool).get("name", ""): tool for tool in request.tools}
        node = self._hear(request)
        if reply is None:
            return []
        in_line = node is self._latest if request.continues else self._is_so_far(request.messages)
        for message in reply.hosted if isinstance(reply, Reply) else ():
            node = self._add_hosted(message, node)
        fields = {name: getattr(reply, name) for name in Message.model_fields}
        fields |= {"request": None if in_line else request.messages, "model": reply.model or request.model}
        self._latest = self.say(Message.model_construct(**fields), node).node
        self._replies.append(reply)
        if isinstance(reply, Reply):
            self._by_reply_id[reply.id or ""] = self._latest
            for operation in reply.operations:
                self.note(operation)
        return self._latest.slots

    def say(self, message: Message, after: Node | None = None) -> Place:
        """Add an assistant message."""
        ids = [self._unique(call.id or "call") for call in message.tool_calls]
        place = self._history.add(message, ids, after or self._latest)
        if any(call.id != id for call, id in zip(message.tool_calls, ids, strict=True)):
            calls = tuple(slot.call.model_copy(update={"id": slot.id}) for slot in place.node.slots)
            message = message.model_copy(update={"tool_calls": calls})
        self.messages.append(message)
        self.waiting += place.node.slots
        self._steps += not message.given
        return place

    def answer(self, slot: Slot, result: Message) -> None:
        """Add a call's result, unless it has one."""
        if not slot.answered:
            slot.answered = True
            self.waiting.remove(slot)
            self.messages.append(result.model_copy(update={"tool_call_id": slot.id}))

    def note(self, operation: Operation) -> None:
        self.operations.append(operation.model_copy(update={"after_step": self._steps}))

    def trace(self) -> Trace:
        # A provider's own tool is on offer whatever the request called it.
        tools = self._tools | {
            k: v for k, v in self._hosted_tools.items() if self._tools and k not in self._tools
        }
        return Trace(
            messages=tuple(self.messages),
            tools=tuple(tools.values()) if self._requests else None,
            usage=total_usage(reply.usage for reply in self._replies),
            model=self._model,
            calls_captured=bool(self._requests),
            operations=tuple(self.operations),
        )

    def _hear(self, request: Request) -> Node:
        """Add what is new in a request, and return the message that its reply follows."""
        held = self._by_reply_id.get(request.continues, self._latest) if request.continues else None
        place = Place(held, [(s.call, s) for s in held.slots]) if held else Place(self._history.root, [])
        spoken = []
        for message in request.messages:
            if message.role != "system":
                spoken.append(message)
            elif message.text not in self._prompts:
                self._prompts.add(message.text)
                self.messages.append(message)
        new_from, taken = 0, set[Slot]()
        for index, message in enumerate(spoken):
            if message.role == "assistant" and (known := self._history.find(message, place)):
                place, new_from = known, index + 1
            elif message.role == "tool" and self._is_answer(spoken, new_from, index):
                self._take_result(message, place, taken)
        return self._add_new(spoken[new_from:], place)

    @staticmethod
    def _is_answer(spoken: Sequence[Message], known_until: int, index: int) -> bool:
        """Whether a result follows the last known message, and not an unknown call."""
        return not any(message.tool_calls for message in spoken[known_until:index])

    def _add_new(self, messages: Sequence[Message], place: Place) -> Node:
        """Add the end of a request, which follows the last message that was recognised."""
        opens = place.node is self._history.root
        asked_at = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
        said, taken, unknown_calls = Counter[str](), set[Slot](), False
        for index, message in enumerate(messages):
            if opens and index < asked_at and any(m.role == "assistant" for m in messages[index:asked_at]):
                message = message.model_copy(update={"given": True})
            if message.role == "user":
                said[message.text] += 1
                if said[message.text] > place.node.heard[message.text]:
                    place.node.heard[message.text] += 1
                    self.messages.append(message)
            elif message.role == "assistant":
                place, unknown_calls = (
                    self._add_unseen(message, place),
                    unknown_calls or bool(message.tool_calls),
                )
                said.clear()
            elif unknown_calls:
                self._take_result(message, place, taken)
        return place.node

    def _add_unseen(self, message: Message, after: Place) -> Place:
        """An assistant message that no model was seen to write."""
        if message.given and not self._replies:
            return self.say(message, after.node)
        if message.tool_calls:
            update = {"content": None, "by_code": not message.given}
            return self.say(message.model_copy(update=update), after.node)
        # The client's own wording of a reply is neither another step nor evidence for the first.
        return self._history.add(message, (), after.node)

    def _add_hosted(self, message: Message, after: Node) -> Node:
        if message.role == "tool":
            self._take_result(message, Place(after, [(slot.call, slot) for slot in after.slots]), set())
            return after
        for name in (call.function.name for call in message.tool_calls):
            self._hosted_tools[name] = {"type": "function", "function": {"name": name}}
        return self.say(message, after).node

    def _take_result(self, result: Message, place: Place, taken: set[Slot]) -> None:
        free = [(call, slot) for call, slot in place.calls if slot not in taken]
        slots = [slot for call, slot in free if call.id == result.tool_call_id]
        if not slots and result.tool_call_id:
            slots = [slot for slot in reversed(self.waiting) if slot.call.id == result.tool_call_id]
        if slots := slots or [slot for _, slot in free]:
            slot = next((slot for slot in slots if slot.call.function.name == result.name), slots[0])
            taken.add(slot)
            self.answer(slot, result)
        elif not self._replies and result not in self.messages:
            self.messages.append(result)  # its call was made before the recording began

    def _is_so_far(self, sent: Sequence[Message]) -> bool:
        return len(sent) == len(self.messages) and all(
            one.role == other.role and (one.role == "assistant" or one.content == other.content)
            for one, other in zip(sent, self.messages, strict=True)
        )

    def _unique(self, id: str) -> str:
        self._ids[id] += 1
        return id if self._ids[id] == 1 else self._unique(f"{id}_{self._ids[id]}")
