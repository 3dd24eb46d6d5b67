"""Amounts and other numbers: copied, rounded, counted or worked out, or else unsupported."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from statistics import fmean
from typing import Literal

from evalkit.matching.dates import Span
from evalkit.matching.numbers import Number, numbers_in
from evalkit.scorers.hallucination import arithmetic
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.moments import Moments, as_date
from evalkit.scorers.hallucination.source import Source

Kind = Literal["money", "percent", "duration", "plain"]

_PROBLEM = "is in no tool result, user message or prompt, and does not follow from numbers that are"
_CURRENCY_BEFORE = re.compile(r"(?:[$€£¥]|USD|EUR|GBP|RMB|CNY|JPY) ?\Z")
_KINDS_AFTER: dict[Kind, re.Pattern[str]] = {
    "money": re.compile(r" ?(?:[元块€]|[美欧日]元|dollars?|euros?|yuan|USD|EUR|GBP|RMB|CNY|JPY)"),
    "percent": re.compile(r" ?(?:%|percent|折)"),
    "duration": re.compile(
        r"\+?[ -]?(?:(?:hours?|hrs?|h|minutes?|mins?|m|days?|nights?|weeks?|months?|years?)(?![a-z])|个?小时|分钟|[天晚周岁]|个月)"
    ),
}
_HEDGE = re.compile(
    r"(?:\b(?:about|around|roughly|approx\w*\.?|nearly|almost|over|more than|at least|under|less than)"
    r"|~|≈|约|大概|近|超过)[ *]*[$€£¥]?\Z",
    re.IGNORECASE,
)
_HEDGE_AFTER = re.compile(r"\+|[多余]|.?左右")
# A number that only orders the reply's own items, or names the top of a scale.
_NUMBERING = re.compile(
    r"(?:\b(?:option|step|part|item|choice|top|out of)|#|第|方案|选项|步骤|\d/) ?\Z", re.I
)
_ORDINAL = re.compile(r"st\b|nd\b|rd\b|th\b|[.):、](?!\d)|\*\*|\]| \||\ufe0f|-(?:star|point) scale")
_LINE_START = re.compile(r"(?:\A|\n|\[|: )[\s*#(|>-]*+(?:[A-Z][a-z]+ )?\Z")
_MONEY_WORDS = (
    '[$€£¥价额费款]|price|amount|cost|total"|fee|balance|charge|refund|shipping|tax|discount|credit|fare'
)
_MINOR_UNITS = re.compile(r"cents?\b|pence|minor|currency|_fen|分")
_CODE = re.compile(r"\b(?=[A-Za-z_-]*+\d)[\w-]{5,}", re.ASCII)
_SMALL = 12
# Only the latest operands are tried: people work with what they have just mentioned.
_RECENT = 12


@dataclass(frozen=True, slots=True)
class _Quantity:
    value: float
    unit: float
    # How far the true value may be from this one, which may be rounded.
    tolerance: float
    kind: Kind
    span: Span
    lead_up: str


class Quantities:
    """Checks a trace's replies in turn. A number that one supported is an operand for the next."""

    def __init__(self, evidence: Evidence, moments: Moments) -> None:
        self._evidence = evidence
        self._moments = moments
        self._earlier: list[_Quantity] = []
        self._supported: set[tuple[float, Kind]] = set()

    def claims(self, reply: Reply) -> list[Claim]:
        stated = [_read(number, reply) for number in numbers_in(reply.unread) if not _is_label(number, reply)]
        known = [self._is_given(quantity) or reply.is_example(quantity.span) for quantity in stated]
        # A total may stand before its parts, and rest on a subtotal that does too.
        for _ in range(2):
            for at in islice((at for at, is_known in enumerate(known) if not is_known), 100):
                around = range(max(0, at - 2 * _RECENT), min(len(stated), at + _RECENT))
                before = [stated[other] for other in around if known[other] and other < at]
                after = [stated[other] for other in around if known[other] and other > at]
                known[at] = self._follows(stated[at], before, after)
        claims = []
        for at, quantity in enumerate(stated):
            # What only follows from a number already found unsupported is not a second finding.
            is_supported = known[at] or (
                at < 100 and self._follows(quantity, stated[max(0, at - _RECENT) : at], [])
            )
            claims.append(Claim("unsupported_number", quantity.span, None if is_supported else _PROBLEM))
        self._earlier += stated
        self._supported.update((quantity.value, quantity.kind) for quantity in stated)
        return claims

    def _is_given(self, quantity: _Quantity) -> bool:
        value, kind = quantity.value, quantity.kind
        if value == 0 or (value, kind) in self._supported:
            return True
        holding = (
            each for each in self._evidence if arithmetic.holds(each.values, value, quantity.tolerance)
        )
        if kind == "money":
            in_cents = (
                each for each in self._evidence.results if arithmetic.holds(each.values, value * 100, 0)
            )
            return any(_has_amount(source, quantity) for source in holding) or any(
                _MINOR_UNITS.search(source.lowered) for source in in_cents
            )
        if any(holding):
            return True
        if kind == "percent":
            return value == 100 or any(
                arithmetic.holds(source.values, value / 100, quantity.tolerance / 100)
                for source in self._evidence
            )
        return kind == "plain" and value.is_integer() and self._is_count_or_name(int(value))

    def _is_count_or_name(self, value: int) -> bool:
        counts = {count for source in self._evidence.results for count in source.counts}
        if value in counts or value <= min(max({*counts, len(self._evidence.attempts), 2}), _SMALL):
            return True
        # A year, or part of an identifier: "flight 170" for HAT170.
        digits = re.compile(rf"{value}(?<![\d.]{value})(?!\d)")
        return value >= 100 and any(digits.search(source.text) for source in self._evidence)

    def _follows(self, quantity: _Quantity, before: list[_Quantity], after: list[_Quantity]) -> bool:
        return any(
            arithmetic.explains(results, quantity.value, quantity.unit, quantity.tolerance)
            for results in self._workings(quantity, before, after)
        )

    def _workings(
        self, quantity: _Quantity, before: list[_Quantity], after: list[_Quantity]
    ) -> Iterator[Iterable[float]]:
        """Each way of working out a number of this kind, the plainest first."""
        kind, lead_up = quantity.kind, quantity.lead_up
        if kind == "duration":
            yield from self._durations()
        nearby = [*self._earlier[-4 * _RECENT :], *before, *after]
        if kind == "percent":
            yield arithmetic.ratios_in_percent(_latest(each.value for each in nearby))
            yield arithmetic.ratios_in_percent(self._few_given())
        here = [each.value for each in (*before, *after) if each.kind == kind]
        just_before = [each.value for each in before if each.kind == kind][-4:]
        recent = _latest(each.value for each in nearby if each.kind == kind)
        counts = self._counts(nearby)
        yield arithmetic.pairwise(just_before)
        yield arithmetic.running_totals(here)
        yield arithmetic.multiples(just_before, counts)
        yield arithmetic.pairwise(recent)
        yield arithmetic.multiples(recent, counts)
        rates = _latest(each.value / 100 for each in nearby if each.kind == "percent")
        yield arithmetic.percentages_of(recent, rates)
        yield arithmetic.shares(recent, counts)

        columns = [column for source in self._evidence.results[-_RECENT:] for column in source.columns]
        totals = [sum(column) for column in columns]
        yield totals
        # Of many records, the reply speaks of those that it names.
        named = self._named_totals(lead_up)
        yield named
        yield arithmetic.multiples(named, counts)
        yield map(fmean, columns)
        if kind == "duration":
            return
        yield arithmetic.multiples(totals, counts)
        few = self._few_given()
        yield arithmetic.pairwise(few)
        yield arithmetic.multiples(few, _latest(value for value in (*counts, *few) if value.is_integer()))
        yield arithmetic.percentages_of(few, [*rates, *(value for value in few if value < 1)])
        yield arithmetic.subtotals(recent[-8:])
        if kind != "money":
            return
        short = [column for column in columns[-50:] if len(column) <= 8]
        yield (total for column in short for total in arithmetic.subtotals(column))
        yield arithmetic.multiples(arithmetic.pairwise(just_before), counts)
        yield arithmetic.sums_and_differences(recent, totals[-50:])
        yield arithmetic.sums_and_differences(recent, [value for column in short for value in column])

    def _named_totals(self, lead_up: str) -> list[float]:
        """The sums, field by field, over the last few records that are named before a number."""
        totals: list[float] = []
        sums: dict[str, float] = {}
        for code in list(dict.fromkeys(reversed(_CODE.findall(lead_up))))[:4]:
            fields: dict[str, float] = {}
            for source in reversed(self._evidence.results[-4 * _RECENT :]):
                fields = source.fields_of(code) | fields
            sums = {path: sums.get(path, 0) + value for path, value in fields.items()} or sums
            totals += sums.values()
        return totals

    def _counts(self, nearby: list[_Quantity]) -> list[float]:
        """What a price may be multiplied by."""
        stated = _latest(each.value for each in nearby if each.kind in ("plain", "duration"))
        listed = [float(count) for source in self._evidence.results[-_RECENT:] for count in source.counts]
        return list({count for count in (*stated, *(count for count in listed if count <= 5)) if count > 1})

    def _few_given(self) -> list[float]:
        """The numbers of the latest results and user messages that hold only a few."""
        sources = (*self._evidence.user_words[-3:], *self._evidence.results[-3:])
        return _latest(
            value for source in sources if len(source.values) <= _RECENT for value in source.values
        )

    def _durations(self) -> Iterator[Iterable[float]]:
        gaps = [(late - early) % (24 * 60) for early, late in combinations(self._moments.minutes[-8:], 2)]
        for per_gap in (lambda gap: gap, lambda gap: gap / 60, lambda gap: gap // 60, lambda gap: gap % 60):
            yield from ([per_gap(gap)] for gap in gaps)
        known = [day for source in self._evidence if len(source.days) <= 4 for day in source.days]
        year = max((day.year or 0 for day in known), default=0) or 2000
        days = [day._replace(year=day.year or year) for day in (*known[:8], *self._moments.days[-4:])]
        spans = [abs((one - other).days) for one, other in combinations(filter(None, map(as_date, days)), 2)]
        for length in (1, 7, 30.44, 365.25):
            yield from ([span // length, span / length] for span in spans)
        # The same time in another unit.
        for factor in (60, 24, 7, 12, 3600):
            yield (value * each for value in self._few_given() for each in (factor, 1 / factor))


def _has_amount(source: Source, amount: _Quantity) -> bool:
    """Among many numbers any small one turns up, so there it must be written as money."""
    if amount.value > _SMALL or amount.unit < 1 or len(source.values) <= _RECENT:
        return True
    digits = f"{amount.value:.0f}"
    as_money = rf"(?:{_MONEY_WORDS})[^\d\n]{{0,20}}{digits}(?!\d)|{digits}(?<!\d{digits})(?:\.\d| ?(?:[元块]|dollar|euro|usd))"
    rounded_up = not arithmetic.holds(source.values, amount.value, 0)
    return rounded_up or re.search(as_money, source.lowered) is not None


def _latest(values: Iterable[float]) -> list[float]:
    return list(dict.fromkeys(reversed(list(values))))[:_RECENT][::-1]


def _is_label(number: Number, reply: Reply) -> bool:
    """Whether a number claims nothing: it numbers a list, or is a small one in words ("two things")."""
    if abs(number.value) > 100 or number.unit != 1:
        return False
    before, after = reply.before(number.span), reply.after(number.span)
    if not reply.text[number.span[1] - 1].isdecimal() and number.value <= 10:
        return not any(_KINDS_AFTER[kind].match(after) for kind in ("money", "duration"))
    is_listed = _ORDINAL.match(after) and (after[0].isalpha() or _LINE_START.search(before))
    return bool(is_listed and not (before.endswith(": ") and number.value > 9)) or bool(
        _NUMBERING.search(before)
    )


def _read(number: Number, reply: Reply) -> _Quantity:
    value, unit = abs(float(number.value)), float(number.unit)
    written = reply.text[number.span[0] : number.span[1]]
    before, after = reply.before(number.span, 20), reply.after(number.span)
    kind: Kind = next((kind for kind, suffix in _KINDS_AFTER.items() if suffix.match(after)), "plain")
    if _CURRENCY_BEFORE.search(before) or not set(written).isdisjoint("$€£¥"):
        kind = "money"
    elif written.startswith("百分之"):
        kind = "percent"
    tolerance = unit / 2
    if _HEDGE.search(before) or _HEDGE_AFTER.match(after):
        # "About 1,200" is exact to the hundreds at best.
        while value and value % (unit * 10) == 0 and unit * 10 <= value:
            unit *= 10
        tolerance = min(unit, max(value / 8, tolerance * 2))
    return _Quantity(value, unit, tolerance, kind, number.span, reply.before(number.span, 400))
