"""Finds known texts in another: whole, or as much of them as a cut has left."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

# No text that is looked for is shorter.
SHORTEST = 4
# With more texts than this, it is quicker to try each offset than each text.
_FEW = 200
# So many characters beside a cut tell that it went through a text.
_TELLING = 6
_CUT = re.compile(r"…|\.\.\.")
# Punctuation aside, what may stand before a whole word: nothing, or an escape.
_WORD_START = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})")
_WORD_END = re.compile(r"(?![A-Za-z0-9])")


class Search:
    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)

    def whole(self, text: str) -> Iterator[tuple[int, int]]:
        for start, end in self._by_offset(text) if len(self._texts) > _FEW else self._one_by_one(text):
            # A short or plain one counts only as a whole word, or it would be found inside others.
            is_plain = end - start < 8 or text[start:end].isdecimal()
            if not is_plain or (_WORD_START.match(text, start) and _WORD_END.match(text, end)):
                yield start, end

    def cut_short(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Each span that a cut ends or begins, with the text that it is a part of."""
        cuts = [cut.span() for cut in _CUT.finditer(text)] if self._texts else []
        edges = [(0, 0), *cuts, (len(text), len(text))]
        for number, (start, end) in enumerate(cuts):
            if found := self._starts.left_by(text[edges[number][1] : start]):
                yield start - found[0], start, found[1]
            if found := self._ends.left_by(text[end : edges[number + 2][0]][::-1]):
                yield end, end + found[0], found[1][::-1]

    @cached_property
    def _starts(self) -> "_Index":
        return _Index(self._texts)

    @cached_property
    def _ends(self) -> "_Index":
        return _Index([each[::-1] for each in self._texts])

    def _one_by_one(self, text: str) -> Iterator[tuple[int, int]]:
        for each in self._texts:
            start = text.find(each)
            while start >= 0:
                yield start, start + len(each)
                start = text.find(each, start + len(each))

    def _by_offset(self, text: str) -> Iterator[tuple[int, int]]:
        by_start = self._starts.by_start
        for start in range(len(text)):
            for length, texts in by_start.get(text[start : start + SHORTEST], {}).items():
                if text[start : start + length] in texts:
                    yield start, start + length


class _Index:
    """Texts by their first characters, and then by their length."""

    def __init__(self, texts: list[str]) -> None:
        self.by_start: defaultdict[str, dict[int, dict[str, None]]] = defaultdict(dict)
        self._longest = max(map(len, texts))
        for each in texts:
            self.by_start[each[:SHORTEST]].setdefault(len(each), {})[each] = None

    def left_by(self, piece: str) -> tuple[int, str] | None:
        """The length of the piece's longest end that one of the texts starts with, and that text."""
        for length in range(min(len(piece), self._longest), SHORTEST - 1, -1):
            start = len(piece) - length
            for whole, texts in self.by_start.get(piece[start : start + SHORTEST], {}).items():
                if whole >= length >= min(_TELLING, whole // 2):
                    end = piece[start:]
                    if found := next((each for each in texts if each.startswith(end)), None):
                        return length, found
        return None
