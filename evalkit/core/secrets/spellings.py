"""Placeholders for secrets: `[redacted:1]`, or `[redacted:1:url]` where the secret was encoded.

Secrets are numbered in order of appearance, so a number says nothing about the value.
"""

import base64
import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache, partial
from urllib.parse import quote, quote_plus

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
