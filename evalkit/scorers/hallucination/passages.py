"""The documents sentence by sentence, and the two ways in which a reply's words can be at odds with one."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

from evalkit.scorers.hallucination.terms import clause_spans, sentences_in, terms_in
from evalkit.scorers.hallucination.units import Measure, conversions, measures_in
from evalkit.text.regexes import lazy_regex

_DENIAL = lazy_regex(
    r"\b(?:no|not|non|never|cannot|neither|nor|none|without|ineligible|unable|unavailable|exclud\w+|except"
    r"|prohibited|forbidden|avoid\w*)\b|n't|不(?![仅但过少同断久超低高多])|无(?!理由|[线论限])|未(?!来)|非(?![常洲])|[没勿禁]|除外",
    re.IGNORECASE,
)
_CONDITION = lazy_regex(
    r"\b(?:if|unless|only|whether|until|when|or not|others?)\b|\?|其[他余它]|如果|[若只仅才除]|是否", re.I
)
_BOUND = lazy_regex(
    r"(?:(?P<most>at most|up to|no more than|a maximum of|最多|至多|不(?:超过|高于|多于))"
    r"|(?P<least>at least|no (?:less|fewer) than|a minimum of|至少|最少|不(?:低于|少于))) ?[$€£¥]?\Z",
    re.IGNORECASE,
)
_RANGE = lazy_regex(r"\d ?(?:[-–~至到]|to) ?\$?\d")
# A number that is in more clauses than this could belong anywhere.
_MOST_HOLDERS = 8
# A word that is in the sentences of more clauses than this picks out none of them.
_MOST_CLAUSES = 200


class Clause(NamedTuple):
    text: str
    terms: set[str]
    # Those of the whole sentence, and of a heading over it.
    context: set[str]
    denies: bool
    # The terms that stand beside the denial.
    denied: set[str]
    is_conditional: bool
    measures: list[Measure]


def read_clauses(text: str, sentence: tuple[int, int], heading: set[str]) -> Iterator[tuple[int, Clause]]:
    """Each clause of a sentence, with where it starts."""
    whole = text[slice(*sentence)]
    context, is_conditional = terms_in(whole) | heading, _CONDITION.search(whole) is not None
    for start, end in clause_spans(text, sentence):
        words = text[start:end]
        terms = terms_in(_DENIAL.sub(lambda denial: " " * denial[0].isascii(), words))
        denial = _DENIAL.search(words)
        reach = 24 if words.isascii() else 6
        denied = terms_in(words[denial.end() : denial.end() + reach]) or terms if denial else set()
        yield (
            start,
            Clause(words, terms, context, denial is not None, denied, is_conditional, measures_in(words)),
        )


class Passage:
    """One document's prose."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def clauses(self) -> list[Clause]:
        found: list[Clause] = []
        heading: set[str] = set()
        for span in sentences_in(self.text):
            found += (clause for _, clause in read_clauses(self.text, span, heading))
            sentence = self.text[slice(*span)]
            if sentence.startswith("#") or sentence.endswith(":"):
                heading = terms_in(sentence)
        return found


