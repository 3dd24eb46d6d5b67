"""Runs set against one another, case by case: variants for `compare`, and rules left out for `ablate`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import comb
from typing import Literal

from evalkit.core.result import Tally
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.stats.intervals import Estimate, widen
from evalkit.stats.paired import Pair, detectable_drop, drop_p_value, rate_difference

Side = Literal["first", "other"]
Tallies = Mapping[str, Tally]
RuleFinding = Literal["needed", "harmful", "unclear", "no effect", "inconclusive"]

# With more of its trials in error than this, a run cannot show that nothing changed.
_MOST_ERRORS = 0.1


@dataclass(frozen=True)
class Contrast:
    """How one run differs from the first."""

    finding: Literal["better", "worse", "no clear difference", "inconclusive"]
    # In pass rate, over the trials that were decided. The interval covers whatever errors may hide.
    difference: Estimate | None = None


@dataclass(frozen=True)
class Effect:
    """What leaving one rule out of a prompt did."""

    finding: RuleFinding
    difference: Estimate | None = None
    # The cases that do worse without it, beyond what chance explains.
    dependents: tuple[str, ...] = ()
    # Likewise, the cases that do better without it.
    hindered: tuple[str, ...] = ()
    # The cases that moved a long way, up or down, in too few trials to be sure.
    suspects: tuple[str, ...] = ()
    # The smallest fall in pass rate that would have been found four times in five.
    # None for a deterministic agent, of which no fall is missed.
    detectable: float | None = None


def tallies_of(run: Run, case_ids: Collection[str]) -> dict[str, Tally]:
    """The tallies of those cases that ran. Reruns are chosen by failure, so they are left out."""
    return {name: Tally.of(samples) for name in case_ids if (samples := run.cases[name].samples)}


def _pair(first: Tallies, other: Tallies, errors_favour: Side | None = None) -> dict[str, Pair]:
    """Errors are left out, or else are passes on the side that they favour and failures on the other."""

    def counts(tally: Tally, side: Side) -> tuple[int, int]:
        if errors_favour is None:
            return tally.passed, tally.passed + tally.failed
        return tally.passed + tally.errors * (errors_favour == side), tally.trials

    shared = (name for name in first if name in other)
    pairs = {name: Pair(*counts(first[name], "first"), *counts(other[name], "other")) for name in shared}
    return {name: pair for name, pair in pairs.items() if pair.trials_before and pair.trials}


def has_many_errors(*tallies: Tally) -> bool:
    return sum(tally.errors for tally in tallies) > _MOST_ERRORS * sum(tally.trials for tally in tallies)


def _either_has_many_errors(first: Tallies, other: Tallies) -> bool:
    return has_many_errors(*first.values()) or has_many_errors(*other.values())


def compare_tallies(first: Tallies, other: Tallies, among: int = 1) -> Contrast:
    """`among` is how many runs are set against the first. Their intervals hold at 95% together."""
    decided = _pair(first, other)
    if not decided:
        return Contrast("inconclusive")
    worst, best = (
        _difference(_pair(first, other, "first"), among),
        _difference(_pair(first, other, "other"), among),
    )
    value = rate_difference(decided.values()).value
    difference = Estimate(value, min(worst.low, value), max(best.high, value))
    if difference.low > 0:
        return Contrast("better", difference)
    if difference.high < 0:
        return Contrast("worse", difference)
    errors_matter = best.low > 0 or worst.high < 0 or _either_has_many_errors(first, other)
    return Contrast("inconclusive" if errors_matter else "no clear difference", difference)


def _difference(pairs: Mapping[str, Pair], among: int) -> Estimate:
    found = widen(rate_difference(pairs.values()), among)
    return Estimate(found.value, max(found.low, -1.0), min(found.high, 1.0))


def rule_effects(whole: Tallies, ablated: Sequence[Tallies], settings: GateSettings) -> list[Effect]:
    """Which cases depend on which rule, from one run with the whole prompt and one without each rule.

    Every rule is tested on every case, so some would move by chance. All the tests share one `alpha`, half
    for falls and half for rises. Of each half, four fifths go to single cases and the rest to the suite.
    """
    # A move must stand even if every error hid an outcome against it.
    falls = _proven_falls([_pair(whole, without, "other") for without in ablated], settings)
    rises = _proven_falls([_pair(without, whole, "other") for without in ablated], settings)
    level = settings.alpha * 0.1 / max(len(ablated), 1)
    found = [_effect(whole, *rule, level) for rule in zip(ablated, falls, rises, strict=True)]
    return [replace(each, detectable=None) for each in found] if settings.gate == "exact" else found


def _proven_falls(rules: Sequence[Mapping[str, Pair]], settings: GateSettings) -> list[tuple[str, ...]]:
    """For each rule, the cases that do worse on the second side of their pair."""
    pairs = {(rule, case): pair for rule, cases in enumerate(rules) for case, pair in cases.items()}
    proven = (
        _exact_falls(pairs) if settings.gate == "exact" else _significant_falls(pairs, settings.alpha * 0.4)
    )
    return [tuple(case for case in cases if (rule, case) in proven) for rule, cases in enumerate(rules)]


def _effect(
    whole: Tallies, without: Tallies, dependents: tuple[str, ...], hindered: tuple[str, ...], level: float
) -> Effect:
    decided = _pair(whole, without)
    best, worst = _pair(whole, without, "other").values(), _pair(whole, without, "first").values()
    proven = {*dependents, *hindered}
    suspects = tuple(case for case, pair in decided.items() if case not in proven and _moved_far(pair))
    finding: RuleFinding
    if dependents or drop_p_value(best) <= level:
        finding = "needed"
    elif hindered or drop_p_value(map(_swap_sides, worst)) <= level:
        finding = "harmful"
    elif (
        _either_has_many_errors(whole, without)
        or len(decided) < len(whole)
        or min(drop_p_value(worst), drop_p_value(map(_swap_sides, best))) <= level
    ):
        finding = "inconclusive"
    else:
        finding = "no effect"
    found = compare_tallies(whole, without)
    if finding == "no effect" and (suspects or found.finding != "no clear difference"):
        finding = "unclear"
    return Effect(
        finding, found.difference, dependents, hindered, suspects, detectable_drop(decided.values(), level)
    )


def _exact_falls(pairs: Mapping[tuple[int, str], Pair]) -> set[tuple[int, str]]:
    """A deterministic agent needs no statistics."""
    return {key for key, p in pairs.items() if p.passed_before == p.trials_before and p.passed < p.trials}


def _significant_falls(pairs: Mapping[tuple[int, str], Pair], alpha: float) -> set[tuple[int, str]]:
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


def _moved_far(pair: Pair) -> bool:
    was_steady = pair.passed_before in (0, pair.trials_before)
    return abs(pair.difference) >= (0.5 if was_steady else 0.75)


def _swap_sides(pair: Pair) -> Pair:
    return Pair(pair.passed, pair.trials, pair.passed_before, pair.trials_before)
