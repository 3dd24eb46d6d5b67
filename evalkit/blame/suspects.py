"""Chooses what of a red run is to be explained: which cases, and by passes or by a number that got worse."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from statistics import fmean

from evalkit.core.result import MEASURES, CaseResults, Outcome, Result, Tally, metric_names
from evalkit.core.run import Decision, Run
from evalkit.core.settings import GateSettings

# Each case's mean of a number, before and in the red run.
Means = dict[str, tuple[float, float]]

# Where the gate named no case and more than a few fell, the worst of those are counted as one.
_FEW, _MOST_AS_ONE = 5, 30


@dataclass(frozen=True)
class Suspects:
    # The one that fell furthest comes first.
    cases: list[str]
    as_one: bool = False
    # A metric, or a measure such as `tokens`, that is followed in place of passes.
    metric: str | None = None
    means: Means = field(default_factory=dict)

    def narrow_to(self, cases: list[str]) -> "Suspects":
        """The user's own choice. The metric is followed only if it moved in all of them."""
        moved = all(case in self.means and not math.isclose(*self.means[case]) for case in cases)
        return Suspects(cases, metric=self.metric, means=self.means) if moved else Suspects(cases)

    def outcome(self, result: Result) -> Outcome:
        """By a metric, a trial passes if its value is nearer to the old mean than to the new."""
        if self.metric is None:
            return result.outcome
        if (value := _value(result, self.metric)) is None:
            return "fail" if result.outcome == "fail" else "error"
        before, now = self.means[result.case]
        return "pass" if abs(value - before) < abs(value - now) else "fail"


def choose_suspects(run: Run, baseline: Run | None, decision: Decision, settings: GateSettings) -> Suspects:
    """The cases that the gate named, or else those of whatever fell most clearly."""
    decided = {case: each for case, each in decision.cases.items() if case in run.cases}
    falls = {case: _rate(each.before) - _rate(run.cases[case].tally) for case, each in decided.items()}
    fallen = _list_fallen(falls)
    named = [case for case in fallen if decided[case].blocking]
    if named := named or [case for case in fallen if decided[case].change == "regressed"]:
        return Suspects(named)
    if not any(each.before for each in decided.values()):
        return Suspects(fallen)
    candidates: list[tuple[str | None, dict[str, float], Means]] = [(None, falls, {})]
    if baseline and decision.verdict != "pass":
        candidates += _compare_numbers(run, baseline, settings)
    metric, falls, means = max(candidates, key=lambda candidate: _clarity(candidate[1].values()))
    fallen = _list_fallen(falls)
    return Suspects(fallen[:_MOST_AS_ONE], len(fallen) > _FEW, metric, means)


def _compare_numbers(
    run: Run, baseline: Run, settings: GateSettings
) -> Iterator[tuple[str, dict[str, float], Means]]:
    """Each gated metric and measure, with how much worse it got in each case, and the means."""
    for name in (*sorted(metric_names(run.cases.values())), *settings.max_growth):
        means = {}
        for case in (case for case in run.cases.values() if case.id in baseline.cases):
            before, now = _mean(baseline.cases[case.id], name), _mean(case, name)
            if before is not None and now is not None:
                means[case.id] = before, now
        sign = -1 if name in settings.max_growth or settings.prefers_lower(name) else 1
        falls = {
            case: sign * (old - new) * (not math.isclose(old, new)) for case, (old, new) in means.items()
        }
        yield name, falls, means


def _list_fallen(falls: dict[str, float]) -> list[str]:
    return sorted((case for case in falls if falls[case] > 0), key=lambda case: -falls[case])


def _clarity(falls: Collection[float]) -> float:
    """The sum of the falls, in units of what it would be by chance if their signs were random."""
    return sum(falls) / (math.hypot(*falls) or 1)


def _rate(tally: Tally | None) -> float:
    """A case with no decided trial may pass them all."""
    return tally.passed / decided if tally and (decided := tally.passed + tally.failed) else 1.0


def _mean(case: CaseResults, name: str) -> float | None:
    values = [value for result in case.samples if (value := _value(result, name)) is not None]
    return fmean(values) if values else None


def _value(result: Result, name: str) -> float | None:
    return (result.metrics or {}).get(name, MEASURES[name](result) if name in MEASURES else None)
