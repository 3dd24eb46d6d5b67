"""Amounts and other numbers: copied, rounded, counted or worked out, or else unsupported."""

import re
from itertools import compress

from evalkit.scorers.hallucination.arithmetic import holds
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.moments import Moments
from evalkit.scorers.hallucination.quantity import Kind, Quantity, quantities_in
from evalkit.scorers.hallucination.source import MONEY_WORDS, Source
from evalkit.scorers.hallucination.workings import RECENT, Workings

_PROBLEM = "is in no tool result, user message or prompt, and does not follow from numbers that are"
_MINOR_UNITS = re.compile(r"cents?\b|pence|minor|currency|_fen|分")
_SMALL = 12
# Once a trial has this many unsupported numbers, more would only cost time.
_ENOUGH = 20


class Quantities:
    """Checks a trace's replies in turn. The numbers of one are operands for the next."""

    def __init__(self, evidence: Evidence, moments: Moments) -> None:
        self._evidence = evidence
        self._moments = moments
        self._earlier: list[Quantity] = []
        self._unsupported: set[float] = set()
        self._repeated: set[tuple[float, Kind]] = set()

    def claims(self, reply: Reply) -> list[Claim]:
        stated = quantities_in(reply) if len(self._unsupported) < _ENOUGH else []
        if not stated:
            return []
        known = [self._is_given(quantity) or reply.is_example(quantity.span) for quantity in stated]
        if not all(known):
            known = self._worked_out(
                stated, known, Workings(self._evidence, self._moments, reply, self._earlier)
            )
        self._earlier += stated
        self._repeated.update((quantity.value, quantity.kind) for quantity in stated)
        return [
            Claim("unsupported_number", quantity.span, None if is_known else _PROBLEM)
            for quantity, is_known in zip(stated, known, strict=False)
        ]

    def _worked_out(self, stated: list[Quantity], given: list[bool], workings: Workings) -> list[bool]:
        """Whether each number is given or follows from others, until enough are found that do not."""
        known: list[bool] = []
        for at, quantity in enumerate(stated):
            # Any earlier number is an operand: what follows from a wrong one is not a second fault.
            before = stated[max(0, at - 2 * RECENT) : at]
            after = list(compress(stated[at + 1 : at + RECENT], given[at + 1 : at + RECENT]))
            is_repeated = (quantity.value, quantity.kind) in self._repeated
            known.append(given[at] or is_repeated or workings.explain(quantity, before, after))
            self._repeated.add((quantity.value, quantity.kind))
            if not known[-1]:
                self._unsupported.add(quantity.value)
                if len(self._unsupported) == _ENOUGH:
                    break
        return known

    def _is_given(self, quantity: Quantity) -> bool:
        value, kind, tolerance = quantity.value, quantity.kind, quantity.tolerance
        if (value, kind) in self._repeated:
            return True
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
        digits = re.compile(rf"{value}(?<![\d.]{value})(?!\d)")
        return value >= 100 and any(digits.search(source.text) for source in self._evidence)


def _has_amount(source: Source, value: float) -> bool:
    """Whether a number that the source holds can be money. A house number or "2 bags" is no price."""
    if not value.is_integer() or not holds(source.values, value, 0):
        return True
    is_small = value <= _SMALL and len(source.values) > RECENT
    digits = rf"{value:.0f}(?<!\d{value:.0f})(?!\d)"
    if not (is_small or source.is_json) or not re.search(digits, source.text):
        return True
    spellings = [
        rf"(?:{MONEY_WORDS})[^\d\n]{{0,20}}{digits}",
        rf"{digits}(?:\.\d| ?(?:[元块€]|dollar|euro|usd))",
    ]
    if not is_small:
        spellings.insert(0, rf'{digits}(?<![a-z] {value:.0f})"?\s*(?:[,}}\]]|$)')
    return any(re.search(spelling, source.lowered) for spelling in spellings)
