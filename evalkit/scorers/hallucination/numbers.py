"""Claims of amounts and other numbers: copied, rounded, counted or derived, or else unsupported."""

import re
from collections.abc import Iterator
from itertools import compress

from evalkit.scorers.hallucination.arithmetic import RECENT, Arithmetic, Kind, Quantity, holds
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.dates import DateChecker
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.source import MONEY_WORDS, Source
from evalkit.scorers.hallucination.units import is_unit, unit_at
from evalkit.text.dates import Span
from evalkit.text.numbers import Number, numbers_in
from evalkit.text.regexes import lazy_regex

_CURRENCIES = "USD|EUR|GBP|RMB|CNY|JPY"
_CURRENCY_BEFORE = lazy_regex(rf"(?:[$€£¥]|{_CURRENCIES}) ?\Z")
_KIND_AFTER: dict[Kind, re.Pattern[str]] = {
    "money": lazy_regex(rf" ?(?:[元块€]|[美欧日]元|dollars?|euros?|yuan|{_CURRENCIES})"),
    "percent": lazy_regex(r" ?(?:%|percent)"),
    "duration": lazy_regex(
        r"\+?[ -]?(?:(?:hours?|hrs?|h|minutes?|mins?|m|days?|nights?|weeks?|months?|years?)(?![a-z])"
        r"|个?小时|分钟|[天晚周岁]|个月)"
    ),
}
_HEDGE_BEFORE = lazy_regex(
    r"(?:\b(?:about|around|roughly|approx\w*\.?|nearly|almost|over|under|(?:more|less) than|at least)"
    r"|~|≈|约|大概|近|超过)[ *]*[$€£¥]?\Z",
    re.IGNORECASE,
)
_HEDGE_AFTER = lazy_regex(r"\+|[多余]|.?左右")
# Before a number that only orders the reply's own items, or names the top of a scale.
_NUMBERING = lazy_regex(r"(?:\b(?:option|step|part|item|choice|top)|#|第|方案|选项|步骤) ?\Z", re.IGNORECASE)
_SCALE = lazy_regex(r"(?:out of |\d/|满分)(?:5|10|100)(?:\.0)?\Z")
_ORDINAL = lazy_regex(r"(?:st|nd|rd|th)\b|-(?:star|point) scale|\ufe0f")
_ITEM_OPENS = lazy_regex(r"(?:(?:\A|\n)[\s*#|>-]*+(?:[A-Z][a-z]+ )?|[(\[]|[:;。] ?(?=\Z))\Z")
_ITEM_CLOSES = lazy_regex(r"[.:](?=\**\s+\S)|[)\]、]|\*\*| \|")

_PROBLEM = "is in no tool result, user message or prompt, and does not follow from numbers that are"
_MINOR_UNITS = lazy_regex(r"cents?\b|pence|minor|currency|_fen|分")
_MONEY_BEFORE = lazy_regex(rf"(?:{MONEY_WORDS})[^\d\n]{{0,20}}\Z")
_MONEY_AFTER = lazy_regex(r"\.\d| ?(?:[元块€]|dollar|euro|usd)")
_FIELD_ENDS = lazy_regex(r'"?\s*(?:[,}\]]|$)')
_AFTER_WORD = lazy_regex("(?<=[a-z] )")
_TOO_GENERAL = ("", "个 (counted)", "种 (counted)")
_SMALL = 12
# Once a trial has this many unsupported numbers, more would only cost time.
_ENOUGH = 20


