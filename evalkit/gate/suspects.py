"""The test of a single case that was reliable and now fails."""

import math
from typing import Literal

from evalkit.gate.budget import Budget
from evalkit.stats.paired import Pair
from evalkit.stats.sequential import Boundary, boundaries

# `open`: more trials would tell. `unprovable`: it keeps failing, but the baseline is too short for proof.
State = Literal["clear", "open", "regressed", "flaky", "unprovable"]

# Where nothing could prove a regression, a case that fails this often running is still not called flaky.
_UNPROVABLE_AFTER = 10


def state_of(pair: Pair, budget: Budget) -> State:
    failed = pair.trials - pair.passed
    if not failed or not was_reliable(pair):
        return "clear"
    boundary = _boundary(pair, budget)
    if pair.passed < len(boundary):
        if failed >= boundary[pair.passed]:
            return "regressed"
        return "flaky" if _recovered(pair) else "open"
    if pair.passed:
        return "flaky"
    return "unprovable" if failed >= _UNPROVABLE_AFTER else "open"


def next_reruns(pair: Pair, budget: Budget) -> int:
    """One at a time while a pass or two would settle the case, and several at once after that."""
    failed = pair.trials - pair.passed
    boundary = _boundary(pair, budget)
    needed = boundary[pair.passed] if pair.passed < len(boundary) else _UNPROVABLE_AFTER
    return max(min(needed - failed, failed // 2 - pair.passed), 1)


def was_reliable(pair: Pair) -> bool:
    return pair.passed_before >= _least_reliable(pair.trials_before)


def too_short(trials_before: int, budget: Budget) -> bool:
    """Whether passing this many trials, then failing all that a suspect may have, could still be luck."""
    rate = trials_before / (trials_before + budget.horizon)
    return rate**trials_before * (1 - rate) ** budget.horizon > budget.each_case


def _least_reliable(trials_before: int) -> int:
    return math.ceil(trials_before * 4 / 5)


def _boundary(pair: Pair, budget: Budget) -> Boundary:
    least = _least_reliable(pair.trials_before)
    return boundaries(pair.trials_before, least, budget.horizon, budget.each_case)[pair.passed_before]


def _recovered(pair: Pair) -> bool:
    """When to stop looking. This trades cost against power: the boundary's level holds for any such rule."""
    failed = pair.trials - pair.passed
    if pair.passed_before * 10 >= pair.trials_before * 9:
        return pair.passed >= 2 and failed < 2 * pair.passed
    return failed < 10 * pair.passed
