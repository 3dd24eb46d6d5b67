"""One turn's trace, from three sources: the model calls, the tool runs, and what the agent returned."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.core.message import Function, Message, ToolCall, Usage
from evalkit.core.steps import Call, parse_arguments
from evalkit.core.trace import UNREAD, Operation, Trace
from evalkit.core.unread import Unread
from evalkit.traces.events import (
    AgentAnswered,
    Event,
    ModelReplied,
    Request,
    RequestFiltered,
    SenderNamed,
    ToolCalled,
    ToolReturned,
)
from evalkit.traces.history import Slot
from evalkit.traces.transcript import Transcript

# Stands for a content filter's refusal in a turn with no other reply, so that steps and tokens are known.
_FILTERED = Message(
    role="assistant", finish_reason="content_filter", usage=Usage(input_tokens=0, output_tokens=0, cost=0)
)


@dataclass(slots=True)
class _ToolRun:
    """A tool's run that is still to be matched with the call that asked for it, if one did."""

    function: Function
    # The number, from 1, of the model's reply that it followed. 0: it came before any.
    follows: int
    result: str | None = None
    is_error: bool = False
    seconds: float | None = None


def build_turn(
    events: Sequence[Event], asked: Sequence[Message] = (), returned: Trace | None = None
) -> Trace:
    """`asked` is the turn's input, and `returned` the agent's own account, which an import lacks."""
    if returned and not events:
        return returned
    turn = _Turn(events)
    runs = list(turn.runs.values())
    if returned is None:
        return _add_runs(turn.transcript.build(), runs)
    if turn.transcript.has_requests:
        return _add_returned(turn.transcript.build(), runs, asked, returned)
    for run in runs:
        run.follows = max(0, len(returned.steps) - 1)
    return _add_runs(returned, runs)


