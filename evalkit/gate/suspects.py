"""The test of a single case that used to pass and now fails."""

import math
from itertools import count
from typing import Literal

from evalkit.gate.budget import Budget
from evalkit.stats.paired import Pair
from evalkit.stats.sequential import Boundary, boundaries

# `open`: more trials would tell. `unprovable`: it keeps failing, but the baseline is too short for proof.
State = Literal["clear", "open", "regressed", "flaky", "unprovable"]

# Where nothing could prove a regression, a case that fails this often running is still not called flaky.
_UNPROVABLE_AFTER = 10
# A case that often failed in the baseline too has long runs of failures by chance.
_UNPROVABLE_IF_SHAKY = 30


def state_of(pair: Pair, budget: Budget) -> State:
    failed = pair.trials - pair.passed
    if not failed or not can_be_suspect(pair):
        return "clear"
    recovered: State = "flaky" if _was_reliable(pair) else "clear"
    boundary = _boundary(pair, budget)
    if pair.passed < len(boundary):
        if failed >= boundary[pair.passed]:
            return "regressed"
        return recovered if _has_recovered(pair) else "open"
    if pair.passed:
        return recovered
    return "unprovable" if failed >= _unprovable_after(pair) else "open"


def next_reruns(pair: Pair, budget: Budget) -> int:
    """One at a time while a pass or two would settle the case, and several at once after that."""
    failed = pair.trials - pair.passed
    needed = failures_to_prove(pair, budget) or _unprovable_after(pair) - failed
    return max(min(needed, failed // 2 - pair.passed), 1)


def failures_to_prove(pair: Pair, budget: Budget) -> int | None:
    """How many more failures running would prove a regression. None where no number would."""
    boundary = _boundary(pair, budget)
    return boundary[pair.passed] - (pair.trials - pair.passed) if pair.passed < len(boundary) else None


def passes_to_clear(pair: Pair, budget: Budget) -> int:
    """How many more passes running would end the suspicion."""
    luckier = (pair._replace(passed=pair.passed + more, trials=pair.trials + more) for more in count(1))
    return next(each for each in luckier if state_of(each, budget) != "open").passed - pair.passed


def can_be_suspect(pair: Pair) -> bool:
    return pair.passed_before >= _least_passes(pair.trials_before)


def too_short(trials_before: int, budget: Budget) -> bool:
    """Whether passing this many trials, then failing all that a suspect may have, could still be luck."""
    rate = trials_before / (trials_before + budget.horizon)
    return rate**trials_before * (1 - rate) ** budget.horizon > budget.each_case


def _least_passes(trials_before: int) -> int:
    return math.ceil(trials_before * 3 / 5)


def _was_reliable(pair: Pair) -> bool:
    return pair.passed_before * 5 >= pair.trials_before * 4


def _unprovable_after(pair: Pair) -> int:
    return _UNPROVABLE_AFTER if _was_reliable(pair) else _UNPROVABLE_IF_SHAKY


def _boundary(pair: Pair, budget: Budget) -> Boundary:
    least = _least_passes(pair.trials_before)
    return boundaries(pair.trials_before, least, budget.horizon, budget.each_case)[pair.passed_before]


def _has_recovered(pair: Pair) -> bool:
    """When to stop looking. This trades cost against power: the boundary's level holds for any such rule."""
    failed = pair.trials - pair.passed
    if pair.passed_before * 10 >= pair.trials_before * 9:
        return pair.passed >= 2 and failed < 2 * pair.passed
    return failed < 10 * pair.passed if _was_reliable(pair) else pair.passed > 0
