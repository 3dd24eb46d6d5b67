"""Finds the case that says nearly the same as a new one, in English or Chinese."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from evalkit.core.case import Case
from evalkit.secrets.placeholders import PLACEHOLDER, strings_in
from evalkit.text.plain import CHINESE, fold, normalize
from evalkit.text.regexes import lazy_regex
from evalkit.traces import input_messages

# The share of words in common from which two inputs are alike, and the same if they expect other tools.
_ALIKE, _ALIKE_WITH_OTHER_TOOLS = 0.75, 0.9
_CHINESE_RUN = lazy_regex(rf"(?:(?=\w){CHINESE})+")
_WORD = lazy_regex(r"\w+(?:[-.@:/]\w+)*")

Words = frozenset[str]


class _Wording(NamedTuple):
    words: Words
    # Without the values that the case expects as arguments, such as a city.
    pattern: Words
    # The words of each line, where there is one input.
    lines: frozenset[Words]
    tools: frozenset[str]


def words_in(text: str) -> Words:
    """Without numbers and ids. In Chinese, each character and each two neighbours count as a word."""
    text = PLACEHOLDER.sub(" ", _plain(text))
    spaced = (word for word in _WORD.findall(_CHINESE_RUN.sub(" ", text)) if not any(map(str.isdigit, word)))
    chinese = (word for run in _CHINESE_RUN.findall(text) for word in (*run, *map("".join, pairwise(run))))
    return frozenset((*spaced, *chinese))


class NearDuplicates:
    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self._known: dict[_Wording, str] = {}
        for case in cases:
            self.add(case)

    def add(self, case: Case) -> None:
        self._known.setdefault(_wording_of(case), case.id)

    def find(self, case: Case) -> str | None:
        """The id of a known case that is nearly the same."""
        new = _wording_of(case)
        return next((name for known, name in self._known.items() if _are_alike(new, known)), None)


def _wording_of(case: Case) -> _Wording:
    inputs = [message.text for each in case.inputs for message in input_messages(each)]
    calls = [call for expect in case.expects for call in expect.tools or ()]
    text = pattern = "\n".join(inputs)
    if values := [value for call in calls for value in _values_in(call.args)]:
        pattern = _plain(text)
        for value in values:
            pattern = pattern.replace(_plain(value), " ")
    lines = frozenset(map(words_in, text.splitlines()) if len(inputs) == 1 and "\n" in text else ())
    words = words_in(text)
    return _Wording(words, words_in(pattern) if values else words, lines, frozenset(c.name for c in calls))


def _values_in(args: object) -> list[str]:
    if isinstance(args, dict):
        return [value for item in args.values() for value in _values_in(item)]
    return [value for value in strings_in(args) if len(value) > 1]


def _are_alike(one: _Wording, other: _Wording) -> bool:
    other_tools = bool(one.tools and other.tools and one.tools != other.tools)
    least = _ALIKE_WITH_OTHER_TOOLS if other_tools else _ALIKE
    # The lines that both have may be a long template around two different questions.
    if one.lines & other.lines and not (one.lines <= other.lines or other.lines <= one.lines):
        own, theirs = (Words().union(*lines) for lines in (one.lines - other.lines, other.lines - one.lines))
        return _overlap(own, theirs) >= least
    if _overlap(one.words, other.words) >= least:
        return True
    return bool(one.tools) and one.tools == other.tools and _overlap(one.pattern, other.pattern) >= least


def _overlap(one: Words, other: Words) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / (len(one) + len(other)) if one or other else 1.0


def _plain(text: str) -> str:
    return fold(normalize(text))
