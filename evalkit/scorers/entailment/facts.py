"""The evidence as short statements, and the choice of those that bear on a claim."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from typing import Any

from evalkit.scorers.documents.document import read_value
from evalkit.scorers.entailment.claims import sentences_of
from evalkit.scorers.hallucination.terms import terms_in
from evalkit.text.plain import CHINESE, normalize
from evalkit.text.regexes import lazy_regex

# The size of a premise, in bytes of UTF-8, which are about four to a token in English and in Chinese.
_SHORT, _WIDE = 450, 900
_MOST_FACTS = 6
_MOST_CANDIDATES = 50
_MOST_WINDOWS = 8
# A value with more bytes than this is prose, and not a field.
_LONGEST_FIELD = 90

_CHINESE = lazy_regex(CHINESE)
_NUMBER = lazy_regex(r"\d++(?:\.\d+)?")
_WORD_BREAK = lazy_regex(r"(?<=[a-z])(?=[A-Z][a-z]{2})|[_-]")
_NAME_KEY = lazy_regex(r"(?:.+ )?(?:name|title)|.*(?:名称?|标题)")
_ID_KEY = lazy_regex(r"(?:.+ )?(?:id|number|code|sku)|.*号")
_ADJECTIVE = lazy_regex(r"^(?:is|in) |(?:[ai]ble|ed|ive|y|al|ic|open|valid|paid)$")


class Facts:
    """Statements in the order in which they were given, indexed by their words."""

    def __init__(self) -> None:
        self._statements: list[str] = []
        self._texts: set[str] = set()
        self._plain: set[str] = set()
        self._terms: list[set[str]] = []
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        self._by_language: dict[bool, list[int]] = {True: [], False: []}

    def add(self, texts: Iterable[str]) -> None:
        """Add prose or JSON. What is known already is left out."""
        for text in texts:
            if text not in self._texts:
                self._texts.add(text)
                value = read_value(text)
                for statement in sentences_of(text) if value is None else put_into_words(value):
                    self._add_statement(statement)

    def quotes(self, claim: str) -> bool:
        """Whether the claim is a whole statement, word for word."""
        return _plain(claim) in self._plain

    def has_words_of(self, claim: str) -> bool:
        return any(term in self._holders for term in _terms(claim))

    def premises(self, claim: str) -> list[str]:
        """Choices of evidence, the closest first. Short ones are read best, and a wide one misses least."""
        weights = {
            term: math.log(1 + len(self._statements) / len(self._holders[term]))
            for term in sorted(_terms(claim))
            if term in self._holders
        }
        holders = sorted({at for term in weights for at in self._holders[term]})
        ranked = nlargest(_MOST_CANDIDATES, holders, key=lambda at: self._match(at, weights))
        cover = self._cover(ranked, weights)
        rest = range(min(len(self._statements), _MOST_CANDIDATES))
        wide = self._join(dict.fromkeys([*cover, *ranked, *rest]), _WIDE)
        choices = [self._join(cover, _SHORT), self._join(cover[:1], _SHORT), wide, *self._windows(claim)]
        return list(filter(None, dict.fromkeys(choices)))

    def _add_statement(self, statement: str) -> None:
        if (plain := _plain(statement)) not in self._plain:
            self._plain.add(plain)
            self._terms.append(terms := _terms(statement))
            for term in terms:
                self._holders[term].append(len(self._statements))
            self._by_language[_is_chinese(statement)].append(len(self._statements))
            self._statements.append(statement)

    def _windows(self, claim: str) -> Iterator[str]:
        """No words can point to evidence in the other language, so that is read from its start."""
        is_chinese = _is_chinese(claim)
        foreign = self._by_language[not is_chinese]
        if len(foreign) < len(self._statements) / 2:
            return
        size, windows = 0, defaultdict(list)
        for at in foreign:
            if (size := size + _size(self._statements[at])) >= _MOST_WINDOWS * _WIDE:
                break
            windows[size // _WIDE].append(self._statements[at])
        yield from map(" ".join, windows.values())

    def _cover(self, ranked: list[int], weights: dict[str, float]) -> list[int]:
        """The best match, then the best for the words that it lacks, and so on."""
        chosen: list[int] = []
        while ranked and len(chosen) < _MOST_FACTS:
            best = max(ranked, key=lambda at: self._match(at, weights))
            if not self._match(best, weights):
                break
            chosen.append(best)
            weights = {term: weight for term, weight in weights.items() if term not in self._terms[best]}
        return chosen

    def _match(self, at: int, weights: dict[str, float]) -> float:
        """Rare words count for more, and a long statement for a little less."""
        terms = self._terms[at]
        return sum(weight for term, weight in weights.items() if term in terms) / math.pow(
            8 + len(terms), 0.25
        )

    def _join(self, ranked: Iterable[int], room: int) -> str:
        """The first few that fit, in the order of the evidence."""
        chosen: list[int] = []
        for at in ranked:
            if (size := _size(self._statements[at])) <= room or not chosen:
                room -= size
                chosen.append(at)
        return " ".join(self._statements[at] for at in sorted(chosen))


def put_into_words(value: Any, path: tuple[str, ...] = (), subject: str = "") -> Iterator[str]:
    """A sentence for each field. It names its record, so that one item's price is not read as another's."""
    if isinstance(value, dict):
        fields = [(_WORD_BREAK.sub(" ", key).lower(), inner) for key, inner in value.items()]
        named = _name_of(fields) if path else ""
        for key, inner in fields:
            if named and inner != named:
                yield from put_into_words(inner, (key,), named)
            else:
                yield from put_into_words(inner, (*path, key), "" if named else subject)
    elif isinstance(value, list) and value:
        for inner in value:
            yield from put_into_words(inner, path or ("result",), subject)
    elif isinstance(value, str) and (_size(value) > _LONGEST_FIELD or value.endswith((".", "。"))):
        yield from sentences_of(value)
    else:
        yield from sentences_of(_describe(normalize(" ".join(path[-2:])), value, subject))


def _name_of(fields: list[tuple[str, Any]]) -> str:
    names = (
        value
        for pattern in (_NAME_KEY, _ID_KEY)
        for key, value in fields
        if isinstance(value, str) and 0 < len(value) < 60 and pattern.fullmatch(key)
    )
    return next(names, "")


def _describe(key: str, value: Any, subject: str) -> str:
    if not key.isascii():
        if isinstance(value, bool):
            key = key.replace("是否", "")
            return f"{subject}{'' if value else '没' if key.startswith('有') else '不'}{key}。"
        return f"{subject}{'的' if subject else ''}{key}是{'未知' if value is None else value}。"
    if isinstance(value, bool):
        verb = ("is", "is not") if _ADJECTIVE.search(key) else ("has", "has no")
        return f"{subject or 'It'} {verb[not value]} {re.sub('^(?:is|has) ', '', key)}."
    said = "unknown" if value is None else "empty" if value in ("", []) else value
    return f"The {key} of {subject} is {said}." if subject else f"The {key} is {said}."


def _terms(text: str) -> set[str]:
    numbers = (each.rstrip("0").rstrip(".") if "." in each else each for each in _NUMBER.findall(text))
    return {*terms_in(text), *numbers}


def _is_chinese(text: str) -> bool:
    return _CHINESE.search(text) is not None


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _plain(statement: str) -> str:
    return statement.casefold().rstrip(".!;。")
