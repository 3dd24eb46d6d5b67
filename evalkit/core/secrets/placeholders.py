"""What stands for a secret: `[redacted:1]`, or `[redacted:1:url]` for an encoded form of the same.

The number counts secrets in order of appearance, so it says nothing about the value.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from evalkit.core.jsontext import as_text
from evalkit.core.secrets.spellings import ENCODINGS

T = TypeVar("T")

# Any secret at all. The first release wrote nothing else.
MASK = "[redacted]"
PLACEHOLDER = re.compile(r"\[redacted(?::(\d{1,9})(?::([a-z0-9-]+))?)?\]")
# Two further forms: a JSON number, and what a cut has left of a secret.
NUMBER, PART = "number", "part"

_QUOTED_NUMBER = re.compile(rf'"(\[redacted:\d+):{NUMBER}\]"')


def placeholder(number: int, form: str = "") -> str:
    return f"[redacted:{number}:{form}]" if form else f"[redacted:{number}]"


def holds_placeholder(value: Any) -> bool:
    return any(map(PLACEHOLDER.search, strings_in(value)))


def numbers_in(value: Any) -> set[int]:
    return {int(found[1]) for text in strings_in(value) for found in PLACEHOLDER.finditer(text) if found[1]}


def restore(value: Any, secrets: Mapping[int, str]) -> Any:
    """Put these secrets back, each spelled as it was."""

    def spell(found: re.Match[str]) -> str:
        secret, form = secrets.get(int(found[1] or 0)), found[2]
        if secret is None or (form and form not in ENCODINGS):
            return found[0]
        return ENCODINGS[form](secret) if form else secret

    def unquote(found: re.Match[str]) -> str:
        return f"{found[1]}]" if _number_of(found[1]) in secrets else found[0]

    def in_text(text: str) -> Any:
        whole = PLACEHOLDER.fullmatch(text)
        if whole and whole[2] == NUMBER and secrets.get(int(whole[1]), "").isdecimal():
            return int(secrets[int(whole[1])])
        return PLACEHOLDER.sub(spell, _QUOTED_NUMBER.sub(unquote, text))

    return map_strings(value, in_text)


def unnumber(value: T) -> T:
    """Make all placeholders alike, to compare texts that were masked apart."""
    alike: T = map_strings(value, lambda text: PLACEHOLDER.sub(MASK, text))
    return alike


def renumber(value: Any) -> Any:
    """Number the placeholders afresh in order of appearance, and leave out their forms."""
    numbers: dict[str | None, int] = {}

    def afresh(found: re.Match[str]) -> str:
        return placeholder(numbers.setdefault(found[1], len(numbers) + 1))

    return map_strings(value, lambda text: PLACEHOLDER.sub(afresh, text))


def leaves_of(value: Any) -> Iterator[str]:
    """A JSON value as a row of texts, whatever its key order: its brackets, keys and values."""
    if isinstance(value, dict | list | tuple):
        yield "["
        for item in sorted(value.items()) if isinstance(value, dict) else value:
            yield from leaves_of(item)
        yield "]"
    else:
        yield as_text(value)


def strings_in(value: Any) -> Iterator[str]:
    """The keys and texts of a JSON value, in order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from strings_in(item)


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _number_of(opening: str) -> int:
    return int(opening.partition(":")[2])
