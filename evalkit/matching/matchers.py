"""One language for arguments, answers and state. Matching raises `Undecidable` where it cannot tell."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from evalkit.matching.errors import Undecidable
from evalkit.matching.numbers import numbers_in
from evalkit.matching.pairing import pair
from evalkit.matching.patterns import finds
from evalkit.matching.schemas import violation
from evalkit.matching.syntax import check_matcher, operator_of
from evalkit.matching.values import (
    ABSENT,
    Path,
    as_data,
    at_path,
    folded,
    is_number,
    same_json,
    spell,
    spell_path,
    type_name,
)

__all__ = ["Mismatch", "Undecidable", "check_matcher", "distance", "matches", "mismatch"]


@dataclass(slots=True)
class Mismatch:
    """Where a value departs from a matcher. It is put into words only when someone asks."""

    place: Path
    matcher: Any
    value: Any
    # Says what was wanted, where the matcher alone would not.
    description: str = ""

    @property
    def path(self) -> str:
        return spell_path(self.place)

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
            return f"{spell(side)} ({type_name(side)})"
        return spell(side)


class _Manner(NamedTuple):
    """What the caller, or an operator around a matcher, asks of it."""

    exact: bool = False
    # `$contains` and `$regex` search the JSON of a value that is not text.
    searches_json: bool = False


_PLAIN, _SEARCHING_JSON = _Manner(), _Manner(searches_json=True)


def mismatch(matcher: Any, value: Any, *, searches_json: bool = False) -> Mismatch | None:
    """The first place where the value departs from the matcher."""
    return next(_compare(matcher, value, (), _SEARCHING_JSON if searches_json else _PLAIN), None)


def matches(matcher: Any, value: Any, *, searches_json: bool = False) -> bool:
    return mismatch(matcher, value, searches_json=searches_json) is None


def distance(matcher: Any, value: Any) -> int:
    """In how many places the value departs from the matcher."""
    return len(list(_compare(matcher, value, (), _PLAIN)))


def _compare(matcher: Any, value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    if isinstance(matcher, dict):
        if (operator := operator_of(matcher)) is None:
            yield from _object(matcher, as_data(value), path, manner)
        elif operator in _COMPOUND:
            yield from _COMPOUND[operator](matcher[operator], value, path, manner)
        elif value is ABSENT or not _SIMPLE[operator](matcher, _as_read_by(operator, value, manner)):
            yield Mismatch(path, matcher, value)
    elif isinstance(matcher, list):
        yield from _list(matcher, as_data(value), path, manner)
    elif not same_json(matcher, value):
        yield Mismatch(path, matcher, value)


def _as_read_by(operator: str, value: Any, manner: _Manner) -> Any:
    if manner.searches_json and operator in ("$contains", "$regex") and not isinstance(value, str | None):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value


def _holds(matcher: Any, value: Any, manner: _Manner) -> bool:
    return next(_compare(matcher, value, (), manner), None) is None


def _object(matcher: dict[str, Any], value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    if not isinstance(value, dict):
        yield Mismatch(path, matcher, value)
        return
    for key, item in matcher.items():
        got = value.get(key, ABSENT)
        # Most arguments are scalars, which are not worth a generator each.
        if isinstance(item, (dict, list)):
            yield from _compare(item, got, (*path, key), manner)
        elif not same_json(item, got):
            yield Mismatch((*path, key), item, got)
    if manner.exact:
        yield from (Mismatch((*path, key), ABSENT, value[key]) for key in value if key not in matcher)


def _list(matcher: list[Any], value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    if not isinstance(value, list) or len(value) != len(matcher):
        yield Mismatch(path, matcher, value)
        return
    for index, item in enumerate(matcher):
        yield from _compare(item, value[index], (*path, index), manner)


def _optional(matcher: Any, value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    if value is not ABSENT and value is not None:
        yield from _compare(matcher, value, path, manner)


def _exact(matcher: Any, value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    return _compare(matcher, value, path, manner._replace(exact=True))


def _one_of(matchers: list[Any], value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    if not any(_holds(matcher, value, manner) for matcher in matchers):
        yield Mismatch(path, {"$one_of": matchers}, value)


def _all(matchers: list[Any], value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    for matcher in matchers:
        yield from _compare(matcher, value, path, manner)


def _not(matcher: Any, value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    # An outer `$exact` stops here. Inside, it would let an unlisted key excuse what is ruled out.
    if _holds(matcher, value, manner._replace(exact=False)):
        yield Mismatch(path, {"$not": matcher}, value)


def _unordered(matchers: list[Any], value: Any, path: Path, manner: _Manner) -> Iterator[Mismatch]:
    items = as_data(value)
    if not isinstance(items, list) or len(items) != len(matchers):
        yield Mismatch(path, {"$unordered": matchers}, value)
        return
    pairs = pair([[i for i, item in enumerate(items) if _holds(m, item, manner)] for m in matchers])
    for index, matcher in enumerate(matchers):
        if index not in pairs:
            yield Mismatch(path, matcher, value, f"an item of its own for {spell(matcher)}")


def _schema(schema: dict[str, Any], value: Any, path: Path, _manner: _Manner) -> Iterator[Mismatch]:
    if schema.get("type") != "string":
        value = as_data(value)
    if value is ABSENT:
        yield Mismatch(path, {"$schema": schema}, value)
    elif found := violation(schema, value):
        inner, message = found
        for part in inner:
            value = value[part]
        yield Mismatch((*path, *inner), schema, value, f"a value that fits the schema ({message})")


def _number(matcher: dict[str, Any], value: Any) -> bool:
    if isinstance(value, str):
        stated = [number.value for number in numbers_in(value)]
    else:
        stated = [_decimal(value)] if is_number(value) else []
    wanted, tolerance = _decimal(matcher["$number"]), _decimal(matcher.get("$tolerance", 0))
    return any(number.is_finite() and abs(number - wanted) <= tolerance for number in stated)


def _decimal(number: float) -> Decimal:
    """A fraction to the 15 digits that a float holds, so that 0.1 + 0.2 is 0.3."""
    return Decimal(number) if isinstance(number, int) or number.is_integer() else Decimal(f"{number:.15g}")


_COMPOUND: dict[str, Callable[[Any, Any, Path, _Manner], Iterator[Mismatch]]] = {
    "$optional": _optional,
    "$exact": _exact,
    "$one_of": _one_of,
    "$all": _all,
    "$not": _not,
    "$unordered": _unordered,
    "$schema": _schema,
}
_SIMPLE: dict[str, Callable[[dict[str, Any], Any], bool]] = {
    "$any": lambda m, v: True,
    "$text": lambda m, v: isinstance(v, str) and folded(m["$text"]) == folded(v),
    "$contains": lambda m, v: isinstance(v, str) and folded(m["$contains"]) in folded(v),
    "$regex": lambda m, v: isinstance(v, str) and finds(m["$regex"], v),
    "$number": _number,
    "$between": lambda m, v: is_number(v) and m["$between"][0] <= v <= m["$between"][1],
    "$literal": lambda m, v: same_json(m["$literal"], v) or same_json(m["$literal"], as_data(v)),
}
