"""Which variant of a comparison to choose, and why, or why the results cannot say."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from evalkit.gate.variants import Contrast
from evalkit.report.comparison import Comparison, VariantView
from evalkit.report.variant import difference_text
from evalkit.stats.paired import paired_growth
from evalkit.text.words import some_of

# The most pass rate that may be lost, at the far end of the interval, by choosing on price.
_MARGIN = 0.05

# How the first of each pair of places differs from the second.
_Contrasts = dict[tuple[int, int], Contrast]


class Choice(NamedTuple):
    # None: the results cannot say.
    variant: str | None
    reason: str

    @property
    def headline(self) -> str:
        return f"Choose {self.variant}" if self.variant else "These results cannot say which to choose"


def choose(comparison: Comparison) -> Choice:
    """The one that passes clearly more than every other, or else the cheapest of those that pass alike."""
    columns = comparison.columns
    names, places = [column.variant.name for column in columns], range(len(columns))
    found = {
        (one, other): comparison.contrast(columns[other], columns[one])
        for one, other in permutations(places, 2)
    }
    beaten = {one for (one, _), contrast in found.items() if contrast.finding == "worse"}
    left = [place for place in places if place not in beaten]
    rivals = {one: [other for other in places if other != one] for one in left}
    for one, others in rivals.items():
        if all(found[one, other].finding == "better" for other in others):
            leads = (
                f"{difference_text(found[one, other].difference)} over {names[other]}" for other in others
            )
            return Choice(names[one], f"It passes clearly more than every other: {'; '.join(leads)}.")
    out = f" Clearly worse than another: {some_of([names[place] for place in sorted(beaten)])}." * bool(
        beaten
    )
    if any(found[pair].finding == "inconclusive" for pair in permutations(left, 2)):
        unknown = [names[place] for place in left if _is_in_doubt(columns[place])] or [names[p] for p in left]
        return Choice(None, f"Errors or missing trials leave it open for {some_of(unknown)}.{out}")
    # A metric or the judge's own choices may set apart variants that pass alike.
    has_other_scores = any(comparison.metrics) or any(comparison.contests)
    for one in () if has_other_scores else left:
        if _passes_as_often(one, rivals[one], found):
            others = [other for other in left if other != one]
            if saving := _saving(columns[one], [columns[other] for other in others]):
                alike = f"It passes at most {_MARGIN * 100:.0f} points less than any other"
                return Choice(
                    names[one], f"{alike}, and {saving} than {some_of([names[o] for o in others])}.{out}"
                )
    tied = [names[place] for place in (left if len(left) > 1 else places)]
    advice = (
        "Weigh the other findings." if has_other_scores else "More cases or --trials could tell them apart."
    )
    return Choice(None, f"None of {some_of(tied)} passes clearly more than all the others.{out} {advice}")


def _is_in_doubt(column: VariantView) -> bool:
    return bool(column.variant.doubts or column.figures.tally.errors or not column.tallies)


def _passes_as_often(one: int, others: Sequence[int], found: _Contrasts) -> bool:
    differences = (found[one, other].difference for other in others)
    return all(difference and difference.low >= -_MARGIN for difference in differences)


def _saving(one: VariantView, others: Sequence[VariantView]) -> str | None:
    """Such as "costs at least 40% less", if it clearly does. Tokens will not do: their prices differ."""
    own, savings = one.means("cost"), []
    for other in others:
        pairs = [(mean, own[case]) for case, mean in other.means("cost").items() if case in own]
        if len(pairs) < max(len(one.cases), 2) or not any(mean for mean, _ in pairs):
            return None
        savings.append(-paired_growth(pairs).high)
    return f"costs at least {min(savings):.0%} less" if min(savings, default=0) >= 0.01 else None
