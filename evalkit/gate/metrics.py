"""The rules on metrics: a paired test against the baseline, and limits on the mean."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from evalkit.core.result import CaseResults, Result, metric_names
from evalkit.core.run import Run, Snapshot
from evalkit.core.settings import GateSettings
from evalkit.gate.evidence import Evidence, originals_of
from evalkit.gate.limits import RunFinding
from evalkit.stats.paired import Pair, drop_p_value
from evalkit.stats.permutation import fall_p_value
from evalkit.text.words import figure, plural, some_of

# Where more than this share of the cases got worse outright, a run too small to prove it does not pass.
_NOTABLE_SHARE = 0.1
# Rises that add up to no more than this share of the falls do not offset them.
_NEGLIGIBLE_RISE = 0.1


def check_metrics(
    evidence: Sequence[Evidence],
    snapshot: Snapshot,
    baseline: Run | None,
    settings: GateSettings,
    alpha: float,
    *,
    optimistic: bool,
    renewing: bool = False,
) -> Iterator[RunFinding]:
    """`evidence` is of the cases that count, and `alpha` is the part of it that all metrics share."""
    now = metric_names(item.case for item in evidence)
    before = metric_names(item.before for item in evidence if item.before)
    limited = {*settings.min_metric, *settings.max_metric}
    for name in sorted(before & now):
        findings = _Metric(name, evidence, settings, optimistic).check_change(alpha / len(before))
        yield from (finding._replace(metric=name) for finding in findings)
    # A renewal is how the baseline comes to lose a metric that the scorers no longer give.
    known = before if renewing or not baseline else before | baseline.dropped_metrics
    for name in sorted(known - now):
        sentence = f"The metric `{name}` is in the baseline, but no case has it now."
        cure = "" if renewing else " If that is meant, renew the baseline."
        yield RunFinding("inconclusive", sentence + cure, metric=name)
    if ungated := [f"`{name}`" for name in sorted(now - before - limited)]:
        why = "the baseline has no value to compare with" if baseline else "there is no baseline or floor"
        # Numbers that nothing is asked of must not be all that a pass rests on.
        has_checks = any(result.dimensions for item in evidence for result in item.case.results)
        is_checked = has_checks or renewing or bool(now & (before | limited))
        yield RunFinding(
            "pass" if is_checked else "inconclusive",
            f"Not gated, since {why}: {plural(len(ungated), 'metric')} ({some_of(ungated)}).",
        )
    if renewing:
        return
    for name in sorted(limited & now):
        if name not in before and baseline:
            yield RunFinding("pass", f"The baseline lacks the metric `{name}`, so only its limit is gated.")
        yield from _Metric(name, evidence, settings, optimistic).check_limits()
    # In a whole run this is a misspelt name, or a scorer that has silently stopped giving it.
    for name in sorted({*limited, *settings.lower_is_better} - now - known):
        sentence = f"The settings name the metric `{name}`, but no case here has it."
        yield RunFinding("pass" if snapshot.partial else "inconclusive", sentence)


def _planned(case: CaseResults) -> list[Result]:
    """The gate's further trials are made because of failures, which may go with low values."""
    return [result for result in case.results if result.purpose == "planned"]


def _rounded(value: float) -> float:
    """Without the last digits, in which sums of the same numbers can differ."""
    return float(f"{value:.12g}")


class _Values(NamedTuple):
    """A case's values on both sides, signed so that higher is better."""

    case: str
    before: list[float]
    now: list[float]
    # The trials repeat those of the baseline, so the model's luck is no part of a difference.
    replayed: bool

    @property
    def means(self) -> tuple[list[float], list[float]]:
        return [_rounded(fmean(self.before))], [_rounded(fmean(self.now))]

    @property
    def change(self) -> float:
        [before], [now] = self.means
        return now - before


