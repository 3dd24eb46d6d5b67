"""Folds a trial's events into its trace, turn by turn."""

from collections.abc import Collection, Iterable
from typing import Any

from evalkit.core.message import Message, total_usage
from evalkit.core.trace import Trace
from evalkit.traces.events import (
    AgentReturned,
    Event,
    ModelReplied,
    Request,
    ToolCalled,
    TrialEnded,
    UserTurn,
)
from evalkit.traces.turn import build_turn


def build_trace(events: Iterable[Event]) -> Trace:
    builder = TraceBuilder()
    for event in events:
        builder.add(event)
    return builder.build()


class TraceBuilder:
    """An imported log marks no turns, and is read as one."""

    def __init__(self, marked_tools: Collection[str] = ()) -> None:
        """`marked_tools` report each of their own runs."""
        # Those of the turns that have ended.
        self.messages: list[Message] = []
        self.turns: list[Trace] = []
        # In some turn with model calls, the agent also returned its tool calls.
        self.has_listed_calls = False
        self._marked_tools = marked_tools
        self._tools_run: set[str] = set()
        self._has_replies = False
        self._asked: tuple[Message, ...] = ()
        # Those of the present turn.
        self._events: list[Event] = []
        self._turn_starts: list[int] = []
        self._fields: dict[str, Any] = {}

    def add(self, event: Event) -> None:
        if isinstance(event, UserTurn):
            self._doubt_calls_between_turns()
            self._asked, self._events = event.messages, []
        elif isinstance(event, AgentReturned):
            self._end_turn(event.trace)
        elif isinstance(event, TrialEnded):
            self._fields |= {"ending": event.ending, "ending_detail": event.detail}
        else:
            self._events.append(event)
            self._has_replies |= isinstance(event, ModelReplied)
            if isinstance(event, ToolCalled):
                self._tools_run.add(event.call.function.name)

    def build(self, **known: Any) -> Trace:
        """`known` are fields that no event gives, such as the case."""
        turns = self.turns
        if not turns:
            return build_turn(self._events).model_copy(update=self._fields | known)
        self._doubt_calls_between_turns()
        fields: dict[str, Any] = {}
        tools = {tool["function"]["name"]: tool for turn in turns for tool in turn.tools or ()}
        if tools and (len(turns) > 1 or len(tools) < len(turns[0].tools or ())):
            fields["tools"] = tuple(tools.values())
        if len(turns) > 1 or self._has_replies:
            fields["turn_starts"] = tuple(self._turn_starts)
        if len(turns) > 1:
            fields |= {
                "messages": tuple(self.messages),
                "state": next((turn.state for turn in reversed(turns) if turn.state is not None), None),
                "usage": total_usage(turn.usage for turn in turns),
                "calls_captured": all(turn.calls_captured for turn in turns),
                "steps_captured": all(turn.steps_captured for turn in turns),
                "operations": tuple(operation for turn in turns for operation in turn.operations),
            }
        return turns[-1].model_copy(update=fields | self._fields | known)

    def _end_turn(self, returned: Trace) -> None:
        events, self._events = self._events, []
        turn = build_turn(events, self._asked, returned)
        if returned.calls_captured and any(isinstance(event, Request) for event in events):
            self.has_listed_calls = True
        if not turn.calls_captured and (self._marked_tools or any(isinstance(e, ToolCalled) for e in events)):
            # Its tools report themselves, so no run means no call. Its model's replies went unseen.
            if marked := tuple(sorted({*self._marked_tools, *self._tools_run})):
                self._fields["marked_tools"] = marked
            turn = turn.model_copy(update={"calls_captured": True, "steps_captured": False})
        self._turn_starts.append(len(self.messages))
        self.messages += self._new_messages(turn.messages) if self.messages else turn.messages
        self.turns.append(turn)

    def _doubt_calls_between_turns(self) -> None:
        """Work that the agent left running is in no turn, so its calls are in no step."""
        for event in self._events:
            if isinstance(event, ToolCalled) or (isinstance(event, ModelReplied) and event.reply.tool_calls):
                self._fields["calls_captured"] = False

    def _new_messages(self, messages: tuple[Message, ...]) -> list[Message]:
        """A later turn's messages, without the earlier turns and the prompts that they repeat."""
        start = 0
        if any(message.role != "system" or message.given for message in self.messages):
            steps = (i for i, m in enumerate(messages) if m.role == "assistant" and not m.given)
            first_step = next(steps, len(messages))
            start = max((i for i in range(first_step) if messages[i].role == "user"), default=first_step)
        prompts = {message.text for message in self.messages if message.role == "system"}
        return [
            m for i, m in enumerate(messages) if (m.text not in prompts if m.role == "system" else i >= start)
        ]
