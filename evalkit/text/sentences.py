"""Splits English or Chinese text into sentences."""

from evalkit.text.regexes import lazy_regex

_CLOSERS = r"""["'”’」』）)\]*_]*+"""
_END = lazy_regex(rf"[。！？；]++{_CLOSERS}|[.!?…]++{_CLOSERS}(?=\s|$|[\u4e00-\u9fff])|\n")
# A full stop after one of these ends no sentence.
_TITLE = lazy_regex(r"(?<![\w.])(?:Mrs?|Ms|Dr|Prof|vs|e\.g|i\.e|approx|[A-Z])\Z")
# After one of these it ends a sentence only if a capital follows.
_ABBREVIATION = lazy_regex(
    r"(?<![\w.])(?:[ap]\.m|U\.[SK]|etc|No|St|Ave|Rd|Inc|Ltd|Co|Jan|Feb|Mar|Apr|Ju[nl]|Aug|Sept?|Oct|Nov|Dec)\Z"
)
_CAPITAL_NEXT = lazy_regex(r"\s++[A-Z]")
_LIST_NUMBER = lazy_regex(r"[\s#*]*+\d{1,3}")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Each sentence without the space around it. A line break ends one; the point in `8.5` does not."""
    spans = []
    start = 0
    for end in [*_END.finditer(text), None]:
        if end and end[0] == "." and _goes_on(text, start, end.start()):
            continue
        stop = end.end() if end else len(text)
        sentence = text[start:stop]
        if any(map(str.isalnum, sentence)):
            spans.append((stop - len(sentence.lstrip()), start + len(sentence.rstrip())))
        start = stop
    return spans


def _goes_on(text: str, start: int, stop: int) -> bool:
    near = max(start, stop - 8)
    if _TITLE.search(text, near, stop) or (near == start and _LIST_NUMBER.fullmatch(text, start, stop)):
        return True
    return bool(_ABBREVIATION.search(text, near, stop)) and not _CAPITAL_NEXT.match(text, stop + 1)