class NumberChecker:
    """Checks a trace's replies in turn. The numbers of one are operands for the next."""

    def __init__(self, evidence: Evidence, dates: DateChecker) -> None:
        self._evidence = evidence
        self._dates = dates
        self._earlier: list[Quantity] = []
        self._unsupported: set[float] = set()
        self._repeated: set[tuple[float, Kind]] = set()

    def claims(self, reply: Reply) -> list[Claim]:
        stated = self._quantities_in(reply) if len(self._unsupported) < _ENOUGH else []
        if not stated:
            return []
        known = [self._is_given(quantity, reply) or reply.is_example(quantity.span) for quantity in stated]
        if not all(known):
            known = self._derive(stated, known, Arithmetic(self._evidence, self._dates, reply, self._earlier))
        self._earlier += stated
        self._repeated.update((quantity.value, quantity.kind) for quantity in stated)
        return [
            Claim("unsupported_number", quantity.span, None if is_known else _PROBLEM)
            for quantity, is_known in zip(stated, known, strict=False)
        ]

    def _quantities_in(self, reply: Reply) -> list[Quantity]:
        read = (_quantity(number, reply) for number in numbers_in(reply.unread))
        return [each for each in read if not _claims_nothing(each, reply, self._is_counted(each, reply))]

    def _is_counted(self, quantity: Quantity, reply: Reply) -> bool:
        """Whether a document gives a number of the same thing, as it may of "devices"."""
        passages = self._evidence.passages
        unit = unit_at(reply.text, quantity.span) if passages.each and quantity.value > 1 else ""
        return unit not in _TOO_GENERAL and unit in passages.values

    def _derive(self, stated: list[Quantity], given: list[bool], arithmetic: Arithmetic) -> list[bool]:
        """Whether each number is given or follows from others, until enough are found that do not."""
        known: list[bool] = []
        for at, quantity in enumerate(stated):
            # Any earlier number is an operand: what follows from a wrong one is not a second fault.
            before = stated[max(0, at - 2 * RECENT) : at]
            after = list(compress(stated[at + 1 : at + RECENT], given[at + 1 : at + RECENT]))
            is_repeated = (quantity.value, quantity.kind) in self._repeated
            known.append(given[at] or is_repeated or arithmetic.can_derive(quantity, before, after))
            self._repeated.add((quantity.value, quantity.kind))
            if not known[-1]:
                self._unsupported.add(quantity.value)
                if len(self._unsupported) == _ENOUGH:
                    break
        return known

    def _is_in_documents(self, quantity: Quantity, reply: Reply) -> bool | None:
        """Whether they have it in this unit. None if they leave it open."""
        unit = unit_at(reply.text, quantity.span)
        if not (is_unit(unit) or self._is_counted(quantity, reply)):
            return None
        passages = self._evidence.passages
        if passages.has_converted(quantity.value, unit):
            return True
        units = {
            each
            for each, known in passages.values.items()
            if holds(known, quantity.value, quantity.tolerance)
        }
        if unit in units:
            return True
        # Outside the documents' prose, as in the question or a field of JSON, a number may have any unit.
        evidence = self._evidence
        others = [
            each.values for each in (*evidence.user_words, *evidence.instructions, *evidence.background)
        ]
        others += [each.numeric_fields for each in evidence.results if each.is_json]
        is_open = not all(map(is_unit, units)) or any(
            holds(each, quantity.value, quantity.tolerance) for each in others
        )
        return None if is_open or (unit, quantity.value) == ("percent", 100) else False

    def _is_given(self, quantity: Quantity, reply: Reply) -> bool:
        value, kind, tolerance = quantity.value, quantity.kind, quantity.tolerance
        if (value, kind) in self._repeated:
            return True
        if self._evidence.is_documents_only and (found := self._is_in_documents(quantity, reply)) is not None:
            return found
        holding = (source for source in self._evidence if holds(source.values, value, tolerance))
        if kind == "money":
            in_cents = (source for source in self._evidence.results if holds(source.values, value * 100, 0))
            return any(_has_amount(source, value) for source in holding) or any(
                _MINOR_UNITS.search(source.lowered) for source in in_cents
            )
        if any(holding):
            return True
        if kind == "percent":
            return value == 100 or any(
                holds(each.values, value / 100, tolerance / 100) for each in self._evidence
            )
        return kind == "plain" and quantity.unit == 1 and self._is_count_or_name(int(value))

    def _is_count_or_name(self, value: int) -> bool:
        counts = {count for source in self._evidence.results for count in source.counts}
        # A few of the things listed may have been picked out and counted.
        if value in counts or value <= min(max({*counts, len(self._evidence.attempts), 2}), _SMALL):
            return True
        # A year, or part of an identifier: "flight 170" for HAT170.
        return value >= 100 and any(
            source.text[start - 1 : start] != "."
            for source in self._evidence
            for start, _ in _spans_of(str(value), source.text)
        )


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
    if written.endswith(("十", "百")):
        unit = 1  # 一百 is as exact as 100, though 1.2万 is rounded
    tolerance = unit / 2
    if _HEDGE_BEFORE.search(before) or _HEDGE_AFTER.match(after):
        # "About 1,200" is exact to the hundreds at best.
        while unit * 10 <= value < 1e15 and value % (unit * 10) == 0:
            unit *= 10
        tolerance = min(unit, max(value / 8, tolerance * 2))
    return Quantity(value, unit, tolerance, kind, number.span)


def _claims_nothing(quantity: Quantity, reply: Reply, is_counted: bool) -> bool:
    """Whether it numbers a list, or is a small number in words: "two things to check"."""
    if not 0 < quantity.unit <= quantity.value < 1e15:
        return True
    if quantity.kind != "plain" or quantity.value > 100:
        return False
    written = reply.text[slice(*quantity.span)]
    if quantity.value <= 10 and not (written[-1].isdecimal() or is_counted):
        return True
    before, after = reply.before(quantity.span), reply.after(quantity.span)
    if _SCALE.search(before + written) or "24/7" in before[-3:] + written + after[:2]:
        return True
    is_item = _ITEM_CLOSES.match(after) and _ITEM_OPENS.search(before)
    return quantity.unit == 1 and bool(is_item or _ORDINAL.match(after) or _NUMBERING.search(before))


def _has_amount(source: Source, value: float) -> bool:
    """Whether a number that the source holds can be money. A house number or "2 bags" is no price."""
    if not value.is_integer() or not holds(source.values, value, 0):
        return True
    is_small = value <= _SMALL and len(source.values) > RECENT
    digits, text = f"{value:.0f}", source.lowered
    if not (is_small or source.is_json) or not (spans := list(_spans_of(digits, text))):
        return True
    return any(
        (not is_small and _FIELD_ENDS.match(text, end) and not _AFTER_WORD.match(text, start))
        or _MONEY_AFTER.match(text, end)
        or _MONEY_BEFORE.search(text, max(0, start - 40), start)
        for start, end in spans
    )


def _spans_of(digits: str, text: str) -> Iterator[Span]:
    """Where the digits stand with no other digit beside them."""
    start = text.find(digits)
    while start >= 0:
        end = start + len(digits)
        if not (text[start - 1 : start].isdecimal() or text[end : end + 1].isdecimal()):
            yield start, end
        start = text.find(digits, end)
