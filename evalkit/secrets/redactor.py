"""Finds secrets by all means at once: variables, shapes, field names and the user's own patterns."""

import base64
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from evalkit.errors import MatchError, UsageError
from evalkit.matching.patterns import compile_pattern
from evalkit.secrets.masks import Found, Masks
from evalkit.secrets.names import DUMMY_KEY, find_by_name, is_secret_variable, secret_kind
from evalkit.secrets.phones import Phones, find_phones
from evalkit.secrets.placeholders import PLACEHOLDER, offsets_in, placeholder_offsets, unescape
from evalkit.secrets.shapes import Span, find_by_shape, is_personal_number
from evalkit.text.jsontext import to_json

if TYPE_CHECKING:
    import regex

_SECONDS_FOR_A_PATTERN = 1
# Keys, prompts and tool definitions come again in every trial.
_CACHED_TEXTS, _LONGEST_CACHED = 2048, 20_000
# How many levels of JSON text within JSON text are read.
_ESCAPE_LEVELS = 4


class Redactor:
    """Masks the secrets in texts and JSON values."""

    def __init__(
        self,
        patterns: Iterable[str] = (),
        variables: Iterable[str] = (),
        settings: Iterable[tuple[str, str]] = (),
    ) -> None:
        """`variables` names variables that always hold a secret. `settings` are read like the environment."""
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

    def scan(
        self, *values: Any, numbered: Mapping[int, str] | None = None, phones: Phones | None = None
    ) -> Masks:
        """Find the secrets of JSON values that belong together, such as a trial's trace and its result.

        The `phones` are masked with them.
        """
        finder = self._finder()
        texts: list[str] = []
        finder.collect(values, texts)
        find = finder.__getitem__
        found = [each for in_text in filter(None, map(find, texts)) for each in in_text]
        if not (found or numbered or phones):
            return Masks((), find)
        taken = max((each.number for each in found if not each.secret), default=None)
        return Masks((each.secret for each in found if each.secret), find, taken, numbered, phones)

    def scan_log(self, *values: Any) -> Masks:
        """Find the secrets and the phone numbers of a trace from production."""
        return self.scan(*values, phones=find_phones(*values))

    def mask(self, value: Any) -> Any:
        """Mask a JSON value."""
        return self.scan(value).apply(value)

    def mask_text(self, text: str) -> str:
        masked: str = self.mask(text)
        return masked

    def mask_json(self, line: str) -> str:
        """Mask JSON text so that it stays JSON."""
        return self._mask_cached(line) if len(line) <= 5 * _LONGEST_CACHED else self._mask_line(line)

    def _mask_line(self, line: str) -> str:
        value = json.loads(line)
        masked = self.mask(value)
        return line if masked == value else to_json(masked)

    def _drop_caches(self) -> None:
        # New caches and not cleared ones, into which another thread could still put an old result.
        self._finder = cache(self._make_finder)
        self._mask_cached = lru_cache(8)(self._mask_line)

    @cached_property
    def _environment(self) -> list[tuple[str, str]]:
        """Read at first use, by when an agent has loaded any variables of its own."""
        return list(os.environ.items())

    def _make_finder(self) -> "_Finder":
        secrets = []
        for name, spaced in (*self._environment, *self._further):
            value = spaced.strip()
            is_key = name in self._variables and not DUMMY_KEY.fullmatch(value)
            if is_key or is_secret_variable(name, value):
                secrets.append(value)
            # Any variable may hold a URL with a login, or a connection string.
            secrets += (found.secret for found in _find_by_pattern(value))
        return _Finder(Masks(secrets, lambda _: ()), self._own_patterns)


