"""Pairs each old line or sentence with the new one that it became."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, product, zip_longest

# The places of an old and a new item. None: it was added, or removed.
Pair = tuple[int | None, int | None]

# A larger block is paired in order, since comparing each item with each other would be slow.
_MOST_COMPARISONS = 2_500


def align(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, list[Pair]]]:
    """Each run of changed or of unchanged items, in order, after whether it changed."""
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        olds, news = range(old_start, old_end), range(new_start, new_end)
        is_changed = tag != "equal"
        yield is_changed, _pair_alike(old, new, olds, news) if is_changed else [*zip(olds, news, strict=True)]


def overlap(one: set[str], other: set[str]) -> float:
    """From 0 for sets that share nothing to 1 for equal ones."""
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def _pair_alike(old: Sequence[str], new: Sequence[str], olds: range, news: range) -> list[Pair]:
    """Pair the two most alike, and likewise on each side of them. The rest are paired in order."""
    likeness = {}
    if 1 < len(olds) * len(news) <= _MOST_COMPARISONS:
        before, after = {at: _bigrams(old[at]) for at in olds}, {at: _bigrams(new[at]) for at in news}
        likeness = {(one, other): overlap(before[one], after[other]) for one, other in product(olds, news)}

    def pair(olds: range, news: range) -> list[Pair]:
        best = max(product(olds, news), key=likeness.__getitem__, default=None) if likeness else None
        if best is None or likeness[best] < 0.5:
            return [*zip_longest(olds, news)]
        one, other = best
        earlier = pair(range(olds.start, one), range(news.start, other))
        return [*earlier, best, *pair(range(one + 1, olds.stop), range(other + 1, news.stop))]

    return pair(olds, news)


def _bigrams(text: str) -> set[str]:
    """Of characters, since Chinese has no spaces between its words."""
    return {one + other for one, other in pairwise(text.strip())}
