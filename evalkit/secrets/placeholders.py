"""Placeholders for secrets: `[redacted:1]`, or `[redacted:1:url]` where the secret was encoded.

Secrets are numbered in order of appearance, so a number says nothing about the value.
"""

import base64
import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from evalkit.text.jsontext import as_text
from evalkit.text.regexes import lazy_regex

# The encodings of anything shorter would turn up in other text by chance.
_SHORTEST_ENCODED = 6
_ESCAPE = lazy_regex(r"""\\(u[0-9a-fA-F]{4}|[nrt"'\\/])""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


def _bytes(value: str) -> bytes:
    return value.encode(errors="replace")


def _in_json(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)[1:-1]


def _in_base64(encode: Callable[[bytes], bytes], offset: int, value: str) -> str:
    """The characters that depend on the value alone, where `offset` bytes of a group come before it."""
    data = bytes(offset) + _bytes(value)
    return encode(data).decode()[(offset * 8 + 5) // 6 : len(data) * 8 // 6]


def _in_groups(value: str, separator: str) -> str:
    """A card number in groups of four digits."""
    if not re.fullmatch(r"[\d -]{14,23}", value):
        return value
    return separator.join(re.findall(r"\d{1,4}", re.sub("[ -]", "", value)))


# Stored placeholders contain these names, so they must not change.
ENCODINGS: dict[str, Callable[[str], str]] = {
    "json": _in_json,
    "json-twice": lambda value: _in_json(_in_json(value)),
    "ascii": lambda value: json.dumps(value)[1:-1],
    "ascii-twice": lambda value: _in_json(json.dumps(value)[1:-1]),
    "slashes": lambda value: _in_json(value).replace("/", "\\/"),
    "go": lambda value: re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", _in_json(value)),
    "repr": lambda value: repr(value)[1:-1],
    "url": lambda value: quote(_bytes(value), safe=""),
    "url-lower": lambda value: re.sub("%..", lambda found: found[0].lower(), quote(_bytes(value), safe="")),
    "url-twice": lambda value: quote(quote(_bytes(value), safe="")),
    "url-js": lambda value: quote(_bytes(value), safe="!'()*"),
    "path": lambda value: quote(_bytes(value)),
    "form": lambda value: quote_plus(_bytes(value)),
    "html": html.escape,
    "html-text": partial(html.escape, quote=False),
    "html-decimal": lambda value: html.escape(value).replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
    "digits": lambda value: _in_groups(value, ""),
    "spaced": lambda value: _in_groups(value, " "),
    "dashed": lambda value: _in_groups(value, "-"),
    "hex": lambda value: _bytes(value).hex(),
    "hex-upper": lambda value: _bytes(value).hex().upper(),
    "base64": lambda value: base64.b64encode(_bytes(value)).decode(),
    **{f"base64-{n}": partial(_in_base64, base64.b64encode, n) for n in range(3)},
    **{f"base64url-{n}": partial(_in_base64, base64.urlsafe_b64encode, n) for n in range(3)},
}


@lru_cache(maxsize=1024)
def spellings_of(value: str) -> dict[str, str]:
    """Each distinct spelling, with the name of its encoding; the name is empty for the value itself."""
    spellings = {value: ""}
    for name, encode in ENCODINGS.items():
        if len(value) >= _SHORTEST_ENCODED or not name.startswith(("hex", "base64")):
            spellings.setdefault(encode(value), name)
    return spellings


def unescape(text: str) -> str:
    """Undo one level of the escapes of JSON and Python."""
    return _ESCAPE.sub(lambda e: chr(int(e[1][1:], 16)) if e[1][1:] else _ESCAPED.get(e[1], e[1]), text)


def offsets_in(text: str) -> Callable[[int], int]:
    """Return a function from an offset in `unescape(text)` to the same place in `text`."""
    ends, shifts = [0], [0]
    for escape in _ESCAPE.finditer(text):
        shifts.append(shifts[-1] + len(escape[0]) - 1)
        ends.append(escape.end() - shifts[-1])
    return lambda offset: offset + shifts[bisect_right(ends, offset) - 1]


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


def placeholder_numbers(value: Any) -> set[int]:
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
