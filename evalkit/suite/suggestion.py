"""Suggests expectations that a good trace meets, and that pin no value which is likely to vary."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.matching.matchers import matches
from evalkit.matching.values import ANSWER
from evalkit.secrets import holds_placeholder, placeholder_numbers
from evalkit.suite.varying import (
    Variation,
    is_date_or_time,
    is_prose,
    may_be_id,
    names_free_text,
    names_live_value,
    names_outcome,
    names_run_time_value,
    result_values,
)
from evalkit.text.amounts import amounts_in
from evalkit.text.regexes import lazy_regex

Matcher = dict[str, Any]

_SAME_FACTS = "Gives the same facts as the good answer, apart from ids, dates and times"
_MOST_CALLS = 12
# A longer text has several facts, and its one number or name need not be the point.
_LONGEST_STATEMENT = 80
_OWN_NOTES = lazy_regex(r"(?i)think|.*thinking|todo_?write|update_plan")
_LABEL = lazy_regex(r"[^\W\d_](?:[^\W\d]|[ '.-])+")
_NAME = lazy_regex(r"(?<=[a-z] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_COURTESY = lazy_regex(
    r"(?i)ok(?:ay)?|done|sure|success(?:ful)?|yes|true|false|none|null|hi|hello|thanks|sorry|(?:good)?bye"
    r"|好的?|[你您]好|成功|完成|收到|谢谢|不客气|抱歉|再见"
)


def suggest_expect(
    trace: Trace, repeats: Sequence[Trace] = (), variation: Variation | None = None
) -> dict[str, Any]:
    """An `expect` for the calls and the answer. A judge is asked only where no matcher suggests itself.

    `repeats` are other good traces of the same input. What does not hold for them is left out.
    """
    variation = variation or Variation()
    expect: dict[str, Any] = {}
    if calls := _expected_calls(trace, repeats):
        expect["tools"] = [{"name": name, "args": args} if args else name for name, args in calls]
        names = [name for name, _ in calls]
        if len(set(names)) < len(names) or variation.has_any_order(names):
            expect["order"] = "any"
    if (answer := trace.answer) and trace.answer_captured:
        asked = "\n".join(message.text for message in trace.messages if message.role == "user")
        answers = [answer, *(each.answer or "" for each in repeats)]
        offered = _returned_values(trace, asked, variation) if trace.calls else _stated_values(answer, asked)
        if matcher := next((each for each in offered if _tells_apart(each, answers, asked)), None):
            expect["answer"] = matcher
        else:
            expect |= {"judge": [_SAME_FACTS], "reference": answer}
    return expect


def pin_arguments(args: dict[str, Any], was_given: Callable[[Matcher], bool]) -> dict[str, Any]:
    """Keep the arguments that the user gave, but for dates and free text."""
    pinned: dict[str, Any] = {}
    for name, value in args.items():
        if name.startswith("$") or names_free_text(name):
            continue
        if isinstance(value, dict):
            pinned |= {name: inner} if (inner := pin_arguments(value, was_given)) else {}
        elif _is_number(value):
            pinned |= {name: value} if was_given({"$number": value}) or was_given(_words(value)) else {}
        elif _is_term(value) and was_given(_words(value)):
            # Words may come in another case next time, and an id may not.
            pinned[name] = value if any(map(str.isdigit, value)) else {"$text": value}
    return pinned


def _expected_calls(trace: Trace, repeats: Sequence[Trace]) -> list[tuple[str, dict[str, Any]]]:
    """Each tool once, or once for each set of arguments that the user gave."""
    worked = {call.name for call in trace.calls if not _failed(call)}
    found: list[tuple[str, dict[str, Any]]] = []
    for call in trace.calls:
        if len(found) == _MOST_CALLS:
            break
        others = [[each.args or {} for each in other.calls if each.name == call.name] for other in repeats]
        if _OWN_NOTES.fullmatch(call.name) or (_failed(call) and call.name in worked) or not all(others):
            continue
        args = pin_arguments(call.args or {}, _given_before(call, trace))
        for made in others:
            closest = ({k: v for k, v in args.items() if matches({k: v}, each)} for each in made)
            args = max(closest, key=len)
        if args and (call.name, {}) in found:
            found.remove((call.name, {}))
        earlier = [pins for name, pins in found if name == call.name]
        # One call could meet two expectations that do not contradict each other, and each needs its own.
        if all(any(pins.get(key, value) != value for key, value in args.items()) for pins in earlier):
            found.append((call.name, args))
    return found


def _failed(call: Call) -> bool:
    return call.result is not None and call.result.is_error


def _given_before(call: Call, trace: Trace) -> Callable[[Matcher], bool]:
    """A value that the user only repeats from a tool or a reply may have been made at run time."""
    end = next(step.index for step in trace.steps if step.number == call.step)
    said = [message for message in trace.messages[:end] if message.role != "system"]

    def was_given(matcher: Matcher) -> bool:
        for index, message in enumerate(said):
            if (message.role == "user" or message.given) and matches(matcher, message.text, ANSWER):
                return not any(matches(matcher, earlier.text, ANSWER) for earlier in said[:index])
        return False

    return was_given


def _tells_apart(matcher: Matcher, answers: Sequence[str], asked: str) -> bool:
    """Whether it fits the answers, and would not fit one that only repeats the question."""
    return all(matches(matcher, each, ANSWER) for each in answers) and not matches(matcher, asked, ANSWER)


def _returned_values(trace: Trace, asked: str, variation: Variation) -> Iterator[Matcher]:
    """The amounts and labels that tools returned: outcomes first, and then the latest first."""
    # A long answer mentions much in passing.
    is_brief = len(trace.answer or "") <= 2 * _LONGEST_STATEMENT
    others: list[Matcher] = []
    asks_live_value = names_live_value(asked)
    for call in reversed(trace.calls[-_MOST_CALLS:]):
        sent = list((call.args or {}).values())
        # Only a masked card or phone says whose result this is, and another's would give another.
        is_personal = placeholder_numbers(sent) & placeholder_numbers(asked)
        if is_personal and not pin_arguments(call.args or {}, _given_before(call, trace)):
            continue
        for name, value in () if names_run_time_value(call.name) else result_values(call):
            # Where a value has no name, only the question says what it is.
            varies = names_run_time_value(name) if name else asks_live_value
            if varies or (call.name, name) in variation.fields or value in sent:
                continue
            if _is_label(value):
                found = [] if names_free_text(name) else [_words(value)]
            else:
                found = [_number(n) for n in _amounts(value) if not may_be_id(n, name, call.name)]
            if names_outcome(name or call.name):
                yield from found
            # A bare whole number is as often a count or a place, such as a seat.
            elif is_brief and type(value) is not int:
                others += found
    yield from others


def _stated_values(answer: str, asked: str) -> Iterator[Matcher]:
    """The one amount or name of a short statement, or an answer that is one word."""
    answer = answer.strip().rstrip(".。!！")
    is_live = names_run_time_value(asked) or names_run_time_value(answer) or is_date_or_time(answer)
    if is_live or len(answer) > _LONGEST_STATEMENT or "?" in answer or "？" in answer:
        return
    if len(amounts := set(_amounts(answer))) == 1 and any(map(str.isdigit, answer)):
        yield _number(amounts.pop())
    names = {name for name in _NAME.findall(answer) if name.casefold() not in asked.casefold()}
    if len(names) == 1 and _is_label(name := names.pop()):
        yield _words(name)
    if _is_label(answer) and " " not in answer and not is_prose(answer, 2):
        yield _words(answer)


def _amounts(value: Any) -> list[float]:
    """Without 0 and 1, which an answer often holds by chance."""
    if isinstance(value, str):
        is_plain = len(value) <= 5 * _LONGEST_STATEMENT and not names_run_time_value(value)
        found = list(map(float, amounts_in(value))) if is_plain and not holds_placeholder(value) else []
    else:
        found = [value]
    return [number for number in found if _is_number(number) and number not in (0, 1)]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e15


def _is_term(value: Any) -> bool:
    """A short text, such as an id or a name."""
    if not isinstance(value, str) or not any(map(str.isalnum, value)):
        return False
    return not (is_prose(value) or holds_placeholder(value) or is_date_or_time(value))


def _is_label(value: Any) -> bool:
    """A term with no digit, such as a status or a city."""
    if not _is_term(value) or (value.isascii() and len(value) < 3):
        return False
    return bool(_LABEL.fullmatch(value)) and not _COURTESY.fullmatch(value)


def _words(value: str | float) -> Matcher:
    return {"$words": str(value)}


def _number(value: float) -> Matcher:
    return {"$number": int(value) if value == int(value) else value}
