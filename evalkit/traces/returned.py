"""Reads a case's input as messages, and what an agent returned as a trace."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from evalkit.core.message import Message
from evalkit.core.trace import Trace
from evalkit.errors import Undecided
from evalkit.text.jsontext import TOO_DEEP, as_text, is_too_deep, to_json
from evalkit.text.thinking import split_thinking
from evalkit.traces.calls import read_call_lists
from evalkit.traces.formats.logs import read_log
from evalkit.traces.messages import is_conversation, is_message, read_message, read_messages
from evalkit.traces.other_calls import read_other_keys, resolve_calls
from evalkit.traces.shapes import ShapeError, catch_shape_errors


def input_messages(input: Any) -> tuple[Message, ...]:
    """All but the last user message is earlier history, and is marked as given."""
    if input is None:
        return ()
    if is_conversation(input):
        try:
            with catch_shape_errors():
                messages = read_messages(input)
        except ShapeError:
            pass  # an agent may take any JSON, even some that looks a little like messages
        else:
            asked_at = max((i for i, message in enumerate(messages) if message.role == "user"), default=None)
            return tuple(m if i == asked_at else _mark_given(m) for i, m in enumerate(messages))
    return (Message(role="user", content=as_text(input)),)


def trace_from(returned: Any, input: Any) -> Trace:
    """Read what an agent returned. Raises Undecided if it is neither a readable conversation nor JSON."""
    return read_returned(returned, input_messages(input))


def read_returned(returned: Any, asked: Sequence[Message]) -> Trace:
    """As `trace_from`, for an input that has been read."""
    try:
        with catch_shape_errors():
            return _read_value(returned, asked)
    except ShapeError as error:
        raise Undecided(f"what the agent returned cannot be read: {error}") from error


def _read_value(returned: Any, asked: Sequence[Message]) -> Trace:
    if isinstance(returned, Trace):
        return resolve_calls(
            returned.model_copy(update={"messages": _prepend_input(asked, returned.messages)})
        )
    if returned is None:
        return resolve_calls(Trace(messages=_prepend_input(asked, ()), calls_captured=False))
    if isinstance(returned, str):
        thought, text = split_thinking(returned)
        answer = Message(role="assistant", content=text, reasoning=thought or None)
        return resolve_calls(Trace(messages=_prepend_input(asked, [answer]), calls_captured=False))
    value = _as_json(returned)
    record = value if isinstance(value, dict) else {}
    # As a structured answer, a message's calls would go unseen.
    if is_conversation(value) or (is_message(value) and _may_call(value)):
        return read_log({"messages": [record] if record else value}, partial(_prepend_input, asked))
    if record.get("messages") == [] or is_conversation(record.get("messages")):
        return read_log(record, partial(_prepend_input, asked))
    # LangChain's `AgentExecutor` lists its calls in its answer. Any other such list may be the model's claim.
    steps = {key: record[key] for key in ("intermediate_steps", "intermediateSteps") if key in record}
    lists_calls = bool(read_call_lists(steps).calls)
    messages = _prepend_input(asked, [Message(role="assistant", content=to_json(value))])
    trace = Trace(messages=messages, calls_captured=lists_calls, structured=True)
    return read_other_keys(trace, steps if lists_calls else {}, ())


def _as_json(returned: Any) -> Any:
    try:
        value = to_jsonable_python(returned)
    except ValueError as error:
        raise ValueError(TOO_DEEP) if "depth exceeded" in str(error) else error from None
    if isinstance(value, dict | list) and is_too_deep(value):
        raise ValueError(TOO_DEEP)
    return value


def _may_call(message: dict[str, Any]) -> bool:
    return any(each.tool_calls or each.unread for each in read_message(message))


def _prepend_input(asked: Sequence[Message], messages: Sequence[Message]) -> tuple[Message, ...]:
    """Put the input before the agent's messages, which may repeat all of it, its end, or none of it."""
    if len(asked) == 1 and asked[0].role == "user" and messages and messages[0].role == "assistant":
        return (*asked, *messages)
    lead = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
    own, rest = messages[:lead], messages[lead:]
    prompts = [*own, *(m for m in asked if m.role == "system" and all(m.text != o.text for o in own))]
    spoken = [message for message in asked if message.role != "system"]
    if any(message.role == "system" for message in rest):
        rest = [m for m in rest if m.role != "system" or all(m.text != prompt.text for prompt in prompts)]
    for skipped in range(len(spoken)):
        echo, wanted = rest[: len(spoken) - skipped], spoken[skipped:]
        if len(echo) == len(wanted) and all(map(_repeats, echo, wanted)):
            # The agent's wording of the question stays: it may hold what was retrieved for it.
            kept = [
                _mark_given(own_copy) if ours.given else own_copy
                for own_copy, ours in zip(echo, wanted, strict=True)
            ]
            return (*prompts, *spoken[:skipped], *kept, *rest[len(echo) :])
    return (*prompts, *spoken, *rest)


def _repeats(message: Message, asked: Message) -> bool:
    if message.role != asked.role:
        return False
    names = [[call.function.name for call in each.tool_calls] for each in (message, asked)]
    return message.role != "assistant" or (
        message.text.strip() == asked.text.strip() and names[0] == names[1]
    )


def _mark_given(message: Message) -> Message:
    return message.model_copy(update={"given": True})


def read_messages_and_answer(messages: list[Any], answer: Any) -> Trace:
    """Read messages and a separate answer: text, other JSON, or None where the messages end with it."""
    trace = trace_from({"messages": messages, "calls_captured": True}, None)
    answered = trace_from(answer, None)
    last = () if answered.answer in (None, trace.answer) else answered.messages
    # Straight after a reply, another answer is the code's wording of it. After a tool's result it is a step.
    reworded = bool(trace.messages) and trace.messages[-1].role == "assistant"
    last = tuple(message.model_copy(update={"by_code": reworded}) for message in last)
    return trace.model_copy(update={"messages": (*trace.messages, *last), "structured": answered.structured})