class _Turn:
    """Goes through a turn's events in order. A reply stands where its request was sent."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.transcript = Transcript()
        self.runs: dict[ToolCalled, _ToolRun] = {}
        self._replies = _replies_by_request(events)
        # For each request that has a reply: the reply's number, and its calls.
        self._placed: dict[Request, tuple[int, list[Slot]]] = {}
        self._running: dict[ToolCalled, Slot] = {}
        self._replies_placed = 0
        self._last_received = 0
        for event in events:
            self._add(event)

    def _add(self, event: Event) -> None:
        match event:
            case Request():
                reply = self._replies.get(event)
                self._replies_placed += reply is not None
                self._placed[event] = self._replies_placed, self.transcript.add_exchange(event, reply)
            case ModelReplied(request) if request in self._placed:
                self._last_received = max(self._last_received, self._placed[request][0])
            case ToolCalled():
                self._start_tool(event)
            case ToolReturned():
                self._end_tool(event)
            case AgentAnswered(text):
                self.transcript.add_reply(Message(role="assistant", content=text, by_code=True))
            case Operation():
                self.transcript.add_operation(event)
            case Unread():
                self.transcript.unread[event] = None

    def _start_tool(self, event: ToolCalled) -> None:
        if event.asked_by:
            request, position = event.asked_by
            self._running[event] = self._placed[request][1][position]
        elif event.by_code:
            message = Message(role="assistant", tool_calls=(event.call,), by_code=True, name=event.agent)
            self._running[event] = self.transcript.add_reply(message).slots[0]
        else:
            # The call that asked for it may show only in a later request, as one written in text does.
            self.runs[event] = _ToolRun(event.call.function, self._last_received)

    def _end_tool(self, event: ToolReturned) -> None:
        if slot := self._running.get(event.called):
            self.transcript.add_result(slot, _result_message(event.called.call.function, event))
        elif run := self.runs.get(event.called):
            run.result, run.is_error, run.seconds = event.result, event.is_error, event.seconds


def _replies_by_request(events: Sequence[Event]) -> dict[Request, Message]:
    replies = {event.request: event.reply for event in events if isinstance(event, ModelReplied)}
    for event in events:
        if isinstance(event, SenderNamed) and event.request in replies:
            replies[event.request] = replies[event.request].model_copy(update={"name": event.agent})
    if filtered := {event.request for event in events if isinstance(event, RequestFiltered)}:
        requests = [event for event in events if isinstance(event, Request)]
        if requests and filtered.issuperset(requests):
            replies[requests[-1]] = _FILTERED
    return replies


def _add_returned(
    traffic: Trace, runs: Sequence[_ToolRun], asked: Sequence[Message], returned: Trace
) -> Trace:
    """Model traffic is the better source for calls. The agent alone knows its answer and its end state."""
    trace = _add_runs(traffic, runs)
    if returned.calls:
        before_answer = len(traffic.steps) - bool(traffic.steps and not traffic.steps[-1].calls)
        trace = _add_runs(trace, [_as_run(call, before_answer) for call in returned.calls])
    messages = list(trace.messages)
    opening = messages[: trace.steps[0].index] if trace.steps else messages
    # An agent need not show its model the user's words, yet they are evidence.
    if asked and not any(asked[-1].text in message.text for message in opening if message.role == "user"):
        messages.insert(len(opening), asked[-1])
    if returned.answer is not None and returned.answer.strip() != (trace.answer or "").strip():
        messages.append(Message(role="assistant", content=returned.answer, by_code=True))
    has_unread = any(operation.kind == UNREAD for operation in returned.operations)
    return returned.model_copy(
        update={
            "messages": tuple(messages),
            "tools": traffic.tools or returned.tools,
            "usage": traffic.usage or returned.usage,
            "model": traffic.model,
            "operations": (*traffic.operations, *returned.operations),
            "calls_captured": traffic.calls_captured and not has_unread,
            "steps_captured": True,
        }
    )


def _as_run(call: Call, follows: int) -> _ToolRun:
    function, result = Function(name=call.name, arguments=call.raw_args), call.result
    return (
        _ToolRun(function, follows, result.text, result.is_error) if result else _ToolRun(function, follows)
    )


def _add_runs(trace: Trace, runs: Sequence[_ToolRun]) -> Trace:
    """Each run completes the call that asked for it, or else stands as a call that the code made."""
    if not runs:
        return trace
    unmatched: defaultdict[str, list[Call]] = defaultdict(list)
    for call in trace.calls:
        unmatched[call.name].append(call)
    replies = [step for step in trace.steps if not step.message.by_code] or list(trace.steps)
    # New versions of messages, by the identity of the old, and new messages, by the index that they precede.
    revised: dict[int, Message] = {}
    inserted: defaultdict[int, list[Message]] = defaultdict(list)
    for number, run in enumerate(runs, len(trace.calls) + 1):
        last_step = replies[run.follows - 1].number if 0 < run.follows <= len(replies) else None
        matched = _take_call(run.function, unmatched[run.function.name], last_step)
        if matched is None:
            index = replies[run.follows].index if run.follows < len(replies) else len(trace.messages)
            own = ToolCall(id=f"code_{number}", function=run.function)
            inserted[index].append(Message(role="assistant", tool_calls=(own,), by_code=True))
            inserted[index] += _results(run, own)
            continue
        step = trace.steps[matched.step - 1]
        if matched.raw_args is None and run.function.arguments is not None:
            # A call in text may leave its arguments unnamed, and the run names them.
            asking = trace.messages[step.index]
            revised[id(asking)] = _set_function(
                revised.get(id(asking), asking), matched.position, run.function
            )
        if result := matched.result:
            seconds = result.seconds if run.seconds is None else run.seconds
            measured = {"is_error": run.is_error or result.is_error, "seconds": seconds}
            revised[id(result)] = result.model_copy(update=measured)
        else:
            inserted[step.index + 1] += _results(run, step.message.tool_calls[matched.position])
    messages: list[Message] = []
    for index, message in enumerate(trace.messages):
        messages += [*inserted.get(index, ()), revised.get(id(message), message)]
    return trace.model_copy(update={"messages": (*messages, *inserted.get(len(trace.messages), ()))})


def _take_call(ran: Function, calls: list[Call], last_step: int | None) -> Call | None:
    """Remove the call with the run's arguments or, since code may convert them, one from the last reply."""
    args = parse_arguments(ran.arguments)

    def has_same_arguments(index: int) -> bool:
        return calls[index].args == args or None in (calls[index].raw_args, ran.arguments)

    recent = [index for index, call in enumerate(calls) if call.step == last_step]
    same = filter(has_same_arguments, (*recent, *range(len(calls))))
    index = next(same, recent[0] if recent else None)
    return None if index is None else calls.pop(index)


def _set_function(message: Message, position: int, function: Function) -> Message:
    calls = list(message.tool_calls)
    calls[position] = calls[position].model_copy(update={"function": function})
    return message.model_copy(update={"tool_calls": tuple(calls)})


def _results(run: _ToolRun, call: ToolCall) -> list[Message]:
    return [] if run.result is None else [_result_message(run.function, run, tool_call_id=call.id)]


def _result_message(function: Function, ended: _ToolRun | ToolReturned, **fields: Any) -> Message:
    measured: dict[str, Any] = {"is_error": ended.is_error, "seconds": ended.seconds}
    return Message(role="tool", name=function.name, content=ended.result, **measured, **fields)