class _Finder(dict[str, tuple[Found, ...]]):
    """`finder[text]` is what the text holds. It is a dict so that a repeated text runs no Python code."""

    def __init__(self, known: Masks, patterns: list["regex.Pattern[str]"]) -> None:
        self._known = known
        self._patterns = patterns
        # Keys that neither name a secret nor hold one.
        self._plain_keys: set[str] = set()

    def __missing__(self, text: str) -> tuple[Found, ...]:
        found = self._find(text)
        if len(self) >= _CACHED_TEXTS:
            self.clear()
            self._plain_keys.clear()
        if len(text) <= _LONGEST_CACHED:
            self[text] = found
        return found

    def collect(self, values: Iterable[Any], texts: list[str]) -> None:
        """Gather every text of these JSON values that could hold a secret."""
        for value in values:
            if isinstance(value, str):
                texts.append(value)
            elif isinstance(value, dict):
                is_plain = self._plain_keys.issuperset(value)
                self.collect(value.values() if is_plain else self._with_keys(value), texts)
            elif isinstance(value, (list, tuple)):
                self.collect(value, texts)
            elif type(value) is int and 10**13 <= value < 10**19 and is_personal_number(str(value)):
                texts.append(str(value))

    def _with_keys(self, fields: dict[Any, Any]) -> Iterator[Any]:
        """The keys and values. A key that names a secret comes with its value, as JSON text."""
        if "value" in fields and isinstance(name := fields.get("name"), str) and secret_kind(name):
            yield {name: fields["value"]}
        for key, item in fields.items():
            if isinstance(key, str):
                if secret_kind(key):
                    yield json.dumps({key: item}, ensure_ascii=False, default=str)
                elif self[key] or key == "value":
                    yield key
                else:
                    self._plain_keys.add(key)
            yield item

    def _find(self, text: str) -> tuple[Found, ...]:
        found = [Found(0, 0, place.secret) for place in self._known.places(text)]
        if "[redacted" in text:
            found += (Found(0, 0, "", int(each[1] or 0)) for each in PLACEHOLDER.finditer(text))
        found += _find_by_pattern(text)
        try:
            for pattern in self._patterns:
                spans = (each.span() for each in pattern.finditer(text, timeout=_SECONDS_FOR_A_PATTERN))
                found += (Found(start, end, text[start:end]) for start, end in _unmasked(text, spans))
        except TimeoutError:
            # A secret could be anywhere in it.
            return (Found(0, len(text), text),)
        return tuple(found)


def _find_by_pattern(text: str, levels: int = _ESCAPE_LEVELS) -> list[Found]:
    found: list[Found] = []
    if spans := find_by_shape(text) + find_by_name(text):
        for start, end in _unmasked(text, spans):
            spelled = text[start:end]
            found += (Found(0, 0, secret) for secret in _decodings(spelled, text[max(0, start - 6) : start]))
            found.append(Found(start, end, spelled))
    # Escapes hide the quotes, line ends and Chinese names that secrets are found by.
    if levels and "\\" in text and (inner := unescape(text)) != text:
        inside = _find_by_pattern(inner, levels - 1)
        offset = offsets_in(text if inside else "")
        found += (Found(offset(start), offset(end), secret) for start, end, secret, _ in inside)
    return found


def _decodings(spelled: str, before: str) -> Iterator[str]:
    """Decode the secret in each likely way, so that its plain form is masked too."""
    yield from (plain for plain in (unescape(spelled), unquote(spelled)) if plain != spelled)
    if before.lower() == "basic ":
        with suppress(ValueError):
            if password := base64.b64decode(spelled).decode().partition(":")[2]:
                yield password


def _unmasked(text: str, spans: Iterable[Span]) -> list[Span]:
    """The spans that are not empty and do not reach into a placeholder."""
    masked = placeholder_offsets(text)
    return [(start, end) for start, end in spans if start < end and masked.isdisjoint((start, end - 1))]


def _compile(pattern: str) -> "regex.Pattern[str]":
    try:
        compiled = compile_pattern(pattern)
    except MatchError as error:
        raise UsageError(f"redact: {error}") from None
    if compiled.search(""):
        raise UsageError(f"redact: {pattern!r} matches empty text, so it would mask everywhere")
    return compiled
