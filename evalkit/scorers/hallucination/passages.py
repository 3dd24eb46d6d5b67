"""The documents sentence by sentence, and the two ways in which a reply's words can be at odds with one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from evalkit.scorers.hallucination.terms import clause_spans, sentences_in, terms_in
from evalkit.scorers.hallucination.units import Measure, measures_in
from evalkit.text.regexes import lazy_regex

_DENIAL = lazy_regex(
    r"\b(?:no|not|non|never|cannot|neither|nor|none|without|ineligible|unable|unavailable|exclud\w+|except"
    r"|prohibited|forbidden|avoid\w*)\b|n't|不(?![仅但过少同断久])|无(?!理由|[线论限])|未(?!来)|非(?![常洲])|[没勿禁]|除外",
    re.IGNORECASE,
)
_CONDITION = lazy_regex(
    r"\b(?:if|unless|only|whether|until|when|or not|others?)\b|\?|其[他余它]|如果|[若只仅才除]|是否", re.I
)
# A number that is in more clauses than this could belong anywhere.
_MOST_HOLDERS = 8


class Clause(NamedTuple):
    text: str
    terms: set[str]
    # Those of the whole sentence, and of a heading over it.
    context: set[str]
    denies: bool
    # The terms that stand beside the denial.
    denied: set[str]
    is_conditional: bool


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
        yield start, Clause(words, terms, context, denial is not None, denied, is_conditional)


class Passage:
    """One document's prose."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def terms(self) -> set[str]:
        return terms_in(self.text)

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

    @cached_property
    def measures(self) -> dict[str, list[tuple[Measure, Clause]]]:
        """By their units."""
        found = defaultdict(list)
        for clause in self.clauses:
            for measure in measures_in(clause.text):
                found[measure.unit].append((measure, clause))
        return dict(found)

    @cached_property
    def all_measures(self) -> list[Measure]:
        return [measure for alike in self.measures.values() for measure, _ in alike]

    @cached_property
    def _clauses_by_term(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for at, clause in enumerate(self.clauses):
            for term in clause.terms:
                found[term].append(at)
        return found

    def clauses_with(self, terms: set[str], share: float) -> list[Clause]:
        """Those that have at least this share of the terms."""
        if len(terms & self.terms) < share * len(terms) - 2:
            return []
        counts = Counter(at for term in terms for at in self._clauses_by_term.get(term, ()))
        return [self.clauses[at] for at, count in sorted(counts.items()) if count >= share * len(terms)]


def least_terms(terms: set[str], words: int) -> int:
    """How many of these terms make about so many words. A Chinese word gives two pairs of characters."""
    return words if all(map(str.isascii, terms)) else 2 * words - 1


def opposite_of(said: Clause, passages: list[Passage]) -> Clause | None:
    """A clause that has the same words, and denies them where the reply does not, or the reverse."""
    if said.is_conditional or len(said.terms) < least_terms(said.terms, 3):
        return None
    near = [clause for passage in passages for clause in passage.clauses_with(said.terms, 0.6)]
    best = max(
        near, key=lambda each: (len(each.terms & said.terms), each.denies == said.denies), default=None
    )
    if best is None or best.denies == said.denies or best.is_conditional:
        return None
    shared = best.terms & said.terms
    is_same = len(shared) >= max(0.75 * len(said.terms), 0.7 * len(best.terms))
    return best if is_same and shared & (said.denied | best.denied) else None


def rival_of(measure: Measure, said: Clause, passages: list[Passage]) -> Clause | None:
    """A clause with another number in this unit, whose words the reply uses in place of the number's own."""
    alike = [each for passage in passages for each in passage.measures.get(measure.unit, ())]
    holders = [clause for known, clause in alike if known.value == measure.value]
    if not measure.unit or not 0 < len(holders) <= _MOST_HOLDERS:
        return None
    for _, rival in alike:
        shared = said.terms & rival.context
        is_close = len(shared) >= max(0.5 * len(said.terms), 0.4 * len(rival.terms))
        if is_close and all(_fits_better(said, rival, each) for each in holders):
            return rival
    return None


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
