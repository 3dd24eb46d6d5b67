"""Which further trials the gate of `--against` needs, and on which side."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from evalkit.core.result import CaseResults, Purpose, metric_names
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.gate.against.accepted import find_acceptance
from evalkit.gate.against.sides import OldSide, Sides, gather_sides
from evalkit.gate.against.significance import CaseState, CaseTest, Levels, SuiteTest
from evalkit.gate.evidence import is_gated, must_always_pass
from evalkit.gate.reruns import MOST_ERRORS

# The old side must show that it can pass. It gets this many tries, on cases that the new side passed.
_MOST_PROBES = 3
# Pairs are run for so many cases at a time, since a few that are red settle the verdict.
_CASES_AT_ONCE = 32
# Once a run is red, reruns only name the cases. They stop at one pass, or at this many if that is more.
_RERUNS_WHEN_RED = 1000


class Wanted(NamedTuple):
    """One trial to run. Trials of both sides under one number are a pair."""

    side: Literal["new", "old"]
    case: str
    trial: int
    purpose: Purpose


def more_trials_against(run: Run, old: OldSide, settings: GateSettings) -> list[Wanted]:
    """Add their results to the two sides and ask again, until there is none."""
    if run.snapshot.doubts:
        return []
    if missing := list(_planned_left(run, old, settings)):
        return missing
    failed = [case for case in run.cases.values() if is_gated(case) and _failed_as_planned(case)]
    levels = Levels.of(len(failed), old.run, settings)
    reruns, is_red = _find_reruns(failed, old, levels, exact=settings.gate == "exact")
    if reruns:
        return _cap(reruns, run, old, settings, is_red=is_red)
    if probe := _find_probe(run, old):
        return [probe]
    return [] if is_red or settings.gate == "exact" else _find_extra_pass(run, old, levels)


def find_planned_cases(run: Run, old: OldSide, settings: GateSettings) -> list[str]:
    """The cases that the old side runs as the new does, and not only where a failure asks for it."""
    has_metrics = any(metric_names(each.cases.values()) for each in (run, old.baseline) if each)
    # Replays are compared trial by trial, and growth and metrics over all cases.
    if run.snapshot.mode != "live" or settings.max_growth or has_metrics:
        return list(run.cases)
    return [case.id for case in run.cases.values() if not old.is_described(case)]


def is_in_suite_test(case: CaseResults, old: OldSide) -> bool:
    return is_gated(case) and not must_always_pass(case) and find_acceptance(case, old.accepted) is None


def settle_exactly(sides: Sides) -> CaseState:
    """For a deterministic agent, and for a case that must always pass: one look at the old side is enough."""
    if not sides.has_failed:
        return "clear"
    return "old" if not sides.old_looks else "red" if all(sides.old_looks) else "clear"


def _planned_left(run: Run, old: OldSide, settings: GateSettings) -> Iterator[Wanted]:
    """Metrics show only in the first trials, after which the old side may have to catch up."""
    for case in find_planned_cases(run, old, settings):
        done = {result.trial for result in old.run.cases[case].results}
        trials = (trial for trial in range(run.snapshot.trials) if trial not in done)
        yield from (Wanted("old", case, trial, "planned") for trial in trials)


def _failed_as_planned(case: CaseResults) -> bool:
    return any(result.outcome == "fail" and result.purpose == "planned" for result in case.results)


def _find_reruns(
    failed: Sequence[CaseResults], old: OldSide, levels: Levels, *, exact: bool
) -> tuple[list[Wanted], bool]:
    """The reruns for single cases, and whether a case is red already."""
    looks, pairs, is_red = [], [], False
    for case in failed:
        best = gather_sides(case, old, optimistic=True)
        # With errors, a case is settled only if it would be whichever way they had gone.
        views = [best, gather_sides(case, old, optimistic=False)] if best.errors else [best]
        is_exact = exact or must_always_pass(case)
        states = [settle_exactly(each) if is_exact else CaseTest(each, levels.case).state() for each in views]
        if states[0] == "red" or best.errors >= MOST_ERRORS:
            is_red |= states[0] == "red" and find_acceptance(case, old.accepted) is None
            continue
        number = _next_number(best)
        match next((state for state in states if state in ("old", "new", "both")), None):
            case "both":
                count = 1 if best.errors else CaseTest(best, levels.case).next_pairs()
                pairs.append([each for n in range(count) for each in _pair(case.id, number + n, "rerun")])
            case "old":
                looks.append(Wanted("old", case.id, number, "rerun"))
            case "new":
                looks.append(Wanted("new", case.id, number, "rerun"))
    return looks + [each for of_case in pairs[:_CASES_AT_ONCE] for each in of_case], is_red


def _cap(
    reruns: list[Wanted], run: Run, old: OldSide, settings: GateSettings, *, is_red: bool
) -> list[Wanted]:
    caps = [max(_RERUNS_WHEN_RED, len(run.cases))] if is_red else []
    if not (caps := caps + ([] if settings.max_reruns is None else [settings.max_reruns])):
        return reruns
    made = sum(result.purpose == "rerun" for result in (*run.results, *old.run.results))
    return reruns[: max(min(caps) - made, 0)]


def _find_probe(run: Run, old: OldSide) -> Wanted | None:
    if any(result.outcome == "pass" for case in old.run.cases.values() for result in case.results):
        return None
    passing = (case for case in run.cases.values() if 0 < case.tally.passed == case.tally.trials)
    untried = (case for case in islice(passing, _MOST_PROBES) if not old.run.cases[case.id].results)
    return next((Wanted("old", case.id, case.results[-1].trial + 1, "rerun") for case in untried), None)


def _find_extra_pass(run: Run, old: OldSide, levels: Levels) -> list[Wanted]:
    cases = [case for case in run.cases.values() if is_in_suite_test(case, old)]
    suite = SuiteTest([gather_sides(case, old, optimistic=True) for case in cases], levels.suite)
    is_open = (state := suite.state()) == "open"
    if state == "clear" and any(sides.undecided for sides in suite.cases):
        at_worst = SuiteTest([gather_sides(case, old, optimistic=False) for case in cases], levels.suite)
        is_open = at_worst.state() == "open"
    errors = sum(side.tally.errors for sides in suite.cases for side in (sides.case, sides.old))
    if not is_open or errors * 2 > len(suite.cases):
        return []
    return [each for sides in suite.cases for each in _pair(sides.case.id, _next_number(sides), "extra")]


def _next_number(sides: Sides) -> int:
    """The sides count together, so that a number that both have is always a pair."""
    return 1 + max(side.results[-1].trial for side in (sides.case, sides.old) if side.results)


def _pair(case: str, trial: int, purpose: Purpose) -> list[Wanted]:
    """The sides take turns to go first, since the second may find a cache warm or a limit reached."""
    both = [Wanted("new", case, trial, purpose), Wanted("old", case, trial, purpose)]
    return both[::-1] if trial % 2 else both
