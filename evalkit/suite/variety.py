"""Picks, with no model, the few traces out of many that differ most from each other."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from evalkit.core.trace import Trace
from evalkit.text.plain import fold
from evalkit.text.regexes import lazy_regex

# Chinese has no spaces, so each two characters that stand together count as a word.
_WORD = lazy_regex(r"(?=([\u4e00-\u9fff]{2}))|([^\W\d\u4e00-\u9fff]+)")
_MOST_WORDS = 64


class Profile(NamedTuple):
    """What tells one trace from another. It is small enough to keep for thousands."""

    # Which tool followed which.
    path: tuple[str, ...]
    # The user's first words, without numbers.
    words: tuple[str, ...]


def profile_of(trace: Trace) -> Profile:
    tools = ["", *(name for name, _ in groupby(call.name for call in trace.calls)), ""]
    said = " ".join(message.text[:1000] for message in trace.messages if message.role == "user")
    words = (found[1] or found[2] for found in _WORD.finditer(fold(said[:1000])))
    return Profile(_distinct(f"{a}>{b}" for a, b in pairwise(tools)), _distinct(islice(words, _MOST_WORDS)))


def distance(one: Profile, other: Profile) -> float:
    """From 0 for the same path and words to 1 for nothing in common. The path counts twice."""
    return (2 * _unshared(one.path, other.path) + _unshared(one.words, other.words)) / 3


def varied_first(profiles: Sequence[Profile], taken: Iterable[Profile] = ()) -> Iterator[int]:
    """Yield every index once: next is always the one furthest from those before it and from `taken`.

    Each costs one pass over the profiles, so stop when there are enough. Ties go to the earliest.
    """
    nearest = dict.fromkeys(range(len(profiles)), 1.0)

    def note(chosen: Profile) -> None:
        for index, so_far in nearest.items():
            nearest[index] = so_far and min(so_far, distance(chosen, profiles[index]))

    for profile in taken:
        note(profile)
    while nearest:
        furthest = max(nearest, key=nearest.__getitem__)
        del nearest[furthest]
        yield furthest
        note(profiles[furthest])


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(sys.intern, dict.fromkeys(texts)))


def _unshared(one: tuple[str, ...], other: tuple[str, ...]) -> float:
    shared = len(set(one).intersection(other))
    return 1 - shared / (len(one) + len(other) - shared) if one or other else 0.0
