"""pass^k and pass@k, estimated without bias from each case's `(passed, trials)`."""

from collections import Counter
from collections.abc import Iterable
from math import comb, fsum


def pass_hat_k(counts: Iterable[tuple[int, int]], k: int) -> float:
    """The chance that k trials of a case all pass, averaged over the cases that have at least k."""
    cases = Counter((passed, trials) for passed, trials in counts if trials >= k)
    if k < 1 or not cases:
        raise ValueError(f"no case has {k} trials to draw from")
    chances = (alike * comb(passed, k) / comb(trials, k) for (passed, trials), alike in cases.items())
    return fsum(chances) / cases.total()


def pass_at_k(counts: Iterable[tuple[int, int]], k: int) -> float:
    """The chance that at least one of k trials passes, averaged over the cases that have at least k."""
    return 1 - pass_hat_k(((trials - passed, trials) for passed, trials in counts), k)
