"""One conversation from a series of model calls, each of which repeats most of the one before."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evalkit.core.message import Message, total_usage
from evalkit.core.trace import Operation, Trace
from evalkit.core.unread import Unread
from evalkit.text.jsontext import fix_surrogates
from evalkit.traces.events import Reply, Request
from evalkit.traces.history import History, Match, Node, Slot
from evalkit.traces.other_calls import resolve_calls


@dataclass(slots=True)
class _Cursor:
    """How far a request has been matched with the conversation."""

    # The last reply that was recognised. What stands before it and is not known is a rewritten past.
    match: Match
    # The messages that have been gone through.
    passed: tuple[Message, ...] = ()
    # Those after `match` that are not in the conversation.
    new: list[Message] = field(default_factory=list)
    # The calls whose results have been passed.
    answered: set[Slot] = field(default_factory=set)


class Transcript:
    """Keeps each message once, in the order in which it first appeared."""

    def __init__(self) -> None:
        self.has_requests = False
        # The places that could hold a call and were not read, in order.
        self.unread: dict[Unread, None] = {}
        self._messages: list[Message] = []
        self._operations: list[Operation] = []
        self._replies: list[Message] = []
        self._history = History()
        self._latest = self._history.root
        # Where the last request stood before its last calls. One that extends it goes on from there.
        self._bookmark: _Cursor | None = None
        self._by_reply_id: dict[str | None, Node] = {}
        self._by_call_id: dict[str | None, list[Slot]] = defaultdict(list)
        self._ids: dict[str, int] = {}
        self._prompts: set[str] = set()
        self._tools: dict[str, dict[str, Any]] = {}
        self._model: str | None = None
        self._steps = 0
        self._unanswered = 0

    def add_exchange(self, request: Request, reply: Message | None) -> list[Slot]:
        """Add what is new in a request, and then its reply. Returns the calls that the reply makes."""
        self.has_requests = True
        self._model = self._model or (reply and reply.model) or request.model
        self._tools |= {(tool.get("function") or tool).get("name", ""): tool for tool in request.tools}
        node = self._add_request(request)
        if reply is None:
            return []
        in_line = node is self._latest if request.continues else self._is_so_far(request.messages)
        if isinstance(reply, Reply):
            node = self._add_hosted(reply.hosted, node)
        fields = {name: getattr(reply, name) for name in Message.__pydantic_fields__}
        fields["request"] = None if in_line else request.messages or None
        fields["model"] = reply.model or fix_surrogates(request.model)
        self._latest = self.add_reply(Message.model_construct(**fields), node)
        self._replies.append(reply)
        if isinstance(reply, Reply):
            self._by_reply_id[reply.id] = self._latest
            for operation in reply.operations:
                self.add_operation(operation)
        return self._latest.slots

    def add_reply(self, message: Message, after: Node | None = None) -> Node:
        """Add an assistant message. Its calls get ids of their own where theirs are missing or taken."""
        ids = [self._unique(call.id or "call") for call in message.tool_calls]
        node = self._history.add(message, ids, after or self._latest)
        for slot in node.slots:
            self._by_call_id[slot.call.id].append(slot)
        if any(slot.call.id != slot.id for slot in node.slots):
            calls = tuple(slot.call.model_copy(update={"id": slot.id}) for slot in node.slots)
            message = message.model_copy(update={"tool_calls": calls})
        self._messages.append(message)
        self._unanswered += len(ids)
        self._steps += not message.given
        return node

    def add_result(self, slot: Slot, result: Message) -> None:
        """Add a call's result, unless it has one."""
        if slot.result is None:
            slot.result = result
            self._unanswered -= 1
            self._messages.append(result.model_copy(update={"tool_call_id": slot.id}))

    def add_operation(self, operation: Operation) -> None:
        self._operations.append(operation.model_copy(update={"after_step": self._steps}))

    def build(self) -> Trace:
        trace = Trace(
            messages=tuple(self._messages),
            tools=tuple(self._tools.values()) if self.has_requests else None,
            usage=total_usage(reply.usage for reply in self._replies),
            model=self._model,
            calls_captured=self.has_requests,
            operations=tuple(self._operations),
        )
        return resolve_calls(trace, self.unread)

    def _add_request(self, request: Request) -> Node:
        """Returns the message that the request's reply follows."""
        messages, root = request.messages, self._history.root
        last_calls = next((i for i in reversed(range(len(messages))) if messages[i].tool_calls), 0)
        cursor = self._cursor_for(request, messages[:last_calls])
        self._advance(cursor, messages[:last_calls])
        is_settled = not (cursor.new or request.continues)
        self._bookmark = replace(cursor, new=[], answered=set(cursor.answered)) if is_settled else None
        self._advance(cursor, messages, {m.text for m in messages[last_calls:] if m.role == "tool"})
        return self._add_new(
            _mark_history(cursor.new) if cursor.match.node is root else cursor.new, cursor.match
        )

    def _cursor_for(self, request: Request, past: tuple[Message, ...]) -> _Cursor:
        if request.continues:
            return _Cursor(Match.whole(self._by_reply_id.get(request.continues, self._latest)))
        if self._bookmark and past[: len(self._bookmark.passed)] == self._bookmark.passed:
            return self._bookmark
        return _Cursor(Match.whole(self._history.root))

    def _advance(
        self, cursor: _Cursor, messages: tuple[Message, ...], results: set[str] | None = None
    ) -> None:
        """Go through the messages not yet passed. `results` are those of the first one's calls."""
        after_unknown_call = any(message.tool_calls for message in cursor.new)
        for message in messages[len(cursor.passed) :]:
            if message.unread:
                self.unread |= dict.fromkeys(message.unread)
            if message.role == "system":
                if message.text not in self._prompts:
                    self._prompts.add(message.text)
                    self._messages.append(message)
            elif message.role == "assistant" and (
                known := self._history.find(message, cursor.match, results)
            ):
                cursor.match, cursor.new, after_unknown_call = known, [], False
            elif (
                message.role != "tool"
                or after_unknown_call
                or not self._take_result(message, cursor.match, cursor.answered)
            ):
                cursor.new.append(message)
                after_unknown_call |= bool(message.tool_calls)
            results = None
        cursor.passed = messages

    def _add_new(self, messages: Sequence[Message], match: Match) -> Node:
        counts: Counter[str] = Counter()
        answered: set[Slot] = set()
        for message in messages:
            if message.role == "assistant":
                match = Match.whole(self._add_unseen(message, match.node))
                counts.clear()
            elif message.role == "user" or not self._take_result(message, match, answered):
                counts[message.text] += 1
                if counts[message.text] > match.node.followers.get(message.text, 0):
                    match.node.followers[message.text] = counts[message.text]
                    # A result of no known call would be taken for that of any call that still waits.
                    stray = message.role == "tool" and self._unanswered
                    # Requests share their messages, and no object may stand twice in a trace.
                    own = Message(role="user", content=message.content) if stray else message.model_copy()
                    self._messages.append(own)
        return match.node

    def _add_unseen(self, message: Message, after: Node) -> Node:
        """Add an assistant message that no model was seen to write."""
        if message.given and not self._replies:
            return self.add_reply(message, after)
        if message.tool_calls:
            calls = message.model_copy(update={"content": None, "by_code": not message.given})
            return self.add_reply(calls, after)
        # The client's own wording of a reply is neither another step nor evidence for the first.
        return self._history.add(message, (), after)

    def _add_hosted(self, messages: Sequence[Message], after: Node) -> Node:
        answered: set[Slot] = set()
        for message in messages:
            if message.role == "tool":
                self._take_result(message, Match.whole(after), answered)
            else:
                after = self.add_reply(message, after)
        return after

    def _take_result(self, result: Message, match: Match, answered: set[Slot]) -> bool:
        """Give a result to its call: by id within the step, then by id anywhere, then by position."""
        free = [(call, slot) for call, slot in match.calls if slot not in answered]
        slots = [slot for call, slot in free if call.id == result.tool_call_id]
        if not slots and result.tool_call_id:
            anywhere = self._by_call_id.get(result.tool_call_id, [])
            slots = [slot for slot in reversed(anywhere) if slot.result is None] or anywhere
        if slots := slots or [slot for _, slot in free]:
            slot = next((slot for slot in slots if slot.call.function.name == result.name), slots[0])
            answered.add(slot)
            self.add_result(slot, result)
        return bool(slots)

    def _is_so_far(self, sent: Sequence[Message]) -> bool:
        """Whether a request is just the conversation so far."""
        return len(sent) == len(self._messages) and all(
            one.role == other.role and (one.role == "assistant" or one.content == other.content)
            for one, other in zip(sent, self._messages, strict=True)
        )

    def _unique(self, id: str) -> str:
        count = self._ids[id] = self._ids.get(id, 0) + 1
        return id if count == 1 else self._unique(f"{id}_{count}")


def _mark_history(opening: Sequence[Message]) -> list[Message]:
    """In a request that opens a conversation, the turns before the last user message were given."""
    asked_at = max((i for i, message in enumerate(opening) if message.role == "user"), default=0)
    past = max((i + 1 for i in range(asked_at) if opening[i].role != "user"), default=0)
    return [*(message.model_copy(update={"given": True}) for message in opening[:past]), *opening[past:]]
