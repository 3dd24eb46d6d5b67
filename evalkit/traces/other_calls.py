"""Finds tool calls outside a reply's list of calls: written in its text, or listed beside the messages."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any

from evalkit.core.message import Function, Message, ToolCall
from evalkit.core.steps import unread_places, without_thinking
from evalkit.core.trace import UNREAD, Operation, Trace
from evalkit.core.unread import Unread, unread_keys
from evalkit.text.written_calls import find_written_calls
from evalkit.traces.calls import ParsedCall, pair_calls, read_call_lists

# How agents that call tools through text hand the results back, in a user message.
_RESULT_START = re.compile(
    r"""\s*+(?: <(?:tool_(?:response|result|output)s?|function_(?:response|result)s?|observation)\b[^<>]*+>
              | \**+(?:Observation(?:\ \d++)?|Tool\ (?:result|output|response)|✿RESULT✿|观察)\**+\s?[:：]
              | \[TOOL_RESULTS\] | <[|｜]tool[_▁]outputs?[_▁]begin[|｜]> | ```tool_outputs?\s )""",
    re.VERBOSE | re.IGNORECASE,
)
_RESULT_END = re.compile(r"</\w++>\Z|\[/TOOL_RESULTS\]\Z|<[|｜]tool[_▁]outputs?[_▁]end[|｜]>")


def resolve_calls(trace: Trace, unread: Iterable[Unread] = ()) -> Trace:
    """Read the calls that were written as text and answered, and note each place that may hold another.

    The places become operations, which stay with a trace when it is joined to others.
    """
    messages = _read_written_calls(trace)
    unread = [*unread, *(each for message in messages if not message.given for each in message.unread)]
    if not unread:
        return trace if messages is trace.messages else trace.model_copy(update={"messages": messages})
    places = unread_places(unread, messages)
    noted = (Operation(name=place, kind=UNREAD, after_step=len(trace.steps)) for place in places)
    return trace.model_copy(
        update={
            "messages": tuple(m.model_copy(update={"unread": ()}) if m.unread else m for m in messages),
            "operations": (*trace.operations, *noted),
            "calls_captured": trace.calls_captured and not places,
        }
    )


def read_other_keys(trace: Trace, record: Mapping[str, Any], read: Container[str]) -> Trace:
    """Add the calls that a record lists beside its messages. Note other keys that could hold one."""
    others = {key: value for key, value in record.items() if key not in read}
    if isinstance(choice := others.get("function_call"), dict) and choice.keys() == {"name"}:
        del others["function_call"]  # the request's setting, which `tool_choice` replaced
    trace = resolve_calls(trace)
    if not others:
        return trace
    listed = read_call_lists(others)
    known = [call for step in trace.steps for call in step.message.tool_calls]
    pairs = zip(listed.calls, pair_calls(known, listed.calls), strict=True)
    unread = [*listed.unread, *unread_keys(others, listed.keys)]
    if new := [parsed for parsed, index in pairs if index is None]:
        if sum(message.role == "user" and not message.given for message in trace.messages) > 1:
            unread.append(Unread(place=f"the key `{listed.keys[0]}`, whose calls could be of any turn,"))
        trace = _insert_before_answer(trace, new)
    return resolve_calls(trace, unread) if unread else trace


def _insert_before_answer(trace: Trace, calls: Sequence[ParsedCall]) -> Trace:
    """Add each call as a step, in the list's order. How many model replies they took is unknown."""
    added: list[Message] = []
    for number, parsed in enumerate(calls, 1):
        call = parsed.call.model_copy(update={"id": parsed.call.id or f"listed_{number}"})
        added.append(Message(role="assistant", tool_calls=(call,)))
        added += [parsed.result.model_copy(update={"tool_call_id": call.id})] if parsed.result else []
    last = trace.steps[-1] if trace.steps else None
    at = last.index if last and not last.calls else len(trace.messages)
    messages = (*trace.messages[:at], *added, *trace.messages[at:])
    return trace.model_copy(update={"messages": messages, "steps_captured": False})


def _read_written_calls(trace: Trace) -> Sequence[Message]:
    """Turn text into calls only where a result follows, which shows that they were run."""
    messages = trace.messages
    replaced: dict[int, Sequence[Message]] = {}
    for index, message in enumerate(messages[:-1]):
        if message.role != "assistant" or message.tool_calls or message.given:
            continue
        following = (messages[at] for at in range(index + 1, len(messages)))
        results = [_as_results(each) for each in takewhile(_is_result, following)]
        if results and (calls := _answered_calls(trace, index, sum(map(len, results)))):
            replaced[index] = [message.model_copy(update={"tool_calls": calls})]
            replaced |= dict(enumerate(results, index + 1))
    if not replaced:
        return messages
    return tuple(new for index, old in enumerate(messages) for new in replaced.get(index, [old]))


def _answered_calls(trace: Trace, index: int, results: int) -> tuple[ToolCall, ...]:
    """The calls in the text of a message, as far as they have a name and a result."""
    message, tools = trace.messages[index], trace.tool_definitions
    # One in the thinking is a draft, unless there is no other for the result to answer.
    written = find_written_calls(without_thinking(message).text, tools) or find_written_calls(
        message.text, tools
    )
    named = takewhile(lambda call: call.name, [call for call in written if not call.quoted] or written)
    return tuple(
        ToolCall(id=f"text_{index}_{number}", function=Function(name=call.name, arguments=call.arguments))
        for number, call in enumerate(islice(named, results))
    )


def _is_result(message: Message) -> bool:
    return message.role == "tool" or (message.role == "user" and bool(_RESULT_START.match(message.text)))


def _as_results(message: Message) -> list[Message]:
    if message.role == "tool":
        return [message]
    # The same opening stands before each result.
    opening = _RESULT_START.match(message.text)
    pieces = message.text.split(opening[0].strip() if opening else "\0")[1:]
    return [Message(role="tool", content=_RESULT_END.sub("", piece.strip()).strip()) for piece in pieces]
