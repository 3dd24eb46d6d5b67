"""Compares, searches and formats the JSON values that matchers work on."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Final, NamedTuple, Self, TypeGuard

from evalkit.errors import LimitExceeded
from evalkit.text.jsontext import BadJson, parse_json_at
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import clip, format_path

Path = tuple[str | int, ...]

# Stands for the value of a key that is not there, which is not the same as null.
ABSENT: Final = object()

# Each may be read to the end of the text before it turns out to be broken.
MAX_BROKEN_OBJECTS = 200
_OBJECT_START = lazy_regex(r'\{\s*["}]')


class JsonText(str):
    """JSON text with its parsed value. Matchers for text read the text, and the others the value."""

    value: Any

    def __new__(cls, text: str, value: Any) -> Self:
        self = super().__new__(cls, text)
        self.value = value
        return self


def as_data(value: Any) -> Any:
    return value.value if isinstance(value, JsonText) else value


def is_number(value: Any) -> TypeGuard[int | float]:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def same_json(left: Any, right: Any) -> bool:
    """Python's equality, but `true` is not `1` at any depth."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(same_json(item, right[key]) for key, item in left.items())
    if isinstance(left, list):
        return all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def parse_if_json(value: Any) -> Any:
    """Parse text that holds a JSON object or list, in a code fence or not. Return anything else as it is."""
    if isinstance(value, JsonText) or not isinstance(value, str):
        return as_data(value)
    body = value.strip().strip("`").removeprefix("json").lstrip()
    if body.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(body)
    return value


def json_objects_in(text: str) -> Iterator[Any]:
    """Each JSON object that stands in the text, but not those inside it."""
    at = broken = 0
    while start := _OBJECT_START.search(text, at):
        try:
            found, at = parse_json_at(text, start.start())
        except BadJson:
            at, broken = start.start() + 1, broken + 1
            if broken > MAX_BROKEN_OBJECTS:
                raise LimitExceeded(f"the text has over {MAX_BROKEN_OBJECTS} broken JSON objects") from None
        else:
            yield found


def scalars_in(value: Any, *, keys: bool = False) -> Iterator[Any]:
    """Each scalar at any depth, also inside JSON text."""
    waiting = [value]
    while waiting:
        value = parse_if_json(waiting.pop())
        if isinstance(value, dict):
            waiting += [*value, *value.values()] if keys else value.values()
        elif isinstance(value, list):
            waiting += value
        else:
            yield value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def type_name(value: Any) -> str:
    if is_number(value):
        return "number"
    names = {bool: "boolean", str: "text", list: "list", dict: "object"}
    return next((name for kind, name in names.items() if isinstance(value, kind)), "null")


def format_value(value: Any, limit: int = 160) -> str:
    if value is ABSENT:
        return "nothing"
    return clip(json.dumps(as_data(value), ensure_ascii=False, default=repr), limit)


def at_path(path: Iterable[str | int], text: str) -> str:
    place = format_path(path)
    return f"{place}: {text}" if place else text


class Reading(NamedTuple):
    """How strictly a matcher reads a value, given what the value is and what a match would mean."""

    # Text operators read as a person does, and not character by character.
    prose: bool = False
    # The value is the answer itself, and not a field of it.
    whole_answer: bool = False
    # A match fails the check, so every way to read the value counts: none may hide what is ruled out.
    ruled_out: bool = False
    # `$not` switches `ruled_out`.
    guarded: bool = True
    # Inside `$exact`.
    exact: bool = False
    # Inside `$verbatim`.
    verbatim: bool = False

    def for_parts(self) -> "Reading":
        """For the fields or items of the value."""
        return self._replace(whole_answer=False) if self.whole_answer else self

    def negated(self) -> "Reading":
        """Inside `$not`. An outer `$exact` stops there, or an unlisted key would excuse what is ruled out."""
        return self._replace(ruled_out=self.guarded and not self.ruled_out, exact=False)


# For choosing, as a mock does: no verdict hangs on it, and `$not` is the plain opposite.
PLAIN = Reading(guarded=False)
VERBATIM = Reading(guarded=False, verbatim=True)
# Expected arguments, and state.
DATA = Reading()
# The arguments of a call that must not happen.
FORBIDDEN = Reading(ruled_out=True)
ANSWER = Reading(prose=True, whole_answer=True)
