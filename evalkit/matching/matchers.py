"""Matches a value against a matcher. Raises `MatchError` where it cannot tell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from evalkit.errors import MatchError
from evalkit.matching import prose
from evalkit.matching.choices import chosen_letters
from evalkit.matching.pairing import pair
from evalkit.matching.patterns import has_match
from evalkit.matching.schemas import find_violation
from evalkit.matching.syntax import OPERATORS, check_matcher, operator_of
from evalkit.matching.values import (
    ABSENT,
    PLAIN,
    VERBATIM,
    Path,
    Reading,
    as_data,
    as_text,
    at_path,
    format_value,
    is_number,
    json_objects_in,
    parse_if_json,
    same_json,
    scalars_in,
    type_name,
)
from evalkit.text.amounts import amounts_in, possible_amounts_in
from evalkit.text.differences import shorten_pair
from evalkit.text.jsontext import BadJson, parse_json
from evalkit.text.plain import fold, normalize
from evalkit.text.words import format_path

__all__ = ["Mismatch", "check_matcher", "distance", "find_mismatch", "matches"]


@dataclass(slots=True)
class Mismatch:
    """Where a value differs from a matcher. The message is built only when it is needed."""

    place: Path
    matcher: Any
    value: Any
    # Says what was wanted, where the matcher alone would not.
    description: str = ""

    @property
    def path(self) -> str:
        return format_path(self.place)

    @property
    def wanted(self) -> str:
        return self.description or self._with_type(self.matcher)

    @property
    def got(self) -> str:
        return self._with_type(self.value)

    def __str__(self) -> str:
        return at_path(self.place, f"wanted {self.wanted}, got {self.got}{self._advice}")

    @property
    def _advice(self) -> str:
        """An operator without its `$` is read as a key of an object."""
        keys = self.matcher if isinstance(self.matcher, dict) and not isinstance(self.value, dict) else ()
        return next((f"; did you mean `${key}`?" for key in keys if f"${key}" in OPERATORS), "")

    def _with_type(self, side: Any) -> str:
        """`2` beside `"2"` is easy to misread, so types are named where they differ."""
        plain = not self.description and not (isinstance(self.matcher, dict) and operator_of(self.matcher))
        both_there = self.matcher is not ABSENT and self.value is not ABSENT
        if plain and both_there and side is not None and type_name(self.matcher) != type_name(self.value):
            return f"{format_value(side)} ({type_name(side)})"
        if plain and isinstance(self.matcher, str) and isinstance(self.value, str):
            # Cut alike at their ends, two long texts would look the same.
            side = shorten_pair(self.matcher, self.value, 150)[side is self.value]
        return format_value(side)


def find_mismatch(matcher: Any, value: Any, reading: Reading = PLAIN) -> Mismatch | None:
    """The first place where the value differs from the matcher."""
    return next(_compare(matcher, value, (), reading), None)


def matches(matcher: Any, value: Any, reading: Reading = PLAIN) -> bool:
    return find_mismatch(matcher, value, reading) is None


def distance(matcher: Any, value: Any, reading: Reading = PLAIN) -> int:
    """In how many places the value differs from the matcher."""
    return len(list(_compare(matcher, value, (), reading)))


def _compare(matcher: Any, value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    if isinstance(matcher, dict):
        if (operator := operator_of(matcher)) is None:
            yield from _object(matcher, value, path, reading)
        elif operator in _COMPOUND:
            yield from _COMPOUND[operator](matcher[operator], value, path, reading)
        elif value is ABSENT or not _SIMPLE[operator](matcher, value, reading):
            yield Mismatch(path, matcher, value)
    elif isinstance(matcher, list):
        yield from _list(matcher, _as_list(value, reading), path, reading.for_parts())
    elif not _equals(matcher, value, reading):
        yield Mismatch(path, matcher, value)


def _as_list(value: Any, reading: Reading) -> Any:
    """Where a list is ruled out, a single value counts as a list of one."""
    if not reading.ruled_out or value is ABSENT or value is None:
        return as_data(value)
    value = parse_if_json(value)
    return value if isinstance(value, list) else [value]


def _object(matcher: dict[str, Any], value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    value = parse_if_json(value) if reading.ruled_out else as_data(value)
    if isinstance(value, dict):
        yield from _keys(matcher, value, path, reading.for_parts())
    elif not (reading.ruled_out and matcher and _holds_object(matcher, value, reading)):
        yield Mismatch(path, matcher, value)


def _holds_object(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    """Whether an object that is ruled out is there after all, in a value that is no object."""
    if isinstance(value, list):
        return any(matches(matcher, item, reading.for_parts()) for item in value)
    if reading.whole_answer:
        raise MatchError(f"{format_value(matcher)} is ruled out, but the answer is not a JSON object")
    return False


def _keys(matcher: dict[str, Any], value: dict[str, Any], path: Path, reading: Reading) -> Iterator[Mismatch]:
    for key, item in matcher.items():
        got = value.get(key, ABSENT)
        # Most arguments are scalars, which are not worth a generator each.
        if isinstance(item, (dict, list)):
            yield from _compare(item, got, (*path, key), reading)
        elif not _equals(item, got, reading):
            yield Mismatch((*path, key), item, got)
    if reading.exact:
        yield from (Mismatch((*path, key), ABSENT, value[key]) for key in value if key not in matcher)


def _list(matcher: list[Any], value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    if not isinstance(value, list) or len(value) != len(matcher):
        yield Mismatch(path, matcher, value)
        return
    for index, item in enumerate(matcher):
        yield from _compare(item, value[index], (*path, index), reading)


def _optional(matcher: Any, value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    if value is not ABSENT and value is not None:
        yield from _compare(matcher, value, path, reading)


def _exact(matcher: Any, value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    return _compare(matcher, value, path, reading._replace(exact=True))


def _one_of(matchers: list[Any], value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    if not any(matches(matcher, value, reading) for matcher in matchers):
        yield Mismatch(path, {"$one_of": matchers}, value)


def _all(matchers: list[Any], value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    for matcher in matchers:
        yield from _compare(matcher, value, path, reading)


def _not(matcher: Any, value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    if matches(matcher, value, reading.negated()):
        yield Mismatch(path, {"$not": matcher}, value)


def _unordered(matchers: list[Any], value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    items, reading = _as_list(value, reading), reading.for_parts()
    if not isinstance(items, list) or len(items) != len(matchers):
        yield Mismatch(path, {"$unordered": matchers}, value)
        return
    pairs = pair([[i for i, item in enumerate(items) if matches(m, item, reading)] for m in matchers])
    for index, matcher in enumerate(matchers):
        if index not in pairs:
            yield Mismatch(path, matcher, value, f"an item of its own for {format_value(matcher)}")


def _schema(schema: dict[str, Any], value: Any, path: Path, _reading: Reading) -> Iterator[Mismatch]:
    if schema.get("type") != "string":
        value = as_data(value)
    if value is ABSENT:
        yield Mismatch(path, {"$schema": schema}, value)
    elif found := find_violation(schema, value):
        inner, message = found
        for part in inner:
            value = value[part]
        yield Mismatch((*path, *inner), schema, value, f"a value that fits the schema ({message})")


def _verbatim(matcher: Any, value: Any, path: Path, _reading: Reading) -> Iterator[Mismatch]:
    return _compare(matcher, value if value is ABSENT else str(as_text(value)), path, VERBATIM)


def _json(matcher: Any, value: Any, path: Path, _reading: Reading) -> Iterator[Mismatch]:
    try:
        parsed = parse_json("" if value is ABSENT else as_text(value))
    except BadJson:
        yield Mismatch(path, matcher, value, "JSON and nothing else")
    else:
        yield from _compare(matcher, parsed, path, PLAIN)


def _has_json(matcher: Any, value: Any, path: Path, _reading: Reading) -> Iterator[Mismatch]:
    if value is ABSENT or not any(matches(matcher, found) for found in json_objects_in(as_text(value))):
        yield Mismatch(path, {"$has_json": matcher}, value)


# The operators that contain matchers, or that find their own path to a mismatch.
_COMPOUND: dict[str, Callable[[Any, Any, Path, Reading], Iterator[Mismatch]]] = {
    "$optional": _optional,
    "$exact": _exact,
    "$one_of": _one_of,
    "$all": _all,
    "$not": _not,
    "$unordered": _unordered,
    "$schema": _schema,
    "$verbatim": _verbatim,
    "$json": _json,
    "$has_json": _has_json,
}


def _equals(wanted: Any, value: Any, reading: Reading) -> bool:
    """Whether the value is this scalar."""
    if same_json(wanted, value):
        return True
    if not reading.ruled_out:
        is_text = isinstance(wanted, str) and isinstance(value, str)
        return is_text and reading.whole_answer and prose.equals(wanted, value)
    if wanted is None or value is ABSENT:
        return False
    # To rule out "" or 0 says that the value is not empty, and nothing of what it holds.
    found = (value, *scalars_in(value)) if wanted else (value,)
    return any(_spells(wanted, each, reading) for each in found if each is not None)


def _spells(wanted: Any, value: Any, reading: Reading) -> bool:
    """Whether the value is the scalar in another type or other characters: `"7"` or `"７"` for 7."""
    if isinstance(wanted, str) and isinstance(value, str):
        return prose.equals(wanted, value) if reading.prose else normalize(wanted) == normalize(value)
    if isinstance(wanted, str):
        return _is_written(value, wanted)
    return _is_written(wanted, value) if isinstance(value, str) else same_json(wanted, value)


def _is_written(scalar: Any, text: str) -> bool:
    if is_number(scalar):
        return not any(map(str.isalpha, text)) and amounts_in(text) == [_decimal(scalar)]
    return isinstance(scalar, bool) and prose.equals(as_text(scalar), text, ignore_case=True)


def _text(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    wanted = matcher["$text"]
    texts = _texts(value, keys=False) if reading.ruled_out else [value] * isinstance(value, str)
    if reading.prose or reading.ruled_out:
        return any(prose.equals(wanted, text, ignore_case=True) for text in texts)
    return any(fold(wanted) == fold(text) for text in texts)


def _contains(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    wanted = matcher["$contains"]
    if reading.verbatim:
        return isinstance(value, str) and wanted in value
    if isinstance(value, str) and fold(wanted) in fold(value):
        return True
    is_loose = reading.prose or reading.ruled_out
    return is_loose and any(prose.contains(wanted, text) for text in _texts_to_search(value, reading))


def _words(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    return any(prose.has_words(matcher["$words"], text) for text in _texts_to_search(value, reading))


def _choice(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    return any(
        chosen_letters(text) == set(matcher["$choice"]) for text in _texts_to_search(value, reading)[:1]
    )


def _regex(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    pattern = matcher["$regex"]
    if reading.ruled_out:
        return any(prose.search(pattern, text) for text in _texts_to_search(value, reading))
    if reading.prose:
        # A pattern may speak of the whole answer, so it is not enough that one field fits it.
        whole = [as_text(value), as_text(as_data(value))] if _is_searched(value, reading) else []
        return any(prose.search(pattern, text) for text in dict.fromkeys(whole))
    return isinstance(value, str) and has_match(pattern, value)


def _is_searched(value: Any, reading: Reading) -> bool:
    return isinstance(value, str) or (reading.whole_answer and value is not None)


def _texts_to_search(value: Any, reading: Reading) -> list[str]:
    return _texts(value, keys=True) if reading.ruled_out or _is_searched(value, reading) else []


def _texts(value: Any, *, keys: bool) -> list[str]:
    """The value as text, and each scalar inside it, which JSON's escapes would otherwise hide."""
    found = (value, parse_if_json(value), *scalars_in(value, keys=keys))
    return list(dict.fromkeys(as_text(each) for each in found if each is not None))


