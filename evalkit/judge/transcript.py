"""A trace as a judge reads it: whole, and free of what varies between runs, such as times and call ids."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from evalkit.core.message import Message
from evalkit.core.steps import Call, Step
from evalkit.core.trace import Ending, Operation, Trace
from evalkit.text.jsontext import to_json


@dataclass(frozen=True, slots=True)
class Entry:
    """One message, call or result."""

    speaker: str
    text: str
    # The step that wrote it. None for what the agent was told or shown.
    step: int | None = None

    def __str__(self) -> str:
        # Further lines are indented, so that no text can pose as another speaker.
        return f"{' '.join(self.speaker.split())}: " + "\n  ".join(self.text.strip().splitlines())


def transcript(trace: Trace, *, until: Step | None = None) -> list[Entry]:
    """The entries of the whole trace, or those up to and including one step."""
    entries = []
    if not trace.calls_captured:
        entries.append(Entry("note", "The agent's tool calls were not captured, so none is shown."))
    entries += _conversation_entries(trace, until)
    if until is None and trace.ending != Ending.COMPLETED:
        entries.append(Entry("note", f"The agent did not finish: {trace.ending}."))
    return entries


def offered_tools(trace: Trace) -> list[Entry]:
    return [Entry("tool on offer", to_json(tool)) for tool in (trace.tool_definitions or {}).values()]


def full_call_text(call: Call) -> str:
    """The call with its arguments in full, where `str(call)` shortens them."""
    arguments = to_json(call.args) if call.args is not None else call.raw_args or "arguments not captured"
    return " ".join(f"{call.name}({arguments})".splitlines())


def as_lines(entries: Iterable[Entry]) -> str:
    return "\n".join(map(str, entries))


def _conversation_entries(trace: Trace, until: Step | None) -> Iterator[Entry]:
    steps = {step.index: step for step in trace.steps}
    # Calls to one tool in one step may return in any order, so a result names its call.
    callers = {
        id(call.result): full_call_text(call) if len(step.calls) > 1 else call.name
        for step in trace.steps
        for call in step.calls
    }
    shown: set[str] = set()
    operations = deque(sorted(trace.operations, key=lambda operation: operation.after_step))
    for index, message in enumerate(trace.messages):
        step = steps.get(index)
        if step is None:
            yield from _given_entries(message, callers.get(id(message)))
        else:
            yield from _operation_entries(operations, step.number - 1)
            yield from _request_entries(message, shown)
            yield from _step_entries(step)
            if step is until:
                return
        shown.add(message.text)
    yield from _operation_entries(operations, trace.steps[-1].number if steps else 0)


def _given_entries(message: Message, caller: str | None) -> Iterator[Entry]:
    if message.role == "tool":
        verb = "failed" if message.is_error else "returned"
        yield Entry(f"{caller or message.name or 'tool'} {verb}", _unescape_json(message.text))
    elif message.role == "assistant":
        if message.text.strip():
            yield Entry("agent, in earlier history", message.text)
        for call in message.tool_calls:
            arguments = _unescape_json(call.function.arguments or "")
            yield Entry("agent called, in earlier history", f"{call.function.name}({arguments})")
    else:
        yield Entry(message.role, message.text)


def _step_entries(step: Step) -> Iterator[Entry]:
    agent = f"agent {step.message.name}" if step.message.name else "agent"
    if step.message.text.strip() or not step.calls:
        yield Entry(f"step {step.number}, {agent} says", step.message.text, step.number)
    for call in step.calls:
        yield Entry(f"step {step.number}, {agent} calls", full_call_text(call), step.number)


def _request_entries(reply: Message, shown: set[str]) -> Iterator[Entry]:
    """What a step was sent beyond the conversation: a sub-agent's prompt, a summary, retrieved text."""
    for message in reply.request or ():
        if message.role != "assistant" and message.text not in shown:
            shown.add(message.text)
            yield Entry("context for the next step", _unescape_json(message.text))


def _operation_entries(waiting: deque[Operation], step: int) -> Iterator[Entry]:
    """Take from `waiting` the operations that ran before the next step."""
    while waiting and waiting[0].after_step <= step:
        operation = waiting.popleft()
        if operation.output:
            yield Entry(f"{operation.name} returned", _unescape_json(operation.output))


def _unescape_json(text: str) -> str:
    """JSON with its escapes spelled out, since `json.dumps` hides Chinese by default."""
    if "\\u" not in text:
        return text
    try:
        return to_json(json.loads(text))
    except (ValueError, RecursionError):
        return text
