"""The ways in which a number in a reply may have been worked out, and the operands for each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations
from statistics import fmean

from evalkit.matching.dates import Day
from evalkit.scorers.hallucination import arithmetic
from evalkit.scorers.hallucination.claim import Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.moments import Moments
from evalkit.scorers.hallucination.quantity import Quantity
from evalkit.scorers.hallucination.source import MONEY_WORDS, Column

# Only the latest operands are tried: people work with what they have just seen or said.
RECENT = 12

Results = Iterable[float]

_CODE = re.compile(r"\b(?=[A-Za-z_-]{0,40}+\d)[\w-]{5,}", re.ASCII)
_DIVIDED = re.compile(r"each|per\b|average|mean|split|half|apiece|[/÷每均半]", re.IGNORECASE)
_MONEY = re.compile(MONEY_WORDS, re.IGNORECASE)


class Workings:
    """For the numbers of one reply."""

    def __init__(self, evidence: Evidence, moments: Moments, reply: Reply, earlier: list[Quantity]) -> None:
        self._evidence = evidence
        self._moments = moments
        self._reply = reply
        self._earlier = earlier[-4 * RECENT :]

    def explain(self, quantity: Quantity, before: list[Quantity], after: list[Quantity]) -> bool:
        """`before` and `after` are the numbers around it in the reply that may serve as operands."""
        return any(
            arithmetic.explains(results, quantity.value, quantity.unit, quantity.tolerance)
            for results in self._ways(quantity, before, after)
        )

    def _ways(self, quantity: Quantity, before: list[Quantity], after: list[Quantity]) -> Iterator[Results]:
        nearby = [*self._earlier, *before, *after]
        if quantity.kind == "duration":
            yield from self._between_moments()
            yield from (arithmetic.multiples(self._few, (n, 1 / n)) for n in (60, 24, 7, 12, 3600))
        if quantity.kind == "percent":
            yield arithmetic.ratios_in_percent(_latest(each.value for each in nearby))
            yield arithmetic.ratios_in_percent(self._few)

        stated_counts = _latest(each.value for each in nearby if each.kind in ("plain", "duration"))
        counts = list({count for count in (*stated_counts, *self._list_lengths) if count > 1})
        rates = _latest(each.value / 100 for each in nearby if each.kind == "percent")
        last = [each.value for each in before if each.kind == quantity.kind][-4:]
        recent = _latest(each.value for each in nearby if each.kind == quantity.kind)
        yield arithmetic.pairwise(last)
        yield arithmetic.running_totals(
            [each.value for each in (*before, *after) if each.kind == quantity.kind]
        )
        yield arithmetic.multiples(last, counts)
        yield arithmetic.multiples(arithmetic.pairwise(last[-2:]), counts)
        yield arithmetic.pairwise(recent)
        yield arithmetic.multiples(recent, counts)
        yield arithmetic.percentages_of(recent, rates)
        yield arithmetic.subtotals(recent[-8:])
        yield from self._from_results(quantity, recent, counts, rates)

    def _from_results(
        self, quantity: Quantity, recent: list[float], counts: list[float], rates: list[float]
    ) -> Iterator[Results]:
        """With operands that the agent never spelled out."""
        is_money = quantity.kind == "money"
        columns = [column.values for column in (self._amount_columns if is_money else self._columns)]
        totals = list(map(sum, columns))
        few = self._few_amounts if is_money else self._few
        yield totals
        yield arithmetic.pairwise(few)
        yield arithmetic.subtotals(few[-6:])
        if _DIVIDED.search(self._reply.before(quantity.span) + self._reply.after(quantity.span)):
            yield map(fmean, columns)
            yield arithmetic.shares([*recent[-4:], *few], [2, *counts, *self._few_counts])
        if quantity.kind == "duration":
            return
        yield arithmetic.multiples(few, self._few_counts)
        yield arithmetic.percentages_of(few, [*rates, *(value for value in self._few if value < 1)])
        if is_money:
            named = self._named_totals(quantity)
            yield named
            yield arithmetic.multiples(named, counts)
            yield arithmetic.multiples(totals, counts)
            yield self._line_totals
            yield (
                total
                for values in columns[-50:]
                if len(values) <= 8
                for total in arithmetic.subtotals(values)
            )
            yield arithmetic.sums_and_differences(recent[-4:], totals[-50:])
            if not quantity.value.is_integer():
                # With its cents an amount is seldom hit by chance, so more operands can be tried.
                listed = [value for values in columns[-50:] for value in values[:50]]
                yield arithmetic.sums_and_differences(recent, listed)

    @cached_property
    def _columns(self) -> list[Column]:
        """Those of each result, and those that run across results, as when each lookup gives one order."""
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
    def _few(self) -> list[float]:
        """The numbers of the latest results and user messages that hold only a few."""
        sources = (*self._evidence.user_words[-3:], *self._evidence.results[-3:])
        return _latest(value for source in sources if len(source.values) <= RECENT for value in source.values)

    @cached_property
    def _few_counts(self) -> list[float]:
        return [value for value in self._few if value.is_integer() and value > 1]

    @cached_property
    def _few_amounts(self) -> list[float]:
        """All of `_few` in a short trial. In a long one, only those written as money."""
        if sum(len(source.values) for source in self._evidence.results) <= RECENT:
            return self._few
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

    def _between_moments(self) -> Iterator[Results]:
        """The time between two times of day or two dates, in each unit."""
        for early, late in combinations(self._moments.minutes[-8:], 2):
            gap = (late - early) % (24 * 60)
            yield from ([gap], [gap / 60], [gap // 60], [gap % 60])
        known = [
            day for source in self._evidence if len(source.days) <= 4 for day in sorted(source.days, key=str)
        ]
        year = max((day.year or 0 for day in known), default=0) or 2000
        days = [day._replace(year=day.year or year) for day in (*known[:8], *self._moments.days[-4:])]
        for one, other in combinations(filter(None, map(Day.as_date, days)), 2):
            gap = abs((one - other).days)
            yield from ([gap], [gap + 1], [gap // 7], [gap // 30.44], [gap // 365.25])


def _latest(values: Iterable[float]) -> list[float]:
    return list(dict.fromkeys(reversed(list(values))))[:RECENT][::-1]
