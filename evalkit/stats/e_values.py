"""Evidence that one side passes less often than another, from pairs of trials.

An e-value is a product of likelihood ratios whose mean is at most 1 if the new side is no worse. So it
reaches 1/level with a chance of at most that level (Ville's inequality), whichever pairs are run next and
whenever the trials stop. The ratio is that of Turner, Ly and Grünwald, "Generic e-variables for exact
sequential k-sample tests that allow for optional stopping".
"""

import math
from collections.abc import Iterable
from functools import lru_cache

# Whether the old side passed, and whether the new side did.
Outcomes = tuple[bool, bool]


@lru_cache(maxsize=4096)
def log_ratio(old_chance: float, new_chance: float, outcomes: Outcomes) -> float:
    """How much likelier a pair is under these two chances of passing than under their mean."""
    mean = (old_chance + new_chance) / 2
    sides = zip((old_chance, new_chance), outcomes, strict=True)
    return sum(math.log(chance / mean if passed else (1 - chance) / (1 - mean)) for chance, passed in sides)


def log_mixture(parts: Iterable[tuple[float, float]]) -> float:
    """The log of a weighted mean of e-values, which is one too. A part is a weight and a log e-value."""
    logs = [math.log(weight) + log for weight, log in parts]
    largest = max(logs)
    return largest + math.log(sum(math.exp(log - largest) for log in logs))
