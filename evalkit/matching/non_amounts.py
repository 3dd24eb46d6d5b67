"""Blanks out addresses, versions, identifiers, dates and times. Each function takes text made `narrow`."""

import re
from collections.abc import Iterable

from evalkit.matching.dates import Span, dates_in, may_hold_a_moment, times_in

# Not a space, which would let the words on its two sides be read together.
BLANK = "\0"

_ADDRESS = r"[\w\-.~:/?#@!$&*+;=%]*+"
_CODE = re.compile(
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
_OTHER_MOMENT = re.compile(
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
_RATIO = re.compile(r"\d\d?:\d")
# "In March 5 orders came" and `3点建议` may count something.
_LAST_NUMBER = re.compile(r" \d+\Z")
_PLURAL = re.compile(r" [a-z]{3,}s\b")
_POINTS = re.compile(r"\d\d? ?点")
_PART_OF_DAY = re.compile("[午晚早晨上] ?")


def blank_codes(text: str) -> str:
    return _CODE.sub(BLANK, text)


def blank_moments(text: str, doubtful: bool) -> str:
    spans = [found.span() for found in _OTHER_MOMENT.finditer(text)]
    if may_hold_a_moment(text):
        spans += [_date_proper(text, date.span) if doubtful else date.span for date in dates_in(text)]
        spans += [time.span for time in times_in(text) if _is_time(text, time.span, doubtful)]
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


def _is_time(text: str, span: Span, doubtful: bool) -> bool:
    if doubtful and _POINTS.fullmatch(text, *span):
        return _PART_OF_DAY.search(text, max(0, span[0] - 2), span[0]) is not None
    return not _RATIO.fullmatch(text, *span)
