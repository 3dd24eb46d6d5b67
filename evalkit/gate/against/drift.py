"""Where both sides fell since the stored baseline, something other than the change is the cause."""

from collections.abc import Sequence
from statistics import fmean

from evalkit.core.result import Tally
from evalkit.gate.against.sides import OldSide, Sides
from evalkit.stats.paired import Pair, drop_p_value
from evalkit.text.words import percent, plural, some_of

# Drift gates nothing, so it needs no share of alpha.
_UNLIKELY = 0.02
_FAILURES = 3


def describe_drift(cases: Sequence[Sides], old: OldSide, *, exact: bool) -> str | None:
    known = [sides for sides in cases if sides.stored.trials]
    fell = _describe_suite(known, old.name) if not exact else None
    if not (fell := fell or _describe_cases(known, old.name, 1 if exact else _FAILURES)):
        return None
    is_same_version = all(sides.is_described for sides in known)
    other_cause = "" if is_same_version else ", or an earlier commit did it"
    return f"{fell} The model or a service has drifted{other_cause}; this change is not to blame for that."


def _describe_suite(cases: Sequence[Sides], name: str) -> str | None:
    counts = [(sides.stored, Tally.of(sides.old.samples), Tally.of(sides.case.samples)) for sides in cases]
    counts = [each for each in counts if all(tally.passed + tally.failed for tally in each)]
    old, new = ([_beside(each[0], each[side]) for each in counts] for side in (1, 2))
    if not counts or max(drop_p_value(old), drop_p_value(new)) > _UNLIKELY:
        return None
    stored = percent(fmean(pair.passed_before / pair.trials_before for pair in old))
    was, now = (percent(fmean(pair.passed / pair.trials for pair in side)) for side in (old, new))
    return f"Both sides fell since the baseline: it passed {stored}, {name} now passes {was}, and this {now}."


def _describe_cases(cases: Sequence[Sides], name: str, failures: int) -> str | None:
    fallen = [
        sides.case.id
        for sides in cases
        if sides.stored.passed * 5 >= sides.stored.trials * 4
        and all(not side.tally.passed and side.tally.failed >= failures for side in (sides.case, sides.old))
    ]
    if not fallen:
        return None
    return (
        f"Both sides fell since the baseline: {plural(len(fallen), 'case')} passed there, and now "
        f"{'fails' if len(fallen) == 1 else 'fail'} on {name} too ({some_of(fallen)})."
    )


def _beside(stored: Tally, now: Tally) -> Pair:
    return Pair(stored.passed, stored.trials, now.passed, now.passed + now.failed)
