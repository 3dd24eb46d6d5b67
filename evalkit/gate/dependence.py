"""Which cases depend on which rule of a prompt, from runs that each left one rule out.

Every rule is tested on every case, so some would fall by chance. All the tests share one `alpha`: half
goes to single cases, and a quarter each to a fall and to a rise of the whole suite.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import comb
from typing import Literal

from evalkit.core.settings import GateSettings
from evalkit.gate.contrast import Tallies, contrast, has_many_errors, paired
from evalkit.stats.intervals import Estimate
from evalkit.stats.paired import Pair, detectable_drop
from evalkit.stats.permutation import drop_p_value

Finding = Literal["needed", "harmful", "unclear", "no effect", "inconclusive"]


@dataclass(frozen=True)
class Effect:
    """Of leaving one rule out."""

    finding: Finding
    difference: Estimate | None = None
    # The cases that do worse without it, beyond what chance explains.
    dependents: tuple[str, ...] = ()
    # The cases that moved a long way, up or down, in too few trials to be sure.
    suspects: tuple[str, ...] = ()
    # The smallest fall in pass rate that would have been found four times in five.
    # None for a deterministic agent, of which no fall is missed.
    detectable: float | None = None


def effects(whole: Tallies, ablated: Sequence[Tallies], settings: GateSettings) -> list[Effect]:
    # A dependence must stand even if every error hid a pass without the rule, and a failure with it.
    doubtful = {
        (rule, case): pair
        for rule, without in enumerate(ablated)
        for case, pair in paired(whole, without, "other").items()
    }
    proven = _broken(doubtful) if settings.gate == "exact" else _proven(doubtful, settings.alpha / 2)
    level = settings.alpha / 4 / max(len(ablated), 1)
    found = [
        _effect(whole, without, tuple(case for case in whole if (rule, case) in proven), level)
        for rule, without in enumerate(ablated)
    ]
    return [replace(each, detectable=None) for each in found] if settings.gate == "exact" else found


def _effect(whole: Tallies, without: Tallies, dependents: tuple[str, ...], level: float) -> Effect:
    decided = paired(whole, without)
    best, worst = paired(whole, without, "other").values(), paired(whole, without, "first").values()
    suspects = tuple(case for case, pair in decided.items() if case not in dependents and _moved(pair))
    finding: Finding
    if dependents or drop_p_value(best) <= level:
        finding = "needed"
    elif drop_p_value(map(_reversed, worst)) <= level:
        finding = "harmful"
    elif (
        any(map(has_many_errors, (whole, without)))
        or len(decided) < len(whole)
        or min(drop_p_value(worst), drop_p_value(map(_reversed, best))) <= level
    ):
        finding = "inconclusive"
    else:
        finding = "no effect"
    found = contrast(whole, without)
    if finding == "no effect" and (suspects or found.finding != "no clear difference"):
        finding = "unclear"
    return Effect(finding, found.difference, dependents, suspects, detectable_drop(decided.values(), level))


def _broken(pairs: Mapping[tuple[int, str], Pair]) -> set[tuple[int, str]]:
    """A deterministic agent needs no statistics."""
    return {key for key, p in pairs.items() if p.passed_before == p.trials_before and p.passed < p.trials}


def _proven(pairs: Mapping[tuple[int, str], Pair], alpha: float) -> set[tuple[int, str]]:
    """Fisher's exact test on each, under Benjamini and Hochberg's bound on false discoveries.

    Most cases pass, or fail, on both sides. They could not reach `alpha` however their trials were
    dealt, and so need no share of it (Tarone).
    """
    testable = {key: pair for key, pair in pairs.items() if _fisher(_most_extreme(pair)) <= alpha}
    chances = {key: _fisher(pair) for key, pair in testable.items()}
    ranked = enumerate(sorted(chances.values()), 1)
    limit = max((chance for rank, chance in ranked if chance <= alpha * rank / len(chances)), default=-1)
    return {key for key, chance in chances.items() if chance <= limit}


def _fisher(pair: Pair) -> float:
    """The chance of so few passes without the rule, were the case's trials dealt to both sides at random."""
    passes, trials = pair.passed_before + pair.passed, pair.trials_before + pair.trials
    ways = sum(comb(passes, n) * comb(trials - passes, pair.trials - n) for n in range(pair.passed + 1))
    return ways / comb(trials, pair.trials)


def _most_extreme(pair: Pair) -> Pair:
    passes = pair.passed_before + pair.passed
    before = min(passes, pair.trials_before)
    return Pair(before, pair.trials_before, passes - before, pair.trials)


def _moved(pair: Pair) -> bool:
    was_steady = pair.passed_before in (0, pair.trials_before)
    return abs(pair.difference) >= (0.5 if was_steady else 0.75)


def _reversed(pair: Pair) -> Pair:
    return Pair(pair.passed, pair.trials, pair.passed_before, pair.trials_before)
