"""One turn's trace, from three witnesses: the model calls, the tool runs, and what the agent returned."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalkit.capture.trial import ToolRun
from evalkit.core.message import Function, Message, ToolCall
from evalkit.core.steps import Call, parse_arguments
from evalkit.core.trace import UNREAD, Trace
from evalkit.traces import Exchange, input_messages, trace_from, weave


def turn_trace(
    input: Any, history: list[Any], returned: Any, exchanges: Sequence[Exchange], runs: Sequence[ToolRun]
) -> Trace:
    """`runs` count their replies from the start of this turn. The trace holds nothing of earlier turns."""
    if not (history or exchanges):
        return _told(trace_from(returned, input), runs)
    asked = input_messages(input)
    told = trace_from(returned, [*history, *(m.to_chat() for m in asked)] if history else input)
    trace = _seen_and_told(weave(exchanges), told, asked, runs) if exchanges else _told(told, runs)
    return trace.model_copy(update={"messages": _after_history(trace.messages)}) if history else trace


def _told(told: Trace, runs: Sequence[ToolRun]) -> Trace:
    if not runs:
        return told
    before_answer = max(0, len(told.steps) - 1)
    return _with_runs(told, [replace(run, after_replies=before_answer) for run in runs])


def _seen_and_told(seen: Trace, told: Trace, asked: Sequence[Message], runs: Sequence[ToolRun]) -> Trace:
    """The wire is the better witness of calls. The agent alone knows its answer and its end state."""
    before_answer = len(seen.steps) - bool(seen.steps and not seen.steps[-1].calls)
    trace = _with_runs(_with_runs(seen, runs), [_as_run(call, before_answer) for call in told.calls])
    messages = list(trace.messages)
    opening = messages[: trace.steps[0].index] if trace.steps else messages
    # An agent need not show its model the user's words, yet they are evidence.
    if asked and not any(asked[-1].text in message.text for message in opening if message.role == "user"):
        messages.insert(len(opening), asked[-1])
    if told.answer is not None and told.answer.strip() != (trace.answer or "").strip():
        messages.append(Message(role="assistant", content=told.answer, by_code=True))
    return told.model_copy(
        update={
            "messages": tuple(messages),
            "tools": seen.tools or told.tools,
            "usage": seen.usage or told.usage,
            "model": seen.model,
            "operations": (*seen.operations, *told.operations),
            "calls_captured": seen.calls_captured
            and not any(each.kind == UNREAD for each in told.operations),
            "steps_captured": True,
        }
    )


def _as_run(call: Call, after_replies: int) -> ToolRun:
    result = call.result
    return ToolRun(
        call.name,
        call.raw_args,
        after_replies,
        result.text if result else None,
        bool(result and result.is_error),
    )


def _with_runs(trace: Trace, runs: Sequence[ToolRun]) -> Trace:
    """Each run tells more of the call that asked for it, or else stands as a call that the code made."""
    if not runs:
        return trace
    unclaimed = list(trace.calls)
    replies = [step for step in trace.steps if not step.message.by_code] or list(trace.steps)
    revised: dict[int, Message] = {}
    inserted: defaultdict[int, list[Message]] = defaultdict(list)
    for number, run in enumerate(runs, len(trace.calls) + 1):
        asked_in = replies[run.after_replies - 1].number if 0 < run.after_replies <= len(replies) else None
        if call := _call_behind(run, unclaimed, asked_in):
            unclaimed.remove(call)
            step = trace.steps[call.step - 1]
            if call.raw_args is None and run.arguments is not None:
                asking = trace.messages[step.index]
                revised[id(asking)] = _with_arguments(revised.get(id(asking), asking), call, run.arguments)
            if call.result:
                known = {"is_error": run.is_error or call.result.is_error, "seconds": call.result.seconds}
                revised[id(call.result)] = call.result.model_copy(update=known | _timing(run))
            else:
                inserted[step.index + 1] += _result(run, step.message.tool_calls[call.position].id)
        else:
            index = (
                replies[run.after_replies].index if run.after_replies < len(replies) else len(trace.messages)
            )
            inserted[index] += _made_by_code(run, f"code_{number}")
    messages: list[Message] = []
    for index, message in enumerate(trace.messages):
        messages += [*inserted.get(index, ()), revised.get(id(message), message)]
    return trace.model_copy(update={"messages": (*messages, *inserted.get(len(trace.messages), ()))})


def _call_behind(run: ToolRun, calls: Sequence[Call], asked_in: int | None) -> Call | None:
    """The call with the run's arguments or, since code may convert them, one from the last reply."""
    args = parse_arguments(run.arguments)
    named = sorted((call for call in calls if call.name == run.name), key=lambda call: call.step != asked_in)
    same = (call for call in named if call.args == args or None in (call.raw_args, run.arguments))
    return next(same, None) or next((call for call in named if call.step == asked_in), None)


def _with_arguments(message: Message, call: Call, arguments: str) -> Message:
    """A call in text may leave its arguments unnamed, and the run names them."""
    calls = list(message.tool_calls)
    function = Function(name=call.name, arguments=arguments)
    calls[call.position] = calls[call.position].model_copy(update={"function": function})
    return message.model_copy(update={"tool_calls": tuple(calls)})


def _timing(run: ToolRun) -> dict[str, Any]:
    return {} if run.seconds is None else {"seconds": run.seconds}


def _result(run: ToolRun, call_id: str | None) -> list[Message]:
    if run.result is None:
        return []
    fields = {"name": run.name, "tool_call_id": call_id, "is_error": run.is_error, **_timing(run)}
    return [Message(role="tool", content=run.result, **fields)]


def _made_by_code(run: ToolRun, call_id: str) -> list[Message]:
    call = ToolCall(id=call_id, function=Function(name=run.name, arguments=run.arguments))
    return [Message(role="assistant", tool_calls=(call,), by_code=True), *_result(run, call_id)]


def _after_history(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The prompts, the last user message before the agent's first step, and all that follows it."""
    steps = (i for i, message in enumerate(messages) if message.role == "assistant" and not message.given)
    first_step = next(steps, len(messages))
    start = max((i for i in range(first_step) if messages[i].role == "user"), default=first_step)
    return (*(message for message in messages[:start] if message.role == "system"), *messages[start:])
