"""Whether a number in a reply follows from known ones, in the ways that people do work things out.

Given enough operands, arithmetic reaches any number. So each way is tried by itself, and counts only
while its results lie so thinly around the claim that a wrong number would seldom hit one.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from heapq import nlargest
from itertools import accumulate, combinations, permutations
from statistics import fmean
from typing import Literal, NamedTuple

from evalkit.scorers.hallucination.claim import Reply
from evalkit.scorers.hallucination.dates import DateChecker
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.source import MONEY_WORDS, Column
from evalkit.scorers.hallucination.terms import terms_in
from evalkit.scorers.hallucination.units import unit_at
from evalkit.text.dates import Day, Span
from evalkit.text.regexes import lazy_regex

# Only the latest operands are tried: people work with what they have just seen or said.
RECENT = 12

Results = Iterable[float]
Kind = Literal["money", "percent", "duration", "plain"]


_CODE = lazy_regex(r"\b(?=[A-Za-z_-]{0,40}+\d)[\w-]{5,}", re.ASCII)
_DIVIDED = lazy_regex(r"each|per\b|average|mean|split|half|apiece|[/÷每均半]", re.IGNORECASE)
_WORKED_OUT = lazy_regex(
    r"(?i)\b(?:total\w*|in all|altogether|together|combined|sum|difference|more|less|cheaper|extra|sav\w+"
    r"|plus"
    r"|comes? to|a year|per year|annual\w*)\b|[=+×共总合差省比]|便宜|[多少贵]出?[了\d]|一年"
)
_MONEY = lazy_regex(MONEY_WORDS, re.IGNORECASE)
# The share of the numbers near a claim that one way of working may reach.
_MOST_CHANCE = 0.1
_SLACK = 1e-9


class Quantity(NamedTuple):
    """A number in a reply: what it measures, and how exactly it is meant."""

    # Without its sign: a refund is told as 20 and stored as -20.
    value: float
    unit: float
    # How far the true value may be from this one, which may be rounded.
    tolerance: float
    kind: Kind
    span: Span


class Arithmetic:
    """Tries to derive the numbers of one reply from those that came before."""

    def __init__(self, evidence: Evidence, dates: DateChecker, reply: Reply, earlier: list[Quantity]) -> None:
        self._evidence = evidence
        self._dates = dates
        self._reply = reply
        self._earlier = earlier[-4 * RECENT :]

    def can_derive(self, quantity: Quantity, before: list[Quantity], after: list[Quantity]) -> bool:
        """Whether it follows from known numbers, which include those `before` and `after` it in the reply."""
        return any(
            _is_among(results, quantity.value, quantity.unit, quantity.tolerance)
            for results in self._ways(quantity, before, after)
        )

    def _ways(self, quantity: Quantity, before: list[Quantity], after: list[Quantity]) -> Iterator[Results]:
        nearby = [*self._earlier, *before, *after]
        if quantity.kind == "duration":
            yield from self._time_gaps()
            if not self._evidence.is_documents_only:
                yield from (_multiples(self._operands, (n, 1 / n)) for n in (60, 24, 7, 12, 3600))
        if quantity.kind == "percent":
            yield _ratios_in_percent(_latest(each.value for each in nearby))
            yield _ratios_in_percent(self._operands)

        stated_counts = _latest(each.value for each in nearby if each.kind in ("plain", "duration"))
        counts = list({count for count in (*stated_counts, *self._list_lengths) if count > 1})
        rates = _latest(each.value / 100 for each in nearby if each.kind == "percent")
        last = [each.value for each in before if each.kind == quantity.kind][-4:]
        recent = _latest(each.value for each in nearby if each.kind == quantity.kind)
        yield _pairwise(last)
        yield _running_totals([each.value for each in (*before, *after) if each.kind == quantity.kind])
        yield _multiples(last, counts)
        yield _multiples(_pairwise(last[-2:]), counts)
        yield _pairwise(recent)
        yield _multiples(recent, counts)
        yield _percentages_of(recent, rates)
        yield _subtotals(recent[-8:])
        if not self._evidence.is_documents_only:
            yield from self._from_results(quantity, recent, counts, rates)
        elif not self._is_worked_out(quantity):
            # A rate times a count that the reply has just named: "for 3 nights, $225".
            if quantity.kind == "money" and before and before[-1].kind in ("plain", "duration"):
                yield _multiples(self._document_operands(quantity), [before[-1].value])
        else:
            yield from self._from_results(quantity, recent, counts, rates)
            operands = self._document_operands(quantity)
            asked = [value for source in self._evidence.user_words[-1:] for value in source.values[:RECENT]]
            yield _pairwise([*operands, *asked])
            yield _multiples(operands, [12, *counts, *asked])

    def _document_operands(self, quantity: Quantity) -> list[float]:
        """The numbers in its own unit, from the sentences that are most like the reply's."""
        terms = terms_in(self._reply.before(quantity.span, 120) + self._reply.after(quantity.span))
        alike = self._evidence.passages.by_unit.get(unit_at(self._reply.text, quantity.span), [])
        return [measure.value for measure, _ in nlargest(4, alike, lambda each: len(each[1].context & terms))]

    def _is_worked_out(self, quantity: Quantity) -> bool:
        """An answer from documents mostly copies, unless the question has a number or it speaks of a sum."""
        asked = self._evidence.user_words[-1:]
        around = self._reply.before(quantity.span, 80) + self._reply.after(quantity.span, 40)
        return any(source.values for source in asked) or _WORKED_OUT.search(around) is not None

    def _from_results(
        self, quantity: Quantity, recent: list[float], counts: list[float], rates: list[float]
    ) -> Iterator[Results]:
        """The ways that take operands from the evidence, which the agent never spelled out."""
        is_money = quantity.kind == "money"
        columns = [column.values for column in (self._amount_columns if is_money else self._columns)]
        totals = list(map(sum, columns))
        operands = self._money_operands if is_money else self._operands
        yield totals
        yield _pairwise(operands)
        yield _subtotals(operands[-6:])
        if _DIVIDED.search(self._reply.before(quantity.span) + self._reply.after(quantity.span)):
            yield map(fmean, columns)
            yield _shares([*recent[-4:], *operands], [2, *counts, *self._count_operands])
        if quantity.kind == "duration":
            return
        yield _multiples(operands, self._count_operands)
        yield _percentages_of(operands, [*rates, *(value for value in self._operands if value < 1)])
        if is_money:
            named = self._named_totals(quantity)
            yield named
            yield _multiples(named, counts)
            yield _multiples(totals, counts)
            yield self._line_totals
            yield (total for values in columns[-50:] if len(values) <= 8 for total in _subtotals(values))
            yield _sums_and_differences(recent[-4:], totals[-50:])
            if not quantity.value.is_integer():
                # With its cents an amount is seldom hit by chance, so more operands can be tried.
                listed = [value for values in columns[-50:] for value in values[:50]]
                yield _sums_and_differences(recent, listed)

    @cached_property
    def _columns(self) -> list[Column]:
        """The columns of each result, and those across results, as when each lookup gives one order."""
        results = self._evidence.results[-RECENT:]
        across: defaultdict[str, list[float]] = defaultdict(list)
        for source in results:
            for path, value in source.summary.items():
                across[path].append(value)
        return [
            *(Column(0, path, values) for path, values in across.items() if len(values) > 1),
            *(column for source in results for column in source.columns),
        ]

    @cached_property
    def _amount_columns(self) -> list[Column]:
        return [column for column in self._columns if _MONEY.search(column.path + '"')] or self._columns

    @cached_property
    def _line_totals(self) -> list[float]:
        """Price times quantity, for each line of a short list and for all of them."""
        totals: list[float] = []
        for one, other in combinations(self._columns[-RECENT:], 2):
            if one.table == other.table and len(one.values) == len(other.values) <= 50:
                lines = [a * b for a, b in zip(one.values, other.values, strict=True)]
                totals += [*lines, sum(lines)]
        return totals

    @cached_property
    def _list_lengths(self) -> set[float]:
        return {count for source in self._evidence.results[-RECENT:] for count in source.counts if count <= 5}

    @cached_property
    def _operands(self) -> list[float]:
        """The numbers of the latest results and user messages that hold only a few."""
        sources = (*self._evidence.user_words[-3:], *self._evidence.results[-3:])
        return _latest(value for source in sources if len(source.values) <= RECENT for value in source.values)

    @cached_property
    def _count_operands(self) -> list[float]:
        return [value for value in self._operands if value.is_integer() and value > 1]

    @cached_property
    def _money_operands(self) -> list[float]:
        """All of `_operands` in a short trial. In a long one, only those written as money."""
        if sum(len(source.values) for source in self._evidence.results) <= RECENT:
            return self._operands
        sources = (*self._evidence.user_words[-3:], *self._evidence.results[-3:])
        return _latest(
            value for source in sources if len(source.amounts) <= RECENT for value in source.amounts
        )

    def _named_totals(self, quantity: Quantity) -> list[float]:
        """The sums, field by field, over the last few records that the reply names before a number."""
        totals: list[float] = []
        sums: dict[str, float] = {}
        for code in list(dict.fromkeys(reversed(_CODE.findall(self._reply.before(quantity.span, 400)))))[:4]:
            fields: dict[str, float] = {}
            for source in self._evidence.results[-4 * RECENT :]:
                fields |= source.fields_of(code)
            sums = {path: sums.get(path, 0) + value for path, value in fields.items()} or sums
            totals += [total for path, total in sums.items() if _MONEY.search(path + '"')]
        return totals

    def _time_gaps(self) -> Iterator[Results]:
        """The time between two times of day or two dates, in each unit."""
        for early, late in combinations(self._dates.minutes[-8:], 2):
            gap = (late - early) % (24 * 60)
            yield from ([gap], [gap / 60], [gap // 60], [gap % 60])
        known = [
            day for source in self._evidence if len(source.days) <= 4 for day in sorted(source.days, key=str)
        ]
        year = max((day.year or 0 for day in known), default=0) or 2000
        days = [day._replace(year=day.year or year) for day in (*known[:8], *self._dates.days[-4:])]
        for one, other in combinations(filter(None, map(Day.as_date, days)), 2):
            gap = abs((one - other).days)
            yield from ([gap], [gap + 1], [gap // 7], [gap // 30.44], [gap // 365.25])


def _latest(values: Iterable[float]) -> list[float]:
    return list(dict.fromkeys(reversed(list(values))))[:RECENT][::-1]


def holds(values: Sequence[float], value: float, tolerance: float) -> bool:
    """Whether one of the sorted `values` is within `tolerance` of `value`."""
    reach = tolerance + _SLACK * max(1, value)
    return bisect_left(values, value - reach) < bisect_right(values, value + reach)


def _is_among(results: Iterable[float], value: float, unit: float, tolerance: float) -> bool:
    """Whether `value`, written to the nearest `unit`, is among `results` by more than chance."""
    window = max(value / 2, 20 * unit)
    near = sorted(size for result in results if abs((size := abs(result)) - value) <= window)
    reached = {round(result / unit) for result in near}
    return holds(near, value, tolerance) and len(reached) - 1 <= _MOST_CHANCE * 2 * window / unit


def _sums_and_differences(some: Sequence[float], others: Sequence[float]) -> Iterator[float]:
    for one in some:
        for other in others:
            yield one + other
            yield one - other


def _pairwise(values: Sequence[float]) -> Iterator[float]:
    for one, other in combinations(values, 2):
        yield one + other
        yield one - other


def _running_totals(values: Sequence[float]) -> Iterator[float]:
    """The sum of each unbroken run, as under a list of prices."""
    for start in range(len(values) - 1):
        yield from list(accumulate(values[start : start + 12]))[1:]


def _subtotals(values: Sequence[float]) -> Iterator[float]:
    for size in range(2, min(len(values), 5) + 1):
        yield from map(sum, combinations(values, size))


def _multiples(values: Iterable[float], counts: Sequence[float]) -> Iterator[float]:
    for value in values:
        for count in counts:
            yield value * count


def _shares(values: Iterable[float], counts: Sequence[float]) -> Iterator[float]:
    return _multiples(values, [1 / count for count in counts if count])


def _percentages_of(values: Iterable[float], rates: Sequence[float]) -> Iterator[float]:
    """A tax or discount, and the price after it."""
    return _multiples(values, [factor for rate in rates for factor in (rate, 1 + rate, 1 - rate)])


def _ratios_in_percent(values: Sequence[float]) -> Iterator[float]:
    for part, whole in permutations(values, 2):
        if whole:
            yield 100 * part / whole
            yield 100 * (part - whole) / whole
