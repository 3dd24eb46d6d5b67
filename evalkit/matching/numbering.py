"""Blanks out the numbers of citations and of a list's items. Each function takes text made `narrow`."""

import re

from evalkit.matching.non_amounts import BLANK, blank_spans

_SOURCE = (
    r"(?i:sources?|refs?|references?|doc|document|citation|cite|note|来源|引用|参考|文档|资料|注)[.:]?[ ]?"
)
_NUMBERS = r"[1-9]\d?(?:[ ]?[-,，、;][ ]?\d{1,2}){0,20}"
_CITATION = re.compile(
    rf"""
      \[\^\w{{1,20}}\^?\] | [\[【][\d:]{{1,20}}†[^\[\]【】\n]{{0,200}}[\]】]
    | [\[【(]{_SOURCE}\d[\d,\ -]{{0,40}}[\]】)]
    | (?P<bare>[\[【〔]{_NUMBERS}[\]】〕])
    """,
    re.VERBOSE,
)
# Brackets may also set off the amount itself: "the answer is [42]", `【7】天`.
_INTRODUCES_VALUE = re.compile(
    r"(?:\b(?:is|are|equals)|(?:answer|result|答案|结果):|[=是为]) ?\[?\Z", re.IGNORECASE
)
_UNIT = re.compile(" ?[天元%]")
_NOUN = re.compile(r" [a-z]{2,}s\b| ?[个件次人张条笔]")

_DIGIT = re.compile(r"\d")
_LIST_MARKER = re.compile(
    r"""
      (?: (?P<line>^[ \t]*+(?:[-*+•§][ ]?)?) | (?<=[.;!?。，,])[ ]? | (?P<colon>(?<=:)[ ]?)
        | (?<=[ ])(?=\(?\d++[)、]) | (?=\() )
      (?P<marker>\(?(?P<number>\d{1,3}) (?P<style>\.(?!\d)|\)|、(?!\d++[、和或])))
      (?=\s*+[^\s.,;!?。，)])
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_OTHER_MARKER = re.compile(
    r"""
      \d\u20e3 | 第\ ?(?:\d{1,2}|[一二三四五六七八九十]{1,3})\ ?步
    | ^[ \t]*+(?:[-*+•§][ ]?)?
        (?:(?i:step|option|part|section)[ ]|步骤[ ]?|方案[ ]?) \d{1,2}(?=[ ]?[:.、)-]\D)
    | ^§\d{1,2}(?:\.\d{1,2})*+\.?
        (?=[ ](?:[A-Z][a-z]|(?![天元个件次人万亿年小分])[\u4e00-\u9fff]))
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)


def blank_citations(text: str, doubtful: bool) -> str:
    def replace(found: re.Match[str]) -> str:
        start, end = found.span()
        is_value = found["bare"] and (
            _INTRODUCES_VALUE.search(text, max(0, start - 10), start)
            or _UNIT.match(text, end)
            or (doubtful and _NOUN.match(text, end))
        )
        return found[0] if is_value else BLANK

    return _CITATION.sub(replace, text)


def blank_list_markers(text: str, doubtful: bool) -> str:
    """Markers that count on from one another are certain. One alone may be an amount: "12. That is all."."""
    counted: list[re.Match[str]] = []
    alone: list[re.Match[str]] = []
    # The latest marker of each style and number that a list may go on from.
    latest: dict[tuple[str, int], re.Match[str]] = {}
    for found in _LIST_MARKER.finditer(text):
        style, number, starts_line = found["style"], int(found["number"]), found["line"] is not None
        previous = latest.get((style, number - 1)) if found["colon"] is None else None
        if previous:
            counted += [previous, found]
        elif starts_line and number < 100:
            alone.append(found)
        if previous or starts_line or number == 1:
            latest[style, number] = found
    counted += [found for found in alone if _is_marker(found, doubtful)]
    return _OTHER_MARKER.sub(BLANK, blank_spans(text, (found.span("marker") for found in counted)))


def _is_marker(found: re.Match[str], doubtful: bool) -> bool:
    """Whether a number that starts a line, and has no neighbour in a list, still numbers an item."""
    if found.string.startswith(("\n", "\r"), found.end()):
        return False
    number = int(found["number"])
    has_amount = _DIGIT.search(found.string, found.end()) is not None
    if doubtful:
        return number == 1 and has_amount
    is_first_sentence = found.start() == 0 and found["style"] == "."
    return not is_first_sentence or number == 1 or (number < 10 and has_amount)
