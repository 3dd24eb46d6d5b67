"""Refuses a matcher that is misspelt, or that would match everything or nothing by mistake."""

import math
import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

from evalkit.errors import MatchError
from evalkit.matching.patterns import compile_pattern
from evalkit.matching.schemas import schema_fault
from evalkit.matching.values import Path, at_path, format_value, is_number
from evalkit.text.plain import fold, normalize
from evalkit.text.words import clip


def operator_of(matcher: dict[str, Any]) -> str | None:
    """The operator of a valid matcher, or None for a plain object."""
    first = next(iter(matcher), "")
    if not first.startswith("$"):
        return None
    return "$number" if first == "$tolerance" else first


def check_matcher(matcher: Any) -> Any:
    """Return the matcher, or raise a ValueError that lists all that is wrong with it."""
    if faults := _find_faults(matcher, ()):
        raise ValueError("; ".join(faults))
    return matcher


def _finite(value: Any) -> bool:
    return is_number(value) and (isinstance(value, int) or math.isfinite(value))


def _is_range(ends: Any) -> bool:
    return isinstance(ends, list) and len(ends) == 2 and all(map(_finite, ends)) and ends[0] <= ends[1]


_Operand = tuple[str, Callable[[Any], bool]]
_ANYTHING: _Operand = ("any value", lambda _: True)
_SOME_MATCHERS: _Operand = ("a list of one or more matchers", lambda v: isinstance(v, list) and bool(v))
_OPERANDS: dict[str, _Operand] = {
    "$any": ('true (for a key that must be absent, write {"$not": {"$any": true}})', lambda v: v is True),
    "$optional": _ANYTHING,
    "$exact": _ANYTHING,
    "$not": _ANYTHING,
    "$one_of": _SOME_MATCHERS,
    "$all": _SOME_MATCHERS,
    "$unordered": ("a list of matchers", lambda v: isinstance(v, list)),
    "$text": ("text", lambda v: isinstance(v, str)),
    "$contains": (
        "one text that is not blank (join several with $all or $one_of)",
        lambda v: isinstance(v, str) and bool(fold(v)),
    ),
    "$words": ("one text that is not blank", lambda v: isinstance(v, str) and bool(normalize(v))),
    "$choice": (
        'letters from A to J, such as "B"',
        lambda v: isinstance(v, str) and bool(re.fullmatch("[A-J]+", v)),
    ),
    "$regex": ("a pattern", lambda v: isinstance(v, str) and bool(v)),
    "$number": ("a number", _finite),
    "$tolerance": ("a number of 0 or more", lambda v: _finite(v) and v >= 0),
    "$between": ("[low, high]", _is_range),
    "$schema": ("a JSON Schema object", lambda v: isinstance(v, dict)),
    "$literal": _ANYTHING,
    "$verbatim": _ANYTHING,
    "$json": _ANYTHING,
    "$has_json": _ANYTHING,
}
OPERATORS = frozenset(_OPERANDS)
_NESTING = {"$optional", "$exact", "$not", "$one_of", "$all", "$unordered", "$verbatim", "$json", "$has_json"}
# What other matcher languages call them, where the spelling gives no hint.
_ALIASES = {"$or": "$one_of", "$in": "$one_of", "$any_of": "$one_of", "$and": "$all", "$eq": "$literal"}
_ALIASES |= {"$ne": "$not", "$exists": "$any", "$pattern": "$regex", "$match": "$regex"}
_ALIASES |= dict.fromkeys(("$gt", "$gte", "$lt", "$lte", "$range"), "$between")


def _find_faults(matcher: Any, path: Path) -> list[str]:
    if matcher is None or isinstance(matcher, (str, bool)):
        return []
    if isinstance(matcher, list):
        return [fault for index, item in enumerate(matcher) for fault in _find_faults(item, (*path, index))]
    if not isinstance(matcher, dict):
        return [] if _finite(matcher) else [at_path(path, f"{matcher!r} is not a JSON value")]
    has_operator = False
    for key in matcher:
        if not isinstance(key, str):
            return [at_path(path, "keys must be text")]
        has_operator |= key.startswith("$")
    if has_operator:
        return list(_operator_faults(matcher, path))
    return [fault for key, item in matcher.items() for fault in _find_faults(item, (*path, key))]


def _operator_faults(matcher: dict[str, Any], path: Path) -> Iterator[str]:
    if unknown := [key for key in matcher if key.startswith("$") and key not in _OPERANDS]:
        yield from (at_path(path, _unknown(key)) for key in unknown)
    elif matcher.keys() == {"$tolerance"}:
        yield at_path(path, "$tolerance needs a $number beside it")
    elif len(matcher) > 1 and matcher.keys() != {"$number", "$tolerance"}:
        advice = "join matchers with $all, or wrap data that has $ keys in $literal"
        yield at_path(path, f"{', '.join(matcher)} cannot share one object; {advice}")
    else:
        for operator, operand in matcher.items():
            if fault := _operand_fault(operator, operand):
                yield at_path(path, fault)
            elif operator in _NESTING:
                yield from _find_faults(operand, (*path, operator))


def _unknown(key: str) -> str:
    nearest = _ALIASES.get(key) or next(iter(get_close_matches(key.lower(), _OPERANDS, 1)), None)
    if nearest:
        return f"unknown matcher {key}; did you mean {nearest}?"
    return f"unknown matcher {key}; use one of {', '.join(_OPERANDS)}"


def _operand_fault(operator: str, operand: Any) -> str | None:
    description, fits = _OPERANDS[operator]
    if not fits(operand):
        return f"{operator} takes {description}, not {format_value(operand, 60)}"
    if operator == "$schema" and (fault := schema_fault(operand)):
        return f"$schema: {fault}"
    if operator == "$regex":
        try:
            re.compile(operand)
            compile_pattern(operand)
        except MatchError as error:
            return f"$regex: {error}"
        except (re.error, OverflowError, RecursionError) as error:
            return f"$regex {clip(repr(operand))} is not a regular expression: {error}"
    return None
