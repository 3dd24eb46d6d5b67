"""Blanks out the numbers that are not amounts: in addresses, codes, dates, times, citations and lists.

Each function takes text that has been through `to_half_width`.
"""

import re
from collections.abc import Iterable

from evalkit.text.dates import Span, dates_in, may_hold_date_or_time, times_in
from evalkit.text.regexes import lazy_regex

# Not a space, which would let the words on its two sides be read together.
BLANK = "\0"

_ADDRESS = r"[\w\-.~:/?#@!$&*+;=%]*+"
_CODE = lazy_regex(
    rf"""
      (?:\b[a-z]{{2,10}}://|\bwww\.){_ADDRESS}
    | (?<![\w.+-])[\w.+-]++@[\w-]++\.[\w.-]++                               # an email address
    | (?<![\w.-])(?:[\w-]++\.)++[a-z]{{2,12}}/(?=\w){_ADDRESS}              # example.com/orders/7
    | (?:\blocalhost|(?<![\w.])\d++(?:\.\d++){{3}}):\d++{_ADDRESS}
    | (?<![^\s("'])(?:/[a-z][\w.-]*+)++/{_ADDRESS}                          # /orders/7
    | (?:\b(?:version|ver\.|v\.)|版本号?):?[ ]?\d++(?:\.\d++)*+
    | (?:\#|\bid:?[ ]?|(?:单号|编号):?[ ]?)\d++(?:-\d++)*+\b(?![.,]\d)
    | \b[\da-f]{{8}}(?:-[\da-f]{{4}}){{3}}-[\da-f]{{12}}\b
    | (?<![\w.,-])(?: \d++_\w++ | \d++(?!(?:e|x|h|min|m|ft|k)\d++[a-z]{{0,3}}\b)[a-z]++\d\w*+ )
    | (?<![\w.,-])(?:\+\d{{1,3}}[ -])?                                   # a phone number
        (?:\(\d{{3}}\)[ ]?\d{{3}}-\d{{4}}|\d{{3,4}}-\d{{3,4}}-\d{{4}}|0\d{{2,3}}-\d{{7,8}})\b
    | (?<![\w.,-])\d++(?:-\d++){{2,}}+(?![\w:])
    """,
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
# The spellings that `dates_in` and `times_in` leave out.
_OTHER_MOMENT = lazy_regex(
    r"""
      \b(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])\b(?![-/]) | \b(?:0[1-9]|1[0-2])/(?:19|20)\d\d\b(?<!/.{7})
    | (?<![\d/.])(?:0[1-9]/\d\d?|\d\d?/0[1-9])\b(?!/)
    | (?:\b(?:on|due|until|till|since|before|after|dated?:?|[a-z]{3,6}day,?)|日期:?)
        [ ]?\d\d?/\d\d?\b(?![/.]\d|[ -](?:of|an?|inch|cup|tsp|tbsp|hour|day|mile|lb|pound|oz|kg)(?:e?s)?\b)
    | \b\d\d?(?:[ ]o'clock|(?=[ ]?(?:-|to)[ ]?\d\d?(?::\d\d)?[ ]?[ap]\.?m\b)(?<!:\d\d))
    | \b(?:utc|gmt)[ ]?[-+]\d\d?(?::\d\d)? | \b24/7\b
    | (?:(?<=[计于在月])[ ]?\d\d?[ ]?号|(?<![\d.])\d\d?[ ]?号(?=送达|到|之?前|发货))
    """,
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_RATIO = lazy_regex(r"\d\d?:\d")
# "In March 5 orders came" and `3点建议` may count something.
_LAST_NUMBER = lazy_regex(r" \d+\Z")
_PLURAL = lazy_regex(r" [a-z]{3,}s\b")
_POINTS = lazy_regex(r"\d\d? ?点")
_PART_OF_DAY = lazy_regex("[午晚早晨上] ?")

_SOURCE = (
    r"(?i:sources?|refs?|references?|doc|document|citation|cite|note|来源|引用|参考|文档|资料|注)[.:]?[ ]?"
)
_NUMBERS = r"[1-9]\d?(?:[ ]?[-,，、;][ ]?\d{1,2}){0,20}"
_CITATION = lazy_regex(
    rf"""
      \[\^\w{{1,20}}\^?\] | [\[【][\d:]{{1,20}}†[^\[\]【】\n]{{0,200}}[\]】]
    | [\[【(]{_SOURCE}\d[\d,\ -]{{0,40}}[\]】)]
    | (?P<bare>[\[【〔]{_NUMBERS}[\]】〕])
    """,
    re.VERBOSE,
)
# Brackets may also set off the amount itself: "the answer is [42]", `【7】天`.
_INTRODUCES_VALUE = lazy_regex(
    r"(?:\b(?:is|are|equals)|(?:answer|result|答案|结果):|[=是为]) ?\[?\Z", re.IGNORECASE
)
_UNIT = lazy_regex(" ?[天元%]")
_NOUN = lazy_regex(r" [a-z]{2,}s\b| ?[个件次人张条笔]")

_DIGIT = lazy_regex(r"\d")
_LIST_MARKER = lazy_regex(
    r"""
      (?: (?P<line>^[ \t]*+(?:[-*+•§][ ]?)?) | (?<=[.;!?。，,])[ ]? | (?P<colon>(?<=:)[ ]?)
        | (?<=[ ])(?=\(?\d++[)、]) | (?=\() )
      (?P<marker>\(?(?P<number>\d{1,3}) (?P<style>\.(?!\d)|\)|、(?!\d++[、和或])))
      (?=\s*+[^\s.,;!?。，)])
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_OTHER_MARKER = lazy_regex(
    r"""
      \d\u20e3 | 第\ ?(?:\d{1,2}|[一二三四五六七八九十]{1,3})\ ?步
    | ^[ \t]*+(?:[-*+•§][ ]?)?
        (?:(?i:step|option|part|section)[ ]|步骤[ ]?|方案[ ]?) \d{1,2}(?=[ ]?[:.、)-]\D)
    | ^§\d{1,2}(?:\.\d{1,2})*+\.?
        (?=[ ](?:[A-Z][a-z]|(?![天元个件次人万亿年小分])[\u4e00-\u9fff]))
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)


def blank_codes(text: str) -> str:
    return _CODE.sub(BLANK, text)


def blank_dates_and_times(text: str, unlikely: bool) -> str:
    spans = [found.span() for found in _OTHER_MOMENT.finditer(text)]
    if may_hold_date_or_time(text):
        spans += [_date_proper(text, date.span) if unlikely else date.span for date in dates_in(text)]
        spans += [time.span for time in times_in(text) if _is_time(text, time.span, unlikely)]
    return blank_spans(text, spans)


def blank_spans(text: str, spans: Iterable[Span]) -> str:
    pieces, at = [], 0
    for start, end in sorted(spans):
        pieces.append(text[at:start])
        at = max(at, end)
    return BLANK.join([*pieces, text[at:]])


def _date_proper(text: str, span: Span) -> Span:
    """Without a last number that may belong to the noun after it."""
    count = _LAST_NUMBER.search(text, *span) if _PLURAL.match(text, span[1]) else None
    return (span[0], count.start()) if count else span


def _is_time(text: str, span: Span, unlikely: bool) -> bool:
    if unlikely and _POINTS.fullmatch(text, *span):
        return _PART_OF_DAY.search(text, max(0, span[0] - 2), span[0]) is not None
    return not _RATIO.fullmatch(text, *span)


def blank_citations(text: str, unlikely: bool) -> str:
    def replace(found: re.Match[str]) -> str:
        start, end = found.span()
        is_value = found["bare"] and (
            _INTRODUCES_VALUE.search(text, max(0, start - 10), start)
            or _UNIT.match(text, end)
            or (unlikely and _NOUN.match(text, end))
        )
        return found[0] if is_value else BLANK

    return _CITATION.sub(replace, text)


def blank_list_markers(text: str, unlikely: bool) -> str:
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
    counted += [found for found in alone if _is_marker(found, unlikely)]
    return _OTHER_MARKER.sub(BLANK, blank_spans(text, (found.span("marker") for found in counted)))


def _is_marker(found: re.Match[str], unlikely: bool) -> bool:
    """Whether a number that starts a line, and has no neighbour in a list, still numbers an item."""
    if found.string.startswith(("\n", "\r"), found.end()):
        return False
    number = int(found["number"])
    has_amount = _DIGIT.search(found.string, found.end()) is not None
    if unlikely:
        return number == 1 and has_amount
    is_first_sentence = found.start() == 0 and found["style"] == "."
    return not is_first_sentence or number == 1 or (number < 10 and has_amount)
