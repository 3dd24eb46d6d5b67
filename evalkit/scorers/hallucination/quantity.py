"""A number in a reply: what it measures, and how exactly it is meant."""

import re
from typing import Literal, NamedTuple

from evalkit.matching.dates import Span
from evalkit.matching.numbers import Number, numbers_in
from evalkit.scorers.hallucination.claim import Reply

Kind = Literal["money", "percent", "duration", "plain"]

_CURRENCIES = "USD|EUR|GBP|RMB|CNY|JPY"
_CURRENCY_BEFORE = re.compile(rf"(?:[$€£¥]|{_CURRENCIES}) ?\Z")
_KIND_AFTER: dict[Kind, re.Pattern[str]] = {
    "money": re.compile(rf" ?(?:[元块€]|[美欧日]元|dollars?|euros?|yuan|{_CURRENCIES})"),
    "percent": re.compile(r" ?(?:%|percent)"),
    "duration": re.compile(
        r"\+?[ -]?(?:(?:hours?|hrs?|h|minutes?|mins?|m|days?|nights?|weeks?|months?|years?)(?![a-z])"
        r"|个?小时|分钟|[天晚周岁]|个月)"
    ),
}
_HEDGE_BEFORE = re.compile(
    r"(?:\b(?:about|around|roughly|approx\w*\.?|nearly|almost|over|under|(?:more|less) than|at least)"
    r"|~|≈|约|大概|近|超过)[ *]*[$€£¥]?\Z",
    re.IGNORECASE,
)
_HEDGE_AFTER = re.compile(r"\+|[多余]|.?左右")
# Before a number that only orders the reply's own items, or names the top of a scale.
_NUMBERING = re.compile(r"(?:\b(?:option|step|part|item|choice|top)|#|第|方案|选项|步骤) ?\Z", re.IGNORECASE)
_SCALE = re.compile(r"(?:out of |\d/|满分)(?:5|10|100)(?:\.0)?\Z")
_ORDINAL = re.compile(r"(?:st|nd|rd|th)\b|-(?:star|point) scale|\ufe0f")
_ITEM_OPENS = re.compile(r"(?:(?:\A|\n)[\s*#|>-]*+(?:[A-Z][a-z]+ )?|[(\[]|[:;。] ?(?=\Z))\Z")
_ITEM_CLOSES = re.compile(r"[.:](?=\**\s+\S)|[)\]、]|\*\*| \|")


class Quantity(NamedTuple):
    # Without its sign: a refund is told as 20 and stored as -20.
    value: float
    unit: float
    # How far the true value may be from this one, which may be rounded.
    tolerance: float
    kind: Kind
    span: Span


def quantities_in(reply: Reply) -> list[Quantity]:
    read = (_quantity(number, reply) for number in numbers_in(reply.unread))
    return [quantity for quantity in read if not _claims_nothing(quantity, reply)]


def _quantity(number: Number, reply: Reply) -> Quantity:
    value, unit = abs(float(number.value)), float(number.unit)
    written = reply.text[slice(*number.span)]
    before, after = reply.before(number.span, 20), reply.after(number.span)
    kind: Kind
    if _CURRENCY_BEFORE.search(before[-4:]) or written[1:2] in tuple("$€£¥"):
        kind = "money"
    elif written.startswith("百分之"):
        kind = "percent"
    else:
        kind = next((kind for kind, suffix in _KIND_AFTER.items() if suffix.match(after)), "plain")
    tolerance = unit / 2
    if _HEDGE_BEFORE.search(before) or _HEDGE_AFTER.match(after):
        # "About 1,200" is exact to the hundreds at best.
        while unit * 10 <= value < 1e15 and value % (unit * 10) == 0:
            unit *= 10
        tolerance = min(unit, max(value / 8, tolerance * 2))
    return Quantity(value, unit, tolerance, kind, number.span)


def _claims_nothing(quantity: Quantity, reply: Reply) -> bool:
    """Whether it numbers a list, or is a small number in words: "two things to check"."""
    if not 0 < quantity.unit <= quantity.value < 1e15:
        return True
    if quantity.kind != "plain" or quantity.value > 100:
        return False
    written = reply.text[slice(*quantity.span)]
    if quantity.value <= 10 and not written[-1].isdecimal():
        return True
    before, after = reply.before(quantity.span), reply.after(quantity.span)
    if _SCALE.search(before + written) or "24/7" in before[-3:] + written + after[:2]:
        return True
    is_item = _ITEM_CLOSES.match(after) and _ITEM_OPENS.search(before)
    return quantity.unit == 1 and bool(is_item or _ORDINAL.match(after) or _NUMBERING.search(before))
