"""The secrets of one trial or record, each with its number, and their masking wherever they stand in it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from evalkit.core.jsontext import to_json
from evalkit.core.secrets.fields import kind_of
from evalkit.core.secrets.placeholders import NUMBER, PART, PLACEHOLDER, placeholder
from evalkit.core.secrets.search import SHORTEST, Search
from evalkit.core.secrets.spellings import spellings_of
from evalkit.core.secrets.variables import DEFAULTS

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|(-?\d[\d.eE+-]*)')
# The keys under which stored formats have words of their own, which a password may happen to equal.
_VOCABULARY = frozenset(
    ("role", "type", "object", "status", "outcome", "kind", "dimension", "purpose", "ending", "finish_reason")
)
_STATUSES = frozenset(("pass", "warn", "fail", "error"))


class Found(NamedTuple):
    """A secret, and where it stands in a text. The span is empty if that is not known."""

    start: int
    end: int
    secret: str
    # With no secret, a placeholder of this number was found.
    number: int = 0


class Place(NamedTuple):
    """Where a secret stands in a text, and in which form."""

    start: int
    end: int
    secret: str
    form: str = ""


class Masks:
    def __init__(
        self,
        secrets: Iterable[str],
        find: Callable[[str], Collection[Found]],
        taken: int | None = None,
        numbered: Mapping[int, str] | None = None,
    ) -> None:
        """`taken` is the highest number of any placeholder that is there already, and 0 for a plain one.

        The numbers of `numbered` go on meaning the same.
        """
        self.numbers = {secret: number for number, secret in (numbered or {}).items()}
        self.secrets = list(dict.fromkeys((*self.numbers, *secrets)))
        # Secrets, or the placeholders of some.
        self.holds_any = bool(self.secrets) or taken is not None
        self._find = find
        self._taken = max([taken or 0, *self.numbers.values()])
        self._spellings: dict[str, tuple[str, str]] = {}
        for secret in self.secrets:
            for spelling, form in spellings_of(secret).items():
                self._spellings.setdefault(spelling, (secret, form))
        # A very short or common password is masked only where it was found.
        self._repeated = Search(
            spelling
            for spelling, (secret, _) in self._spellings.items()
            if len(secret) >= SHORTEST and secret.lower() not in DEFAULTS
        )

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def number_of(self, secret: str) -> int:
        if secret not in self.numbers:
            self.numbers[secret] = self._taken = self._taken + 1
        return self.numbers[secret]

    def apply(self, value: Any) -> Any:
        """Mask a JSON value."""
        return self._value(value, "") if self.secrets else value

    def places(self, text: str) -> list[Place]:
        """In order, and with none that overlaps another or a placeholder."""
        spans = [(found.start, found.end) for found in self._find(text) if found.end]
        spans += self._repeated.whole(text)
        places = [self._place(text, start, end) for start, end in spans]
        # Messages are shortened before they are masked, and a secret may lie across the cut.
        parts = self._repeated.cut_short(text)
        places += (Place(start, end, self._spellings[whole][0], PART) for start, end, whole in parts)
        if places and "[redacted" in text:
            masked = {at for found in PLACEHOLDER.finditer(text) for at in range(*found.span())}
            places = [place for place in places if place.start not in masked]
        apart: list[Place] = []
        for place in sorted(places, key=lambda place: (place.start, -place.end, place.form == PART)):
            if not apart or place.start >= apart[-1].end:
                apart.append(place)
            elif place.end > apart[-1].end:
                apart[-1] = self._place(text, apart[-1].start, place.end)
        return apart

    def _value(self, value: Any, key: Any) -> Any:
        if isinstance(value, dict):
            return {self._key(name): self._value(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item, key) for item in value]
        if type(value) is int and str(value) in self._spellings and (value >= 10**9 or _is_named(key)):
            return placeholder(self.number_of(str(value)), NUMBER)
        if not isinstance(value, str) or value in _STATUSES or (key in _VOCABULARY and _is_keyword(value)):
            return value
        if value in self._spellings and _is_named(key):
            return placeholder(self.number_of(self._spellings[value][0]), self._spellings[value][1])
        return self._text(value)

    def _key(self, name: Any) -> Any:
        return self._text(name) if isinstance(name, str) and not _is_keyword(name) else name

    def _text(self, text: str) -> str:
        if not (places := self.places(text)):
            return text
        numbers = _json_numbers(text)
        pieces, at = [], 0
        for start, end, secret, form in places:
            index = bisect_right(numbers, (start, len(text))) - 1
            # JSON text stays JSON, so a number that holds a secret becomes a string.
            if index >= 0 and end <= numbers[index][1]:
                start, end = numbers[index]
                mask = to_json(placeholder(self.number_of(text[start:end]), NUMBER))
            else:
                mask = placeholder(self.number_of(secret), form)
            if start >= at:
                pieces += [text[at:start], mask]
                at = end
        return "".join(pieces) + text[at:]

    def _place(self, text: str, start: int, end: int) -> Place:
        return Place(start, end, *self._spellings.get(text[start:end], (text[start:end], "")))


def _json_numbers(text: str) -> list[tuple[int, int]]:
    if not re.match(r'\s*(\{\s*"|\[\s*[\d"{\[])', text) or not text.rstrip().endswith(("}", "]")):
        return []
    return [token.span() for token in _JSON_TOKEN.finditer(text) if token[1]]


def _is_named(key: Any) -> bool:
    return isinstance(key, str) and kind_of(key) is not None


def _is_keyword(text: str) -> bool:
    return len(text) <= 24 and text.isascii() and text.islower() and text.replace("_", "").isalpha()
