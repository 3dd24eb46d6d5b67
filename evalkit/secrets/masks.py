"""Replaces known secrets with placeholders, wherever and however a value spells them."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from evalkit.secrets.names import DEFAULT_PASSWORDS, secret_kind
from evalkit.secrets.phones import Phones
from evalkit.secrets.placeholders import NUMBER, PART, placeholder, placeholder_offsets, spellings_of
from evalkit.text.jsontext import to_json
from evalkit.text.regexes import lazy_regex

_JSON_TOKEN = lazy_regex(r'"(?:[^"\\]|\\.)*+"?|(-?\d[\d.eE+-]*)')
# Under these keys, stored files have evalkit's own words, which a password may happen to equal.
_VOCABULARY = frozenset(
    ("role", "type", "object", "status", "outcome", "kind", "dimension", "purpose", "ending", "finish_reason")
)
_STATUSES = frozenset(("pass", "warn", "fail", "error"))

# A shorter secret is masked only where it was found, and not where it is repeated.
_SHORTEST = 4
# With more spellings than this, it is quicker to try each offset than each spelling.
_FEW = 200
# This many characters beside an ellipsis show that a secret was cut there.
_SHORTEST_PART = 6
_CUT = lazy_regex(r"…|\.\.\.")
# Punctuation aside, what may stand before a whole word: nothing, or an escape.
_WORD_START = lazy_regex(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})")
_WORD_END = lazy_regex(r"(?![A-Za-z0-9])")


class Found(NamedTuple):
    """A secret that was found in a text. The span is empty where its position is not known."""

    start: int
    end: int
    secret: str
    # With no secret, a placeholder of this number was found.
    number: int = 0


class Place(NamedTuple):
    """A span of a text that is to be masked: the secret, and the name of its encoding there."""

    start: int
    end: int
    secret: str
    form: str = ""


class Masks:
    """The secrets of one trial or record. Each gets a number when it is first masked."""

    def __init__(
        self,
        secrets: Iterable[str],
        find: Callable[[str], Collection[Found]],
        taken: int | None = None,
        numbered: Mapping[int, str] | None = None,
        phones: Phones | None = None,
    ) -> None:
        """`taken` is the highest number among the placeholders already there, or 0 if they have none.

        The secrets in `numbered` keep their numbers. All spellings of one of the `phones` share a number.
        """
        self._phones = phones or {}
        self.numbers = {secret: number for number, secret in (numbered or {}).items()}
        self.secrets = list(dict.fromkeys((*self.numbers, *secrets, *self._phones)))
        # Whether any secret or placeholder was found.
        self.holds_any = bool(self.secrets) or taken is not None
        self._find = find
        self._taken = max([taken or 0, *self.numbers.values()])
        self._spellings: dict[str, tuple[str, str]] = {}
        for secret in self.secrets:
            for spelling, form in spellings_of(secret).items():
                self._spellings.setdefault(spelling, (secret, form))
        # A very short or common password is masked only where it was found.
        self._repeated = _Search(
            spelling
            for spelling, (secret, _) in self._spellings.items()
            if len(secret) >= _SHORTEST and secret.lower() not in DEFAULT_PASSWORDS
        )

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def number_of(self, secret: str) -> int:
        secret = self._phones.get(secret, secret)
        if secret not in self.numbers:
            self.numbers[secret] = self._taken = self._taken + 1
        return self.numbers[secret]

    def apply(self, value: Any) -> Any:
        """Mask a JSON value."""
        return self._mask_value(value, "") if self.secrets else value

    def places(self, text: str) -> list[Place]:
        """The spans to mask, in order. None overlaps another or a placeholder."""
        spans = [(found.start, found.end) for found in self._find(text) if found.end]
        if not (spans or self._repeated.may_find(text)):
            return []
        spans += self._repeated.find_whole(text)
        places = [self._place(text, start, end) for start, end in spans]
        # Messages are shortened before they are masked, and a secret may lie across the cut.
        parts = self._repeated.find_cut(text)
        places += (Place(start, end, self._spellings[whole][0], PART) for start, end, whole in parts)
        if masked := placeholder_offsets(text):
            places = [place for place in places if place.start not in masked]
        apart: list[Place] = []
        for place in sorted(places, key=lambda place: (place.start, -place.end, place.form == PART)):
            if not apart or place.start >= apart[-1].end:
                apart.append(place)
            elif place.end > apart[-1].end:
                apart[-1] = self._place(text, apart[-1].start, place.end)
        return apart

    def _mask_value(self, value: Any, key: Any) -> Any:
        if isinstance(value, dict):
            return {self._mask_key(name): self._mask_value(item, name) for name, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self._mask_value(item, key) for item in value]
        is_known = type(value) is int and str(value) in self._spellings
        if is_known and (value >= 10**9 or str(value) in self._phones or _names_a_secret(key)):
            return placeholder(self.number_of(str(value)), NUMBER)
        if not isinstance(value, str) or value in _STATUSES or (key in _VOCABULARY and _is_keyword(value)):
            return value
        if value in self._spellings and _names_a_secret(key):
            return placeholder(self.number_of(self._spellings[value][0]), self._spellings[value][1])
        return self._mask_text(value)

    def _mask_key(self, name: Any) -> Any:
        return self._mask_text(name) if isinstance(name, str) and not _is_keyword(name) else name

    def _mask_text(self, text: str) -> str:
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


def _names_a_secret(key: Any) -> bool:
    return isinstance(key, str) and secret_kind(key) is not None


def _is_keyword(text: str) -> bool:
    return len(text) <= 24 and text.isascii() and text.islower() and text.replace("_", "").isalpha()


class _Search:
    """Finds known texts in another, whole or cut short by an ellipsis."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)

    def may_find(self, text: str) -> bool:
        """A quick test, which most texts fail."""
        if len(self._texts) > _FEW or any(map(text.__contains__, self._texts)):
            return True
        return bool(self._texts) and ("…" in text or "..." in text)

    def find_whole(self, text: str) -> Iterator[tuple[int, int]]:
        for start, end in self._by_offset(text) if len(self._texts) > _FEW else self._one_by_one(text):
            # A short or plain one counts only as a whole word, or it would be found inside others.
            is_plain = end - start < 8 or text[start:end].isdecimal()
            if not is_plain or (_WORD_START.match(text, start) and _WORD_END.match(text, end)):
                yield start, end

    def find_cut(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each span beside an ellipsis that is part of a known text, with that text."""
        cuts = [cut.span() for cut in _CUT.finditer(text)] if self._texts else []
        edges = [(0, 0), *cuts, (len(text), len(text))]
        for number, (start, end) in enumerate(cuts):
            if found := self._starts.find_overlap(text[edges[number][1] : start]):
                yield start - found[0], start, found[1]
            if found := self._ends.find_overlap(text[end : edges[number + 2][0]][::-1]):
                yield end, end + found[0], found[1][::-1]

    @cached_property
    def _starts(self) -> "_Index":
        return _Index(self._texts)

    @cached_property
    def _ends(self) -> "_Index":
        return _Index([each[::-1] for each in self._texts])

    def _one_by_one(self, text: str) -> Iterator[tuple[int, int]]:
        for each in filter(text.__contains__, self._texts):
            start = text.find(each)
            while start >= 0:
                yield start, start + len(each)
                start = text.find(each, start + len(each))

    def _by_offset(self, text: str) -> Iterator[tuple[int, int]]:
        by_start = self._starts.by_start
        for start in range(len(text)):
            for length, texts in by_start.get(text[start : start + _SHORTEST], {}).items():
                if text[start : start + length] in texts:
                    yield start, start + length


class _Index:
    """Texts by their first characters, then by length."""

    def __init__(self, texts: list[str]) -> None:
        self.by_start: defaultdict[str, dict[int, dict[str, None]]] = defaultdict(dict)
        self._longest = max(map(len, texts))
        for each in texts:
            self.by_start[each[:_SHORTEST]].setdefault(len(each), {})[each] = None

    def find_overlap(self, piece: str) -> tuple[int, str] | None:
        """The length of the piece's longest end that one of the texts starts with, and that text."""
        for length in range(min(len(piece), self._longest), _SHORTEST - 1, -1):
            start = len(piece) - length
            for whole, texts in self.by_start.get(piece[start : start + _SHORTEST], {}).items():
                if whole >= length >= min(_SHORTEST_PART, whole // 2):
                    end = piece[start:]
                    if found := next((each for each in texts if each.startswith(end)), None):
                        return length, found
        return None
