"""Pairs as many wanted items as possible with a candidate each, such as expected calls with actual ones.

`options[w]` lists the candidates that would do for wanted item `w`. A pairing maps wanted to candidate.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Options = Sequence[Sequence[int]]


def pair(options: Options) -> dict[int, int]:
    """A maximum bipartite matching. Where there is a choice, earlier wanted items are served first."""
    pairing = _Pairing(options)
    for wanted in range(len(options)):
        pairing.add(wanted)
    return pairing.pairs


def pair_in_order(options: Options, steps: Sequence[int]) -> dict[int, int]:
    """The largest pairing in which no later wanted item has a candidate of an earlier step.

    Each step serves one stretch of the wanted list, in any order. Step by step, this keeps for every
    number of pairs the partial to get them that uses up the least of the list.
    """
    by_step: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for wanted, candidates in enumerate(options):
        for candidate in candidates:
            by_step[steps[candidate]][wanted].append(candidate)
    best = [_Partial(0, {}, None)]
    for step in sorted(by_step):
        _extend(best, by_step[step])
    pairs: dict[int, int] = {}
    partial: _Partial | None = best[-1]
    while partial:
        pairs |= partial.last_pairs
        partial = partial.earlier
    return pairs


class _Partial(NamedTuple):
    # The first wanted item that later steps may still serve.
    end: int
    last_pairs: dict[int, int]
    earlier: "_Partial | None"


def _extend(best: list[_Partial], options: Mapping[int, Sequence[int]]) -> None:
    """Let one more step improve on `best`, where `best[n]` is the pairing of size `n` that ends earliest."""
    servable = list(options)
    capacity = len({candidate for candidates in options.values() for candidate in candidates})
    # Downwards, so that no pairing is built on another of this same step.
    for count in reversed(range(len(best))):
        start = best[count]
        pairing = _Pairing(options)
        for position in range(bisect_left(servable, start.end), len(servable)):
            if not pairing.add(wanted := servable[position]):
                continue
            total = count + len(pairing.pairs)
            if total == len(best) or wanted + 1 < best[total].end:
                best[total : total + 1] = [_Partial(wanted + 1, dict(pairing.pairs), start)]
            if len(pairing.pairs) == capacity:
                break


class _Pairing:
    """Stays maximal as wanted items are added one by one."""

    def __init__(self, options: Options | Mapping[int, Sequence[int]]) -> None:
        self.pairs: dict[int, int] = {}
        self._options = options
        self._holders: dict[int, int] = {}
        # Candidates from which a search found nothing free. No later search can, either.
        self._exhausted: set[int] = set()

    def add(self, newcomer: int) -> bool:
        """Search breadth first for a free candidate, to which earlier holders can move."""
        claimants: dict[int, int] = {}
        queue = deque([newcomer])
        while queue:
            wanted = queue.popleft()
            for candidate in self._options[wanted]:
                if candidate in claimants or candidate in self._exhausted:
                    continue
                claimants[candidate] = wanted
                if candidate not in self._holders:
                    self._shift(candidate, claimants)
                    return True
                queue.append(self._holders[candidate])
        self._exhausted.update(claimants)
        return False

    def _shift(self, free: int | None, claimants: dict[int, int]) -> None:
        while free is not None:
            wanted = claimants[free]
            released = self.pairs.get(wanted)
            self.pairs[wanted], self._holders[free] = free, wanted
            free = released
