"""Placeholders for secrets: `[redacted:1]`, or `[redacted:1:url]` where the secret was encoded.

Secrets are numbered in order of appearance, so a number says nothing about the value.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from evalkit.core.jsontext import as_text
from evalkit.core.secrets.spellings import ENCODINGS
from evalkit.text.regexes import lazy_regex

T = TypeVar("T")

# A placeholder without a number, which may be any secret. The first release wrote only this.
MASK = "[redacted]"
PLACEHOLDER = lazy_regex(r"\[redacted(?::(\d{1,9})(?::([a-z0-9-]+))?)?\]")
# Two forms besides the encodings: a JSON number, and part of a secret that was cut short.
NUMBER, PART = "number", "part"

_QUOTED_NUMBER = lazy_regex(rf'"(\[redacted:\d+):{NUMBER}\]"')


def placeholder(number: int, form: str = "") -> str:
    return f"[redacted:{number}:{form}]" if form else f"[redacted:{number}]"


def placeholder_offsets(text: str) -> set[int]:
    """The offsets of all characters that belong to a placeholder."""
    placeholders = PLACEHOLDER.finditer(text) if "[redacted" in text else ()
    return {at for found in placeholders for at in range(*found.span())}


def holds_placeholder(value: Any) -> bool:
    return any(map(PLACEHOLDER.search, strings_in(value)))


def numbers_in(value: Any) -> set[int]:
    return {int(found[1]) for text in strings_in(value) for found in PLACEHOLDER.finditer(text) if found[1]}


def restore(value: Any, secrets: Mapping[int, str]) -> Any:
    """Replace placeholders with these secrets, each in its original encoding."""

    def spell(found: re.Match[str]) -> str:
        secret, form = secrets.get(int(found[1] or 0)), found[2]
        if secret is None or (form and form not in ENCODINGS):
            return found[0]
        return ENCODINGS[form](secret) if form else secret

    def unquote(found: re.Match[str]) -> str:
        return f"{found[1]}]" if int(found[1].partition(":")[2]) in secrets else found[0]

    def in_text(text: str) -> Any:
        whole = PLACEHOLDER.fullmatch(text)
        if whole and whole[2] == NUMBER and secrets.get(int(whole[1]), "").isdecimal():
            return int(secrets[int(whole[1])])
        return PLACEHOLDER.sub(spell, _QUOTED_NUMBER.sub(unquote, text))

    return map_strings(value, in_text)


def unnumber(value: T) -> T:
    """Drop the numbers of all placeholders, to compare texts that were masked separately."""
    alike: T = map_strings(value, lambda text: PLACEHOLDER.sub(MASK, text))
    return alike


def renumber(value: Any) -> Any:
    """Number the placeholders again in order of appearance, and drop their forms."""
    numbers: dict[str | None, int] = {}

    def replace(found: re.Match[str]) -> str:
        return placeholder(numbers.setdefault(found[1], len(numbers) + 1))

    return map_strings(value, lambda text: PLACEHOLDER.sub(replace, text))


def leaves_of(value: Any) -> Iterator[str]:
    """Flatten a JSON value into its brackets, keys and values, with keys sorted."""
    if isinstance(value, (dict, list, tuple)):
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
    elif isinstance(value, (dict, list, tuple)):
        for item in value.items() if isinstance(value, dict) else value:
            yield from strings_in(item)


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
