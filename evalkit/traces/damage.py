"""Damages a good trace in the ways that a broken agent would, to see whether its case notices."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from evalkit.core.message import Message
from evalkit.core.trace import Trace
from evalkit.text.jsontext import to_json
from evalkit.text.numbers import numbers_in
from evalkit.text.plain import CHINESE

DamageKind = Literal[
    "dropped_call",
    "changed_argument",
    "changed_number",
    "swapped_answer",
    "useless_answer",
    "empty_answer",
    "changed_state",
]

_MOST_ARGUMENTS = 30
_SWAPS = 3
# Made of common words, so that a matcher which asks only for such a word is found out.
_USELESS = "Well, this is a reply to the question that you have asked, and it has no more to say."
_USELESS_IN_CHINESE = "您好，这是我对您的问题的一个回复，没有别的了。"
# Each letter, digit and common Chinese character becomes another of its kind.
_OTHER_CHARACTER = {
    code: first + (code - first + 3) % (last - first + 1)
    for first, last in (map(ord, ends) for ends in ("09", "az", "AZ", "一龥"))
    for code in range(first, last + 1)
}


@dataclass(frozen=True)
class Damage:
    kind: DamageKind
    # The tool, or `tool.argument`, for damage to calls.
    target: str | None
    # The damage counts as noticed if any of these fails.
    traces: Sequence[Trace]


def damage_trace(trace: Trace, other_answers: Sequence[str]) -> Iterator[Damage]:
    """Each damage that this trace can take. `other_answers` are those of other cases."""
    for tool in dict.fromkeys(call.name for call in trace.calls):
        yield Damage("dropped_call", tool, [_drop_calls(trace, tool)])
    arguments = dict.fromkeys((call.name, key) for call in trace.calls for key in call.args or ())
    for tool, key in islice(arguments, _MOST_ARGUMENTS):
        yield Damage("changed_argument", f"{tool}.{key}", [_change_argument(trace, tool, key)])
    if answer := trace.answer:
        if numbers_in(answer):
            yield Damage("changed_number", None, [_rewrite(trace, _change_numbers)])
        # Any matcher would notice an answer in another language.
        is_chinese = _is_chinese(answer)
        if others := [other for other in other_answers if _is_chinese(other) == is_chinese]:
            spread = others[:: len(others) // _SWAPS or 1][:_SWAPS]
            yield Damage("swapped_answer", None, [_answer_with(trace, other) for other in spread])
        useless = _USELESS_IN_CHINESE if is_chinese else _USELESS
        yield Damage("useless_answer", None, [_answer_with(trace, useless)])
        yield Damage("empty_answer", None, [_answer_with(trace, "")])
    if trace.state is not None:
        states = (_change_value(trace.state), type(trace.state)())
        yield Damage("changed_state", None, [trace.model_copy(update={"state": state}) for state in states])


def _is_chinese(text: str) -> bool:
    return re.search(CHINESE, text) is not None


def _drop_calls(trace: Trace, tool: str) -> Trace:
    """Drop every call of the tool, since a second call would stand in for the first."""
    results = {id(call.result) for call in trace.calls if call.name == tool}
    kept: dict[int, Message] = {}
    for index, message in enumerate(trace.messages):
        calls = tuple(call for call in message.tool_calls if call.function.name != tool)
        if message.given or calls == message.tool_calls:
            if id(message) not in results:
                kept[index] = message
        elif calls or message.text:
            kept[index] = message.model_copy(update={"tool_calls": calls, "finish_reason": None})
    starts = tuple(sum(index < start for index in kept) for start in trace.turn_starts)
    return trace.model_copy(update={"messages": tuple(kept.values()), "turn_starts": starts})


def _change_argument(trace: Trace, tool: str, key: str) -> Trace:
    messages = list(trace.messages)
    for step in trace.steps:
        calls = list(step.message.tool_calls)
        for call in step.calls:
            if call.name == tool and call.args and key in call.args:
                arguments = to_json(call.args | {key: _change_value(call.args[key])})
                function = calls[call.position].function.model_copy(update={"arguments": arguments})
                calls[call.position] = calls[call.position].model_copy(update={"function": function})
        messages[step.index] = step.message.model_copy(update={"tool_calls": tuple(calls)})
    return trace.model_copy(update={"messages": tuple(messages)})


def _answer_with(trace: Trace, answer: str) -> Trace:
    return _rewrite(trace, lambda _: answer)


def _rewrite(trace: Trace, change: Callable[[str], str]) -> Trace:
    """Change all that the agent said, since each turn has an answer and an earlier text could become one."""
    messages = list(trace.messages)
    for step in trace.steps:
        if text := step.message.text:
            messages[step.index] = step.message.model_copy(update={"content": change(text)})
    return trace.model_copy(update={"messages": tuple(messages)})


def _change_numbers(text: str) -> str:
    parts, done = [], 0
    for number in numbers_in(text):
        start, end = number.span
        parts += [text[done:start], str(_change_value(number.value))]
        done = end
    return "".join([*parts, text[done:]])


def _change_value(value: Any) -> Any:
    """Another value of the same type and shape, so that only a check of the value itself notices."""
    match value:
        case bool():
            return not value
        case None:
            return "x"
        case str():
            changed = value.translate(_OTHER_CHARACTER)
            return "x" if changed == value else changed
        case list() | tuple():
            return [_change_value(item) for item in value] or ["x"]
        case dict():
            return {key: _change_value(item) for key, item in value.items()} or {"x": "x"}
    # Far enough to pass any sensible tolerance.
    return abs(value) * 3 + 7