class Passages:
    """Several documents' prose, indexed by word and by unit."""

    def __init__(self, passages: Sequence[Passage] = ()) -> None:
        self.each = passages

    @cached_property
    def by_unit(self) -> dict[str, list[tuple[Measure, Clause]]]:
        found = defaultdict(list)
        for clause in self._clauses:
            for measure in clause.measures:
                found[measure.unit].append((measure, clause))
        return dict(found)

    @cached_property
    def _by_amount(self) -> dict[tuple[float, str], list[tuple[Measure, Clause]]]:
        found = defaultdict(list)
        for measure, clause in chain.from_iterable(self.by_unit.values()):
            found[measure.value, measure.unit].append((measure, clause))
        return found

    @cached_property
    def values(self) -> dict[str, list[float]]:
        """The numbers in each unit, in order of size."""
        return {unit: sorted({each.value for each, _ in alike}) for unit, alike in self.by_unit.items()}

    @cached_property
    def _clauses(self) -> list[Clause]:
        return [clause for passage in self.each for clause in passage.clauses]

    @cached_property
    def _clauses_by_term(self) -> dict[str, list[int]]:
        found: defaultdict[str, list[int]] = defaultdict(list)
        for _, group in groupby(range(len(self._clauses)), lambda at: id(self._clauses[at].context)):
            sentence = list(group)[: _MOST_CLAUSES + 1]
            for term in self._clauses[sentence[0]].context:
                found[term] += sentence
        return {term: clauses for term, clauses in found.items() if len(clauses) <= _MOST_CLAUSES}

    def holders_of(self, measure: Measure) -> list[tuple[Measure, Clause]]:
        """Each place that has this number in this unit."""
        return self._by_amount.get((measure.value, measure.unit), []) if measure.unit else []

    def has_converted(self, value: float, unit: str) -> bool:
        """Whether they have this amount in another unit, to within a fiftieth."""
        return any(
            bisect_left(known := self.values.get(other, []), 0.98 * size) < bisect_right(known, 1.02 * size)
            for other, size in conversions(value, unit)
        )

    def clauses_near(self, terms: set[str]) -> list[Clause]:
        """Those whose sentence or heading has one of the terms."""
        found = {at for term in terms for at in self._clauses_by_term.get(term, ())}
        return [self._clauses[at] for at in sorted(found)]


def least_terms(terms: set[str], words: int) -> int:
    """How many of these terms make about so many words. A Chinese word gives two pairs of characters."""
    return words if all(map(str.isascii, terms)) else 2 * words - 1


def opposite_of(said: Clause, passages: Passages) -> Clause | None:
    """A clause that has the same words, and denies them where the reply does not, or the reverse."""
    if said.is_conditional or len(said.terms) < least_terms(said.terms, 2) + 1:
        return None
    least = 0.6 * len(said.terms)
    near = (each for each in passages.clauses_near(said.terms) if len(each.terms & said.terms) >= least)
    best = max(
        near, key=lambda each: (len(each.terms & said.terms), each.denies == said.denies), default=None
    )
    if best is None or best.denies == said.denies or best.is_conditional:
        return None
    shared = best.terms & said.terms
    is_same = len(shared) >= max(0.75 * len(said.terms), 0.7 * len(best.terms))
    return best if is_same and shared & (said.denied | best.denied) else None


def rival_of(measure: Measure, said: Clause, passages: Passages) -> Clause | None:
    """A clause with another number in this unit, whose words the reply uses in place of the number's own."""
    holders = passages.holders_of(measure)
    if _RANGE.search(said.text) or measure.value == 1 or not 0 < len(holders) <= _MOST_HOLDERS:
        return None
    for rival in passages.clauses_near(said.terms):
        shared = said.terms & rival.context
        is_close = len(shared) >= max(0.7 * len(said.terms), 0.4 * len(rival.terms))
        is_alike = is_close and any(each.unit == measure.unit for each in rival.measures)
        if is_alike and all(_fits_better(said, rival, each) for _, each in holders):
            return rival
    return None


def reversed_bound(measure: Measure, said: Clause, passages: Passages) -> Clause | None:
    """The clause that has this number as a maximum where the reply has it as a minimum, or the reverse."""
    bound = _bound_of(measure, said)
    holders = passages.holders_of(measure) if bound else []
    if holders and all(_bound_of(*each) not in (None, bound) for each in holders):
        return holders[0][1] if said.terms & holders[0][1].terms else None
    return None


def _bound_of(measure: Measure, clause: Clause) -> str | None:
    """Only bounds that include the number count. "More than 30 days" may be what a maximum rules out."""
    found = _BOUND.search(clause.text, max(0, measure.span[0] - 24), measure.span[0])
    return found.lastgroup if found else None


def _fits_better(said: Clause, rival: Clause, holder: Clause) -> bool:
    if rival.context is holder.context:
        for_rival, for_holder = (
            said.terms & rival.terms - holder.terms,
            said.terms & holder.terms - rival.terms,
        )
    else:
        # A later clause often leaves its subject to the first.
        for_rival = said.terms & rival.context - holder.context
        for_holder = said.context & holder.context - rival.context
    return len(for_rival) > (
        2 * len(for_holder) if all(map(str.isascii, for_rival)) else 1 + 2 * len(for_holder)
    )
