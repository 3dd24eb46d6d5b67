"""Looks for secrets by every means: variables, shapes, field names and the user's own patterns."""

import base64
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from evalkit.core.errors import UsageError
from evalkit.core.jsontext import to_json
from evalkit.core.secrets.fields import DUMMY_KEY, find_fields, kind_of
from evalkit.core.secrets.masks import Found, Masks
from evalkit.core.secrets.placeholders import PLACEHOLDER
from evalkit.core.secrets.shapes import Span, find_shapes, is_personal_number
from evalkit.core.secrets.spellings import offsets_in, unescape
from evalkit.core.secrets.variables import is_secret_variable
from evalkit.matching.errors import Undecidable
from evalkit.matching.patterns import compile_pattern

if TYPE_CHECKING:
    import regex

_SECONDS_FOR_A_PATTERN = 1
# Keys, prompts and tool definitions come again in every trial.
_CACHED_TEXTS, _LONGEST_CACHED = 2048, 20_000
# How many levels of JSON text within JSON text are read.
_ESCAPE_LEVELS = 4


class Redactor:
    def __init__(
        self,
        patterns: Iterable[str] = (),
        variables: Iterable[str] = (),
        settings: Iterable[tuple[str, str]] = (),
    ) -> None:
        """`variables` hold a key whatever their names. `settings` are read as further variables."""
        self._own_patterns = [_compile(pattern) for pattern in patterns]
        self._variables = set(variables)
        self._further = list(settings)
        self._drop_caches()

    def learn(self, variables: Mapping[str, str]) -> None:
        """Also mask the secrets among these variables, such as those that a worker process has loaded."""
        known = set(self._further)
        if new := [variable for variable in variables.items() if variable not in known]:
            self._further += new
            self._drop_caches()

    def _drop_caches(self) -> None:
        # New caches and not cleared ones, into which another thread could still put an old result.
        self._known = cache(self._read_variables)
        self._find_cached = lru_cache(_CACHED_TEXTS)(self._find_afresh)
        self._json_cached = lru_cache(8)(self._json_afresh)

    def scan(self, *values: Any, numbered: Mapping[int, str] | None = None) -> Masks:
        """Find the secrets of JSON values that belong together, such as a trial's trace and its result."""
        texts: list[str] = []
        _collect(values, texts)
        found = [each for text in dict.fromkeys(texts) for each in self._find(text)]
        taken = max((each.number for each in found if not each.secret), default=None)
        return Masks((each.secret for each in found if each.secret), self._find, taken, numbered)

    def value(self, value: Any) -> Any:
        """Mask a JSON value."""
        return self.scan(value).apply(value)

    def text(self, text: str) -> str:
        masked: str = self.value(text)
        return masked

    def json(self, line: str) -> str:
        """Mask JSON text so that it stays JSON."""
        return self._json_cached(line) if len(line) <= 5 * _LONGEST_CACHED else self._json_afresh(line)

    def _json_afresh(self, line: str) -> str:
        value = json.loads(line)
        masked = self.value(value)
        return line if masked == value else to_json(masked)

    @cached_property
    def _environment(self) -> list[tuple[str, str]]:
        """Read at first use, by when an agent has loaded any variables of its own."""
        return list(os.environ.items())

    def _read_variables(self) -> Masks:
        secrets = []
        for name, spaced in (*self._environment, *self._further):
            value = spaced.strip()
            is_key = name in self._variables and not DUMMY_KEY.fullmatch(value)
            if is_key or is_secret_variable(name, value):
                secrets.append(value)
            # Any variable may hold a URL with a login, or a connection string.
            secrets += (found.secret for found in _by_pattern(value))
        return Masks(secrets, lambda _: ())

    def _find(self, text: str) -> tuple[Found, ...]:
        return self._find_cached(text) if len(text) <= _LONGEST_CACHED else self._find_afresh(text)

    def _find_afresh(self, text: str) -> tuple[Found, ...]:
        found = [Found(0, 0, place.secret) for place in self._known().places(text)]
        found += (Found(0, 0, "", int(each[1] or 0)) for each in PLACEHOLDER.finditer(text))
        found += _by_pattern(text)
        try:
            for pattern in self._own_patterns:
                spans = (each.span() for each in pattern.finditer(text, timeout=_SECONDS_FOR_A_PATTERN))
                found += (Found(start, end, text[start:end]) for start, end in _unmasked(text, spans))
        except TimeoutError:
            # A secret could be anywhere in it.
            return (Found(0, len(text), text),)
        return tuple(found)


def _collect(value: Any, texts: list[str]) -> None:
    """Gather every text in which a secret could stand."""
    if isinstance(value, dict):
        if "value" in value and isinstance(name := value.get("name"), str) and kind_of(name):
            _collect({name: value["value"]}, texts)
        for key, item in value.items():
            if isinstance(key, str):
                texts.append(
                    json.dumps({key: item}, ensure_ascii=False, default=str) if kind_of(key) else key
                )
            if isinstance(item, str):
                texts.append(item)
            else:
                _collect(item, texts)
    elif isinstance(value, list | tuple):
        for item in value:
            _collect(item, texts)
    elif isinstance(value, str):
        texts.append(value)
    elif type(value) is int and 10**13 <= value < 10**19 and is_personal_number(str(value)):
        texts.append(str(value))


def _by_pattern(text: str, levels: int = _ESCAPE_LEVELS) -> Iterator[Found]:
    for start, end in _unmasked(text, (*find_shapes(text), *find_fields(text))):
        spelled = text[start:end]
        yield from (Found(0, 0, secret) for secret in _decodings(spelled, text[max(0, start - 6) : start]))
        yield Found(start, end, spelled)
    # Escapes hide the quotes, line ends and Chinese names that secrets are known by.
    if levels and "\\" in text and (inner := unescape(text)) != text:
        found = list(_by_pattern(inner, levels - 1))
        offset = offsets_in(text if found else "")
        yield from (Found(offset(start), offset(end), secret) for start, end, secret, _ in found)


def _decodings(spelled: str, before: str) -> Iterator[str]:
    """What the secret may be an encoding of, so that it is masked as that too."""
    yield from (plain for plain in (unescape(spelled), unquote(spelled)) if plain != spelled)
    if before.lower() == "basic ":
        with suppress(ValueError):
            if password := base64.b64decode(spelled).decode().partition(":")[2]:
                yield password


def _unmasked(text: str, spans: Iterable[Span]) -> list[Span]:
    """Without the spans that are empty or that reach into a placeholder."""
    spans = [(start, end) for start, end in spans if start < end]
    if not (spans and "[redacted" in text):
        return spans
    masked = {at for found in PLACEHOLDER.finditer(text) for at in range(*found.span())}
    return [(start, end) for start, end in spans if start not in masked and end - 1 not in masked]


def _compile(pattern: str) -> "regex.Pattern[str]":
    try:
        compiled = compile_pattern(pattern)
    except Undecidable as error:
        raise UsageError(f"redact: {error}") from None
    if compiled.search(""):
        raise UsageError(f"redact: {pattern!r} matches empty text, so it would mask everywhere")
    return compiled
