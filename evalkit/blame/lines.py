"""A line as it was and as it is, split into sentences that can change one at a time."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from evalkit.blame.align import align
from evalkit.text.regexes import lazy_regex
from evalkit.text.sentences import sentence_spans

# What stands before the first sentence: `name = "` in code, or an indent and a bullet in prose.
_HEAD = lazy_regex(r"""[^。]{0,60}?[=:(] ?[a-z]{0,2}["']+|[\s>*#"'-]*+(?:\d{1,3}(?:[.)] |、))?""")
_TAIL_CHARACTERS = "\"',) \t\r\n"
_LONGEST_TO_SPLIT = 20_000


class Edit(NamedTuple):
    """The smallest part of a change. Edits that share their first fields share a file, a hunk or a line."""

    file: str
    hunk: int
    line: int = 0
    sentence: int = 0


class _Sentence(NamedTuple):
    text: str
    # What stands between it and the next. None for the last.
    gap: str | None


class _Parts(NamedTuple):
    head: str
    sentences: list[_Sentence]
    tail: str


@dataclass
class Line:
    # With their line ends. Empty: the line was added, or removed.
    old: str
    new: str
    # In the working tree. For a removed line, that of the line now in its place.
    number: int
    # None for an unchanged line.
    edit: Edit | None = None

    @cached_property
    def edits(self) -> list[Edit]:
        if self.edit is None:
            return []
        return [edit for edit, _, _ in self._sentences if edit] or [self.edit]

    def apply(self, chosen: Set[Edit]) -> str:
        """The line with only the chosen edits made."""
        made = [edit in chosen for edit in self.edits]
        if all(made) or not any(made):
            return self.new if all(made) else self.old
        picked = (new if edit is None or edit in chosen else old for edit, old, new in self._sentences)
        kept = [sentence for sentence in picked if sentence]
        head, _, tail = _split(self.new or self.old)
        gaps = [(" " if text[-1].isascii() else "") if gap is None else gap for text, gap in kept[:-1]]
        return head + "".join(each.text + gap for each, gap in zip(kept, [*gaps, ""], strict=False)) + tail

    def texts(self, chosen: Set[Edit]) -> tuple[list[str], list[str]]:
        """What the chosen edits remove and add: the whole line, or only some of its sentences."""
        if chosen >= set(self.edits):
            return [self.old.rstrip("\r\n")] * bool(self.old), [self.new.rstrip("\r\n")] * bool(self.new)
        pairs = [(old, new) for edit, old, new in self._sentences if edit in chosen]
        return [old.text for old, _ in pairs if old], [new.text for _, new in pairs if new]

    @cached_property
    def _sentences(self) -> list[tuple[Edit | None, _Sentence | None, _Sentence | None]]:
        """Each sentence's edit, old form and new form. Empty where the line changes only as a whole."""
        if self.edit is None or max(len(self.old), len(self.new)) > _LONGEST_TO_SPLIT:
            return []
        old, new = _split(self.old), _split(self.new)
        if self.old and self.new and (old.head, old.tail.strip()) != (new.head, new.tail.strip()):
            return []
        runs = align(*([sentence.text for sentence in side.sentences] for side in (old, new)))
        pairs = [(is_changed, *pair) for is_changed, run in runs for pair in run]
        if sum(is_changed for is_changed, _, _ in pairs) < 2:
            return []
        return [
            (
                self.edit._replace(sentence=place) if is_changed else None,
                None if one is None else old.sentences[one],
                None if other is None else new.sentences[other],
            )
            for place, (is_changed, one, other) in enumerate(pairs)
        ]


def _split(line: str) -> _Parts:
    head = _HEAD.match(line)
    start = head.end() if head else 0
    # A line break that is written out in a string ends a sentence too.
    body = line[start:].rstrip(_TAIL_CHARACTERS).replace("\\n", " \n")
    spans = [(start + first, start + last) for first, last in sentence_spans(body)]
    if not spans:
        return _Parts(line, [], "")
    gaps = [line[end:following] for (_, end), (following, _) in pairwise(spans)]
    sentences = [_Sentence(line[slice(*span)], gap) for span, gap in zip(spans, [*gaps, None], strict=True)]
    return _Parts(line[: spans[0][0]], sentences, line[spans[-1][1] :])
