"""A conversation as scorers read it: numbered steps, and each tool call with its result."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from evalkit.core.message import Function, Message, ToolCall
from evalkit.core.unread import Unread
from evalkit.text.jsontext import MAX_NESTING, fix_surrogates, is_too_deep, to_json
from evalkit.text.thinking import split_thinking
from evalkit.text.words import shorten

# How an agent that calls tools through text or code hands a result back.
_RESULT_STARTS = ("<tool_response>", "<tool_result>", "Observation:", "Execution logs:", "Call id:")


@dataclass(frozen=True, slots=True)
class Call:
    """One tool call. Its step and position identify it, since providers omit and reuse ids."""

    step: int
    position: int
    name: str
    # None where they were not captured (`raw_args` is None too) or are not a JSON object.
    args: dict[str, Any] | None
    raw_args: str | None
    result: Message | None

    @property
    def malformed(self) -> bool:
        return self.args is None and self.raw_args is not None

    def __str__(self) -> str:
        if self.args is None:
            return f"{self.name}({shorten(self.raw_args or '…')})"
        return format_call(self.name, self.args)


@dataclass(frozen=True, slots=True)
class Step:
    """One assistant message, with its thinking apart from its text, and its calls."""

    number: int  # from 1
    index: int  # in `Trace.messages`
    turn: int  # how many user messages came before it
    message: Message
    calls: tuple[Call, ...]


def format_call(name: str, args: dict[str, Any]) -> str:
    """A call as people read it: `refund(order_id="A-1002", amount=59.9)`."""
    return f"{name}({', '.join([f'{key}={shorten(to_json(value), 80)}' for key, value in args.items()])})"


def parse_arguments(raw: str | None) -> dict[str, Any] | None:
    if raw is None:
        return None
    try:
        # Some servers send "" for a tool that takes no arguments.
        args = json.loads(raw.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    if not isinstance(args, dict) or (len(raw) > 2 * MAX_NESTING and is_too_deep(args)):
        return None
    return fix_surrogates(args) if "\\u" in raw else args


def is_same_call(one: ToolCall, other: ToolCall) -> bool:
    """Whether two records may be of the same call: they agree on all that both state."""
    if one.function.name != other.function.name:
        return False
    stated = one.function.arguments, other.function.arguments
    if one.id and other.id and one.id != other.id:
        return False
    if None in stated or stated[0] == stated[1] or (one.id and other.id and "{}" in stated):
        return True
    args = parse_arguments(stated[0])
    return args is not None and args == parse_arguments(stated[1])


def unread_places(unread: Iterable[Unread], messages: Sequence[Message]) -> list[str]:
    """The unread places, without those that only repeat a call which was read."""
    by_name: dict[str, list[ToolCall]] = {}
    for call in (call for message in messages for call in message.tool_calls):
        by_name.setdefault(call.function.name, []).append(call)
    ids = {call.id for calls in by_name.values() for call in calls} - {None}

    def repeats(each: Unread) -> bool:
        if each.tool is None:
            return each.call_id in ids
        # An id that is no call's may be a row's or an event's, so only the arguments tell.
        shown = ToolCall(function=Function(name=each.tool, arguments=each.arguments))
        return any(is_same_call(shown, call) for call in by_name.get(each.tool, ()))

    return list(dict.fromkeys(each.place for each in dict.fromkeys(unread) if not repeats(each)))


def signs_of_lost_calls(messages: Sequence[Message]) -> Iterator[str]:
    """Describe each sign that a call was made which is missing from the messages."""
    for result in _results_of_no_call(messages):
        yield f"a `tool` message{f' of {result.name}' if result.name else ''} that answers no call"
    for message, following in zip_longest(messages, messages[1:]):
        announces_calls = message.finish_reason == "tool_calls" and not message.given
        if announces_calls and not (message.tool_calls or (following and following.tool_calls)):
            yield "a reply with no call whose `finish_reason` is tool_calls"
    for reply, result, following in zip(messages, messages[1:], messages[2:], strict=False):
        is_result = result.role == "user" and result.text.startswith(_RESULT_STARTS)
        if (
            is_result
            and reply.role == "assistant"
            and not (reply.tool_calls or reply.given or following.by_code)
        ):
            yield f"a `{next(filter(result.text.startswith, _RESULT_STARTS))}` that answers no call"


def _results_of_no_call(messages: Sequence[Message]) -> Iterator[Message]:
    calls = [call for message in messages for call in message.tool_calls]
    ids, names = {call.id for call in calls} - {None}, {call.function.name for call in calls}
    too_many = sum(message.role == "tool" for message in messages) > len(calls)
    after_calls = False
    for message in messages:
        if message.role == "assistant":
            after_calls = bool(message.tool_calls)
        elif message.role == "tool" and not (message.given or message.tool_call_id in ids):
            # With no id, it may be more of the result before it.
            is_spare = too_many and (message.tool_call_id or not after_calls)
            if is_spare or (message.name and message.name not in names):
                yield message


def read_steps(messages: Sequence[Message]) -> tuple[Step, ...]:
    results = _results_by_call(messages)
    steps: list[Step] = []
    turn = 0
    for index, message in enumerate(messages):
        turn += message.role == "user"
        if message.role != "assistant" or message.given:
            continue
        number = len(steps) + 1
        calls = []
        for position, call in enumerate(message.tool_calls):
            name, raw = call.function.name, call.function.arguments
            result = results.get((index, position))
            calls.append(Call(number, position, name, parse_arguments(raw), raw, result))
        steps.append(Step(number, index, turn, without_thinking(message), tuple(calls)))
    return tuple(steps)


def _results_by_call(messages: Sequence[Message]) -> dict[tuple[int, int], Message]:
    """Map (message index, position) of each call to its result. The latest call without one gets it."""
    results: dict[tuple[int, int], Message] = {}
    waiting: dict[tuple[int, int], ToolCall] = {}
    for index, message in enumerate(messages):
        if message.tool_calls:
            waiting = {(index, position): call for position, call in enumerate(message.tool_calls)} | waiting
        elif message.role == "tool" and waiting:
            place = _place_of(message, waiting)
            results[place] = message
            del waiting[place]
    return results


def _place_of(result: Message, waiting: dict[tuple[int, int], ToolCall]) -> tuple[int, int]:
    if len(waiting) == 1:
        return next(iter(waiting))
    places = [place for place, call in waiting.items() if call.id == result.tool_call_id] or list(waiting)
    return next((place for place in places if waiting[place].function.name == result.name), places[0])


def without_thinking(reply: Message) -> Message:
    """The reply with any thinking in its text moved to `reasoning`."""
    thinking, answer = split_thinking(text := reply.text)
    if answer == text:
        return reply
    reasoning = "\n".join(filter(None, (reply.reasoning, thinking)))
    return reply.model_copy(update={"content": answer, "reasoning": reasoning or None})