def _number(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    wanted, tolerance = _decimal(matcher["$number"]), _decimal(matcher.get("$tolerance", 0))
    return any(abs(number - wanted) <= tolerance for number in _numbers(value, reading))


def _between(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    low, high = matcher["$between"]
    if is_number(value):
        return bool(low <= value <= high)
    return reading.ruled_out and any(_decimal(low) <= n <= _decimal(high) for n in _numbers(value, reading))


def _numbers(value: Any, reading: Reading) -> Iterator[Decimal]:
    is_opened = reading.ruled_out or isinstance(value, str)
    for each in scalars_in(value) if is_opened else [value]:
        if isinstance(each, str):
            yield from possible_amounts_in(each) if reading.ruled_out else amounts_in(each)
        elif is_number(each) and (number := _decimal(each)).is_finite():
            yield number


def _decimal(number: float) -> Decimal:
    """A fraction to the 15 digits that a float holds, so that 0.1 + 0.2 is 0.3."""
    return Decimal(number) if isinstance(number, int) or number.is_integer() else Decimal(f"{number:.15g}")


def _literal(matcher: dict[str, Any], value: Any, _reading: Reading) -> bool:
    return same_json(matcher["$literal"], value) or same_json(matcher["$literal"], as_data(value))


# The operators that test one value.
_SIMPLE: dict[str, Callable[[dict[str, Any], Any, Reading], bool]] = {
    "$any": lambda matcher, value, reading: True,
    "$text": _text,
    "$contains": _contains,
    "$words": _words,
    "$choice": _choice,
    "$regex": _regex,
    "$number": _number,
    "$between": _between,
    "$literal": _literal,
}
