"""Keeps keys out of everything that is written or shown."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from evalkit.core.errors import UsageError
from evalkit.core.jsontext import to_json

if TYPE_CHECKING:
    import regex

MASK = "[redacted]"
_SECONDS_FOR_A_PATTERN = 1

_SECRET_NAME = re.compile(r"(API_?KEY|_KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"(--)?([\w-]*[-_])?(api[-_]?key|token|secret|password)", re.IGNORECASE)
_SECRET_SHAPES = (
    re.compile(r"(?<![A-Za-z0-9])sk-([\w-]{20,}|[\w-]{6,}(?=…))", re.ASCII),
    re.compile(r"Bearer [\w.~+/=-]{16,}", re.ASCII),
)
# A header in a log line or in JSON. The first group is all but the secret.
_HEADER = re.compile(
    r"([Aa]uthorization\W{1,6}(?i:basic|bearer|token) "
    r"""|[Xx]-(?:api-key|Api-Key|API-Key)\\?["']?:\W{0,4})"""
    r"[\w.~+/=-]{12,}",
    re.ASCII,
)
_HEADER_NAMES = ("uthorization", "api-key", "Api-Key", "API-Key")
# Messages are shortened before they are masked, and a secret may lie across the cut.
_CUT, _TELLING_START = "…", 6
# Local servers take any key, so people set a word such as "ollama", which answers may well contain.
_PLACEHOLDER = re.compile(r".{0,7}|[A-Za-z]{0,11}")


class Redactor:
    """Masks the values of secret-looking variables, text shaped like a key, and the user's own patterns."""

    def __init__(self, patterns: Iterable[str] = (), variables: Iterable[str] = ()) -> None:
        names = {*variables, *filter(_SECRET_NAME.search, os.environ)}
        values = {os.environ.get(name, "").strip() for name in names}
        self._values = sorted((v for v in values if not _PLACEHOLDER.fullmatch(v)), key=len, reverse=True)
        spelled = [to_json(value)[1:-1] for value in self._values]
        self._spellings = [*spelled, "sk-", "Bearer ", *_HEADER_NAMES, _CUT]
        self._own_patterns = [_compiled(pattern) for pattern in patterns]

    def text(self, text: str) -> str:
        for value in self._values:
            text = _without_cut_start(text.replace(value, MASK), value)
        for shape in _SECRET_SHAPES:
            text = shape.sub(MASK, text)
        try:
            for pattern in self._own_patterns:
                text = pattern.sub(MASK, text, timeout=_SECONDS_FOR_A_PATTERN)
        except TimeoutError:
            return MASK  # A secret could be anywhere in it.
        return _HEADER.sub(rf"\1{MASK}", text)

    def value(self, value: Any) -> Any:
        """A JSON value with every string in it masked."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {
                self.value(key): MASK if _is_secret_header(key, item) else self.value(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value

    def json(self, line: str) -> str:
        """JSON text, masked string by string so that it stays JSON."""
        if not self._own_patterns and not any(spelling in line for spelling in self._spellings):
            return line
        value = json.loads(line)
        masked = self.value(value)
        return line if masked == value else to_json(masked)


def secret_named_in(words: Sequence[str]) -> str | None:
    """Of a command, the first option or variable that is given a secret, as in `--api-key VALUE`."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        value = value if equals else following if name.startswith("--") else ""
        if _SECRET_OPTION.fullmatch(name) and not (
            _PLACEHOLDER.fullmatch(value) or value.startswith(("-", "{"))
        ):
            return name
    return None


def _without_cut_start(text: str, secret: str) -> str:
    def masked(piece: str) -> str:
        start = piece.rfind(secret[:_TELLING_START])
        return piece[:start] + MASK if start >= 0 and secret.startswith(piece[start:]) else piece

    *cut, rest = text.split(_CUT)
    return _CUT.join([*map(masked, cut), rest])


def _is_secret_header(name: Any, value: Any) -> bool:
    is_named = isinstance(name, str) and isinstance(value, str) and name.endswith(_HEADER_NAMES)
    return is_named and _HEADER.search(f"{name}: {value}") is not None


def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    try:
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise UsageError(f"redact: {pattern!r} is not a regular expression: {error}") from None
    if compiled.search(""):
        raise UsageError(f"redact: {pattern!r} matches empty text, so it would mask everywhere")
    return compiled
