"""Suggests expectations that a good trace meets, and that pin no value which is likely to vary."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.matching.matchers import matches
from evalkit.matching.values import ANSWER
from evalkit.secrets import holds_placeholder
from evalkit.text.amounts import amounts_in
from evalkit.text.jsontext import BadJson, parse_json

# A longer text is prose, which the agent words anew each time.
_LONGEST_VALUE = 30
_MOST_VALUES = 200


def suggest_expect(trace: Trace) -> dict[str, Any]:
    """An `expect` for the calls and the answer. A judge is asked only where no matcher suggests itself."""
    asked = "\n".join(message.text for message in trace.messages if message.role == "user")
    expect: dict[str, Any] = {}
    first_calls: dict[str, Call] = {}
    for call in trace.calls:
        first_calls.setdefault(call.name, call)
    if first_calls:
        expect["tools"] = [_expected_call(call, asked) for call in first_calls.values()]
    if answer := trace.answer:
        fitting = (each for each in _matchers(trace, answer) if _tells_apart(each, answer, asked))
        if matcher := next(fitting, None):
            expect["answer"] = matcher
        else:
            expect |= {"judge": ["Gives the same facts as the good answer"], "reference": answer}
    return expect


def _expected_call(call: Call, asked: str) -> dict[str, Any] | str:
    """Pin only the arguments that the user gave."""
    args = {key: value for key, value in (call.args or {}).items() if _was_given(value, asked)}
    return {"name": call.name, "args": args} if args else call.name


def _was_given(value: Any, asked: str) -> bool:
    matcher = _matcher_for(value)
    return matcher is not None and matches(matcher, asked, ANSWER)


def _tells_apart(matcher: dict[str, Any] | None, answer: str, asked: str) -> bool:
    """Whether it fits the answer, and would not fit one that only repeats the question."""
    return matcher is not None and matches(matcher, answer, ANSWER) and not matches(matcher, asked, ANSWER)


def _matchers(trace: Trace, answer: str) -> Iterator[dict[str, Any] | None]:
    """The values that tools returned, the latest first, and then what the answer itself offers."""
    for call in reversed(trace.calls):
        if call.result:
            yield from map(_matcher_for, _values_in(call.result.text)[:_MOST_VALUES])
    if len(amounts := set(amounts_in(answer))) == 1:
        yield _matcher_for(float(amounts.pop()))
    yield _matcher_for(answer.strip().rstrip(".。!！"))


def _matcher_for(value: Any) -> dict[str, Any] | None:
    if isinstance(value, str):
        is_usable = len(value) <= _LONGEST_VALUE and any(map(str.isalnum, value))
        return {"$contains": value} if is_usable and not holds_placeholder(value) else None
    if type(value) in (int, float) and abs(value) < 1e15:
        return {"$number": int(value) if value == int(value) else value}
    return None


def _values_in(result: str) -> list[Any]:
    with suppress(BadJson):
        return list(_leaves(parse_json(result)))
    return [result, *map(float, amounts_in(result))]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
