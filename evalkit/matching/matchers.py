"""Matches a value against a matcher. Raises `Undecidable` where it cannot tell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from evalkit.matching.errors import Undecidable
from evalkit.matching.operators import OPERATORS, equals
from evalkit.matching.pairing import pair
from evalkit.matching.reading import PLAIN, Reading
from evalkit.matching.schemas import violation
from evalkit.matching.syntax import check_matcher, operator_of
from evalkit.matching.values import ABSENT, Path, as_data, at_path, format_value, parse_if_json, type_name
from evalkit.text.words import format_path

__all__ = ["Mismatch", "Undecidable", "check_matcher", "distance", "matches", "mismatch"]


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
        return at_path(self.place, f"wanted {self.wanted}, got {self.got}")

    def _with_type(self, side: Any) -> str:
        """`2` beside `"2"` is easy to misread, so types are named where they differ."""
        plain = not self.description and not (isinstance(self.matcher, dict) and operator_of(self.matcher))
        both_there = self.matcher is not ABSENT and self.value is not ABSENT
        if plain and both_there and side is not None and type_name(self.matcher) != type_name(self.value):
            return f"{format_value(side)} ({type_name(side)})"
        return format_value(side)


def mismatch(matcher: Any, value: Any, reading: Reading = PLAIN) -> Mismatch | None:
    """The first place where the value differs from the matcher."""
    return next(_compare(matcher, value, (), reading), None)


def matches(matcher: Any, value: Any, reading: Reading = PLAIN) -> bool:
    return mismatch(matcher, value, reading) is None


def distance(matcher: Any, value: Any, reading: Reading = PLAIN) -> int:
    """In how many places the value differs from the matcher."""
    return len(list(_compare(matcher, value, (), reading)))


def _compare(matcher: Any, value: Any, path: Path, reading: Reading) -> Iterator[Mismatch]:
    if isinstance(matcher, dict):
        if (operator := operator_of(matcher)) is None:
            yield from _object(matcher, value, path, reading)
        elif operator in _COMPOUND:
            yield from _COMPOUND[operator](matcher[operator], value, path, reading)
        elif value is ABSENT or not OPERATORS[operator](matcher, value, reading):
            yield Mismatch(path, matcher, value)
    elif isinstance(matcher, list):
        yield from _list(matcher, _as_list(value, reading), path, reading.for_parts())
    elif not equals(matcher, value, reading):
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
        raise Undecidable(f"{format_value(matcher)} is ruled out, but the answer is not a JSON object")
    return False


def _keys(matcher: dict[str, Any], value: dict[str, Any], path: Path, reading: Reading) -> Iterator[Mismatch]:
    for key, item in matcher.items():
        got = value.get(key, ABSENT)
        # Most arguments are scalars, which are not worth a generator each.
        if isinstance(item, (dict, list)):
            yield from _compare(item, got, (*path, key), reading)
        elif not equals(item, got, reading):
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
    elif found := violation(schema, value):
        inner, message = found
        for part in inner:
            value = value[part]
        yield Mismatch((*path, *inner), schema, value, f"a value that fits the schema ({message})")


_COMPOUND: dict[str, Callable[[Any, Any, Path, Reading], Iterator[Mismatch]]] = {
    "$optional": _optional,
    "$exact": _exact,
    "$one_of": _one_of,
    "$all": _all,
    "$not": _not,
    "$unordered": _unordered,
    "$schema": _schema,
}
