"""The matchers that contain no other matcher: plain scalars, and the operators for text and numbers."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from evalkit.matching import prose
from evalkit.matching.amounts import amounts_in, possible_amounts_in
from evalkit.matching.characters import fold, normalize
from evalkit.matching.patterns import finds
from evalkit.matching.reading import Reading
from evalkit.matching.values import ABSENT, as_data, as_text, is_number, parse_if_json, same_json, scalars_in


def equals(wanted: Any, value: Any, reading: Reading) -> bool:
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
    if isinstance(value, str) and fold(wanted) in fold(value):
        return True
    is_loose = reading.prose or reading.ruled_out
    return is_loose and any(prose.contains(wanted, text) for text in _texts_to_search(value, reading))


def _regex(matcher: dict[str, Any], value: Any, reading: Reading) -> bool:
    pattern = matcher["$regex"]
    if reading.ruled_out:
        return any(prose.search(pattern, text) for text in _texts_to_search(value, reading))
    if reading.prose:
        # A pattern may speak of the whole answer, so it is not enough that one field fits it.
        whole = [as_text(value), as_text(as_data(value))] if _is_searched(value, reading) else []
        return any(prose.search(pattern, text) for text in dict.fromkeys(whole))
    return isinstance(value, str) and finds(pattern, value)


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


OPERATORS: dict[str, Callable[[dict[str, Any], Any, Reading], bool]] = {
    "$any": lambda matcher, value, reading: True,
    "$text": _text,
    "$contains": _contains,
    "$regex": _regex,
    "$number": _number,
    "$between": _between,
    "$literal": _literal,
}
