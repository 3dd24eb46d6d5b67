"""One conversation from the model calls of a trial, each of which repeats most of the one before."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from evalkit.core.jsontext import well_formed
from evalkit.core.message import Message
from evalkit.core.trace import Operation, Trace
from evalkit.core.unread import Unread
from evalkit.core.usage import total_usage
from evalkit.traces.accounting import account_for_calls
from evalkit.traces.exchange import Exchange, Reply, Request
from evalkit.traces.history import History, Node, Place, Slot


def weave(exchanges: Iterable[Exchange]) -> Trace:
    """The exchanges go in the order in which they were sent."""
    loom = Loom()
    for exchange in exchanges:
        loom.add(exchange)
    return loom.trace()


class Loom:
    """Builds a trace up from model calls, and from tool calls that were seen some other way."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._operations: list[Operation] = []
        self._replies: list[Message] = []
        self._history = History()
        self._latest = self._history.root
        self._by_reply_id: dict[str | None, Node] = {}
        self._by_call_id: dict[str | None, list[Slot]] = defaultdict(list)
        self._ids: Counter[str] = Counter()
        self._prompts: set[str] = set()
        self._unread: dict[Unread, None] = {}
        self._tools: dict[str, dict[str, Any]] = {}
        self._model: str | None = None
        self._saw_request = False
        self._steps = 0
        self._unanswered = 0

    def add(self, exchange: Exchange) -> list[Slot]:
        """Returns the calls that the reply makes."""
        request, reply = exchange.request, exchange.reply
        self._saw_request = True
        self._model = self._model or (reply and reply.model) or request.model
        self._tools |= {(tool.get("function") or tool).get("name", ""): tool for tool in request.tools}
        node = self._hear(request)
        if reply is None:
            return []
        in_line = node is self._latest if request.continues else self._is_so_far(request.messages)
        if isinstance(reply, Reply):
            node = self._add_hosted(reply.hosted, node)
        fields = {name: getattr(reply, name) for name in Message.model_fields}
        fields |= {
            "request": None if in_line else request.messages or None,
            "model": reply.model or well_formed(request.model),
        }
        self._latest = self.say(Message.model_construct(**fields), node).node
        self._replies.append(reply)
        if isinstance(reply, Reply):
            self._by_reply_id[reply.id] = self._latest
            for operation in reply.operations:
                self.note(operation)
        return self._latest.slots

    def say(self, message: Message, after: Node | None = None) -> Place:
        """Add an assistant message. Its calls get ids of their own where theirs are missing or taken."""
        ids = [self._unique(call.id or "call") for call in message.tool_calls]
        place = self._history.add(message, ids, after or self._latest)
        for slot in place.node.slots:
            self._by_call_id[slot.call.id].append(slot)
        if any(slot.call.id != slot.id for slot in place.node.slots):
            calls = tuple(slot.call.model_copy(update={"id": slot.id}) for slot in place.node.slots)
            message = message.model_copy(update={"tool_calls": calls})
        self._messages.append(message)
        self._unanswered += len(ids)
        self._steps += not message.given
        return place

    def answer(self, slot: Slot, result: Message) -> None:
        """Add a call's result, unless it has one."""
        if slot.result is None:
            slot.result = result
            self._unanswered -= 1
            self._messages.append(result.model_copy(update={"tool_call_id": slot.id}))

    def note(self, operation: Operation) -> None:
        self._operations.append(operation.model_copy(update={"after_step": self._steps}))

    def trace(self, unread: Iterable[Unread] = ()) -> Trace:
        """`unread` is what else, beyond the model calls, could hold a call."""
        trace = Trace(
            messages=tuple(self._messages),
            tools=tuple(self._tools.values()) if self._saw_request else None,
            usage=total_usage(reply.usage for reply in self._replies),
            model=self._model,
            calls_captured=self._saw_request,
            operations=tuple(self._operations),
        )
        return account_for_calls(trace, [*self._unread, *unread])

    def _hear(self, request: Request) -> Node:
        """Add what is new in a request, and return the message that its reply follows."""
        root = self._history.root
        place = Place.at(
            self._by_reply_id.get(request.continues, self._latest) if request.continues else root
        )
        # What follows the last message that was recognised. Anything before that one is a rewritten past.
        new: list[Message] = []
        taken: set[Slot] = set()
        after_unknown_call = False
        last_calls = max((i for i, message in enumerate(request.messages) if message.tool_calls), default=0)
        results = {message.text for message in request.messages[last_calls:] if message.role == "tool"}
        for index, message in enumerate(request.messages):
            if message.unread:
                self._unread |= dict.fromkeys(message.unread)
            brought = results if index == last_calls else None
            if message.role == "system":
                if message.text not in self._prompts:
                    self._prompts.add(message.text)
                    self._messages.append(message)
            elif message.role == "assistant" and (known := self._history.find(message, place, brought)):
                place, new, after_unknown_call = known, [], False
            elif message.role != "tool" or after_unknown_call or not self._take_result(message, place, taken):
                new.append(message)
                after_unknown_call |= bool(message.tool_calls)
        return self._add_new(_with_history_given(new) if place.node is root else new, place)

    def _add_new(self, messages: Sequence[Message], place: Place) -> Node:
        said: Counter[str] = Counter()
        taken: set[Slot] = set()
        for message in messages:
            if message.role == "assistant":
                place = self._add_unseen(message, place.node)
                said.clear()
            elif message.role == "user" or not self._take_result(message, place, taken):
                said[message.text] += 1
                if said[message.text] > place.node.heard[message.text]:
                    place.node.heard[message.text] += 1
                    # A result of no known call would be taken for that of any call that still waits.
                    stray = message.role == "tool" and self._unanswered
                    self._messages.append(Message(role="user", content=message.content) if stray else message)
        return place.node

    def _add_unseen(self, message: Message, after: Node) -> Place:
        """An assistant message that no model was seen to write."""
        if message.given and not self._replies:
            return self.say(message, after)
        if message.tool_calls:
            return self.say(message.model_copy(update={"content": None, "by_code": not message.given}), after)
        # The client's own wording of a reply is neither another step nor evidence for the first.
        return self._history.add(message, (), after)

    def _add_hosted(self, messages: Sequence[Message], after: Node) -> Node:
        taken: set[Slot] = set()
        for message in messages:
            if message.role == "tool":
                self._take_result(message, Place.at(after), taken)
            else:
                after = self.say(message, after).node
        return after

    def _take_result(self, result: Message, place: Place, taken: set[Slot]) -> bool:
        """Give a result to its call: by id within the step, then by id anywhere, then by position."""
        free = [(call, slot) for call, slot in place.calls if slot not in taken]
        slots = [slot for call, slot in free if call.id == result.tool_call_id]
        if not slots and result.tool_call_id:
            anywhere = self._by_call_id.get(result.tool_call_id, [])
            slots = [slot for slot in reversed(anywhere) if slot.result is None] or anywhere
        if slots := slots or [slot for _, slot in free]:
            slot = next((slot for slot in slots if slot.call.function.name == result.name), slots[0])
            taken.add(slot)
            self.answer(slot, result)
        return bool(slots)

    def _is_so_far(self, sent: Sequence[Message]) -> bool:
        return len(sent) == len(self._messages) and all(
            one.role == other.role and (one.role == "assistant" or one.content == other.content)
            for one, other in zip(sent, self._messages, strict=True)
        )

    def _unique(self, id: str) -> str:
        self._ids[id] += 1
        return id if self._ids[id] == 1 else self._unique(f"{id}_{self._ids[id]}")


def _with_history_given(opening: Sequence[Message]) -> list[Message]:
    """In a request that opens a conversation, the turns before the last user message were not this run's."""
    asked_at = max((i for i, message in enumerate(opening) if message.role == "user"), default=0)
    past = max((i + 1 for i in range(asked_at) if opening[i].role != "user"), default=0)
    return [*(message.model_copy(update={"given": True}) for message in opening[:past]), *opening[past:]]