@dataclass
class _Metric:
    name: str
    evidence: Sequence[Evidence]
    settings: GateSettings
    optimistic: bool

    def __post_init__(self) -> None:
        self._subject = f"The metric `{self.name}`"
        self._sign = -1 if self.settings.prefers_lower(self.name) else 1
        sides = (side for item in self.evidence for side in (item.case, item.before) if side)
        seen = [value for side in sides for value in self._values(side.results)]
        # What an error in the run counts as, and one in the baseline.
        self._error_now, self._error_before = (
            (max(seen), min(seen)) if self.optimistic else (min(seen), max(seen))
        )

    def check_change(self, level: float) -> Iterator[RunFinding]:
        compared = [
            (item.case, item.before) for item in self.evidence if item.before and item.history == "compared"
        ]
        pairs = [pair for sides in compared if (pair := self._pair(*sides))]
        if pairs:
            yield self._test(pairs, level)
        yield from self._check_lost(compared, level)
        paired = {pair.case for pair in pairs}
        if left := [
            i.case.id for i in self.evidence if i.case.id not in paired and self._values(i.case.results)
        ]:
            where = f"{plural(len(left), 'case')} ({some_of(left)})"
            yield RunFinding("pass", f"{self._subject} has no baseline to compare with in {where}.")

    def check_limits(self) -> Iterator[RunFinding]:
        means, unknown = [], []
        for item in self.evidence:
            samples = item.case.samples
            if self._values(samples):
                means.append(fmean(self._values(samples, self._error_now)))
            elif all(result.outcome == "error" for result in samples):
                means.append(self._error_now)
                unknown.append(item.case.id)
        if unknown and not self.optimistic:
            where = f"{plural(len(unknown), 'case')} ({some_of(unknown)})"
            yield RunFinding("inconclusive", f"{self._subject} has a limit, but is unknown for {where}.")
            return
        mean = _rounded(self._sign * fmean(means))
        for limits, sign, kind, beyond in (
            (self.settings.min_metric, 1, "floor", "under"),
            (self.settings.max_metric, -1, "ceiling", "over"),
        ):
            if (limit := limits.get(self.name)) is None:
                continue
            shown = figure(mean) if mean == limit or figure(mean) != figure(limit) else f"{mean:.12g}"
            start, end = f"{self._subject} is {shown},", f"the {kind} of {limit:.12g}."
            if sign * (mean - limit) >= 0:
                yield RunFinding("pass", f"{start} which meets {end}")
            else:
                yield RunFinding("fail", f"{start} {beyond} {end}")

    def _test(self, pairs: Sequence[_Values], level: float) -> RunFinding:
        worse = sorted((pair for pair in pairs if pair.change < 0), key=lambda pair: pair.change)
        rises = math.fsum(max(pair.change, 0) for pair in pairs)
        none_better = rises <= _NEGLIGIBLE_RISE * -math.fsum(pair.change for pair in worse)
        before = figure(self._sign * fmean(fmean(pair.before) for pair in pairs))
        now = figure(self._sign * fmean(fmean(pair.now) for pair in pairs))
        moved = f"{self._subject} went from {before} to {now} over {plural(len(pairs), 'case')}"

        exact = self.settings.gate == "exact"
        if certain := [
            pair.case
            for pair in worse
            if (pair.replayed and none_better) or (exact and (pair.replayed or len(set(pair.before)) == 1))
        ]:
            where = f"{plural(len(certain), 'case')} ({some_of(certain)})"
            return RunFinding("fail", f"{moved}. Compared exactly, it is worse in {where}.")
        # The first test rules out the luck of the trials. The second rules out that cases only traded
        # places, as they do after any edit to an agent that gives the same answer every time.
        trials = (pair.means if pair.replayed else (pair.before, pair.now) for pair in pairs)
        furthest = some_of([pair.case for pair in worse])
        if fall_p_value(trials) <= level and (
            none_better or fall_p_value(pair.means for pair in pairs) <= level
        ):
            return RunFinding("fail", f"{moved}: worse than chance explains. Furthest: {furthest}.")
        outright = none_better and all(max(pair.now) < min(pair.before) for pair in worse)
        if outright and len(worse) > _NOTABLE_SHARE * len(pairs):
            return RunFinding(
                "inconclusive",
                f"{moved}. It is worse in {furthest} and hardly better in any, but in too few trials to "
                "rule out chance. More trials (`--trials`) would settle it, or `--gate exact` if the agent "
                "is deterministic.",
            )
        if before == now:
            return RunFinding("pass", f"{self._subject} is {now}, as in the baseline.")
        is_worse = math.fsum(pair.change for pair in pairs) < 0
        return RunFinding("pass", f"{moved}{', which may be chance' * is_worse}.")

    def _check_lost(
        self, compared: Sequence[tuple[CaseResults, CaseResults]], level: float
    ) -> Iterator[RunFinding]:
        """A mean must not hold only because the cases that would lower it have no value any more."""
        counts, lost, is_certain, comes_and_goes = [], [], False, False
        for case, before in compared:
            trials, earlier = _planned(case), _planned(before)
            had, has = len(self._values(earlier)), len(self._values(trials))
            if not (earlier and trials):
                continue
            counts.append(Pair(had, len(earlier), has, len(trials)))
            comes_and_goes |= 0 < had < sum(not result.cut_short for result in earlier)
            if had and not has:
                lost.append(case.id)
                # A crash is for the other rules to weigh.
                is_certain |= any(result.outcome == "error" or not result.cut_short for result in trials)
        where = f"{plural(len(lost), 'case')} that had it in the baseline ({some_of(lost)})"
        if (is_certain and not comes_and_goes) or drop_p_value(counts) <= level:
            where = where if lost else "more trials than in the baseline"
            yield RunFinding("inconclusive", f"{self._subject} is missing from {where}.")
        elif lost:
            yield RunFinding("pass", f"{self._subject} is missing from {where}, which may be chance.")

    def _pair(self, case: CaseResults, before: CaseResults) -> _Values | None:
        trials = _planned(case)
        originals = originals_of(trials, before)
        earlier = originals or _planned(before)
        if not self._values([*earlier, *trials]):
            return None
        old, new = self._values(earlier, self._error_before), self._values(trials, self._error_now)
        return _Values(case.id, old, new, bool(originals)) if old and new else None

    def _values(self, results: Sequence[Result], if_error: float | None = None) -> list[float]:
        values = []
        for result in results:
            if result.metrics and self.name in result.metrics:
                values.append(self._sign * _rounded(result.metrics[self.name]))
            elif result.outcome == "error" and if_error is not None:
                values.append(if_error)
        return values
