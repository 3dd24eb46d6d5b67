"""The gate's three statistical tests: of the whole suite, of a suspect, and of a new case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

from evalkit.core.result import Tally, metric_names
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.gate.evidence import Evidence
from evalkit.stats.paired import Pair, detectable_drop, drop_p_value
from evalkit.stats.sequential import Boundary, boundaries

# `open`: more trials would tell. `unprovable`: it keeps failing, but the baseline is too short for proof.
State = Literal["clear", "open", "red", "flaky", "unprovable"]

# Extra passes over the suite go on until each case has this many trials, or the run about this many in all.
_MOST_PASSES = 8
_MOST_SAMPLES = 240
# They also stop once the p-value is over this, divided by the root of their number. Stopping early
# can only prevent an alarm, so it costs no alpha.
_WORTH_A_PASS = 0.4
# Where extra passes may follow, the first look at the suite gets this share of the suite's alpha.
_FIRST_LOOK = 0.25
# Where the baseline has metrics, they get this share of alpha between them.
METRICS_SHARE = 1 / 3
# The most trials of one suspect, unless more were planned.
_HORIZON = 100
# A new case is red once its failures outnumber its passes by this many. If it passes four times in five,
# the chance of that is (1/4)^5, under one in a thousand, so twenty such cases stay within 2% together.
_FAILURE_LEAD = 5


@dataclass(frozen=True, slots=True)
class Thresholds:
    """Each test's share of `alpha`, and its limit on trials. They are fixed before any trial runs."""

    case_alpha: float
    suite_alpha: float
    horizon: int
    # The trials that each case has once all the extra passes are made.
    passes: int
    metrics_alpha: float = 0

    @classmethod
    def of(cls, run: Run, baseline: Run | None, settings: GateSettings) -> "Thresholds":
        # By the whole baseline, so that a shard, a filtered run and a full one need the same proof of a case.
        size = max(len(baseline.cases), 1) if baseline else 1
        # A small suite has few cases to pay for, and its own test is the one that is short of evidence.
        cases_share = min(max(size / 400, 0.1), 0.5)
        shards = run.snapshot.shard[1] if run.snapshot.shard else 1
        # A shard makes no extra pass: one that chose to would tilt the merged run.
        passes = min(_MOST_PASSES, _MOST_SAMPLES // max(len(run.cases), 1)) if shards == 1 else 0
        for_metrics = METRICS_SHARE if baseline and metric_names(baseline.cases.values()) else 0
        alpha = settings.alpha * (1 - for_metrics)
        return cls(
            metrics_alpha=settings.alpha * for_metrics / shards,
            case_alpha=alpha * cases_share / size,
            suite_alpha=alpha * (1 - cases_share) / shards,
            horizon=max(_HORIZON, run.snapshot.trials),
            passes=max(passes, run.snapshot.trials),
        )

    def too_few(self, trials_before: int) -> bool:
        """Whether passing this many trials, then failing all that a suspect may have, could still be luck."""
        rate = trials_before / (trials_before + self.horizon)
        return rate**trials_before * (1 - rate) ** self.horizon > self.case_alpha


class SuiteTest:
    """Did the pass rate drop? It looks after the planned trials and, in a small suite, after extra passes."""

    def __init__(self, evidence: Sequence[Evidence], thresholds: Thresholds, *, can_rerun: bool) -> None:
        self.cases = [item for item in evidence if item.tested]
        self.pairs = [item.sampled for item in self.cases if item.sampled]
        self._planned = [item.planned for item in self.cases if item.planned]
        self._thresholds = thresholds
        self._can_rerun = can_rerun
        planned = min((pair.trials for pair in self._planned), default=thresholds.passes)
        self._has_room = planned < thresholds.passes
        self._two_looks = self._has_room and (can_rerun or self.pairs != self._planned)
        self._first_level = thresholds.suite_alpha * (_FIRST_LOOK if self._two_looks else 1)
        self._last_level = thresholds.suite_alpha * (1 - _FIRST_LOOK)

    @property
    def replayed(self) -> bool:
        return any(item.replayed for item in self.cases)

    @property
    def passes_made(self) -> int:
        return min(len(item.case.samples) for item in self.cases)

    @property
    def passes_left(self) -> int:
        return self._thresholds.passes - self.passes_made

    def state(self) -> State:
        if drop_p_value(self._planned) <= self._first_level:
            return "red"
        if not self._has_room:
            return "clear"
        p_value, to_come = drop_p_value(self.pairs), self.passes_left
        if to_come <= 0:
            return "red" if p_value <= self._last_level else "clear"
        if p_value > _WORTH_A_PASS / math.sqrt(self.passes_made):
            return "clear"
        at_worst = (Pair(*pair[:3], pair.trials + to_come) for pair in self.pairs)
        return "open" if drop_p_value(at_worst) <= self._last_level else "clear"

    def detectable_drop(self) -> float:
        """The smallest drop in pass rate that would be caught four times in five."""
        if not (self._two_looks and self._can_rerun):
            return detectable_drop(self.pairs, self._last_level if self._two_looks else self._first_level)
        # It must first look worth another pass, and then show at the end: nine times in ten each.
        return max(
            detectable_drop(self._planned, _WORTH_A_PASS, power=0.9),
            detectable_drop(self.pairs, self._last_level, power=0.9, trials=self._thresholds.passes),
        )


@dataclass(frozen=True, slots=True)
class SuspectTest:
    """Has a case that mostly passed in the baseline regressed? It may be asked again after every trial."""

    pair: Pair
    thresholds: Thresholds

    def state(self) -> State:
        pair = self.pair
        if not pair.failed or not mostly_passed(pair.passed_before, pair.trials_before):
            return "clear"
        recovered: State = "flaky" if self._was_reliable else "clear"
        if (needed := self.failures_to_prove()) is not None:
            return "red" if needed <= 0 else recovered if self._has_recovered else "open"
        if pair.passed:
            return recovered
        return "unprovable" if pair.failed >= self._unprovable_after else "open"

    def failures_to_prove(self) -> int | None:
        """How many more failures in a row would prove a regression. None where no number would."""
        pair, boundary = self.pair, self._boundary
        return boundary[pair.passed] - pair.failed if pair.passed < len(boundary) else None

    def passes_to_clear(self) -> int:
        """How many more passes in a row would end the suspicion."""
        return next(more for more in count(1) if self._plus(more, more).state() != "open")

    def next_reruns(self) -> int:
        """One at a time while a pass or two would settle the case, and several at once after that."""
        needed = self.failures_to_prove() or self._unprovable_after - self.pair.failed
        return max(min(needed, self.pair.failed // 2 - self.pair.passed), 1)

    def with_passes_failed(self, passes: int) -> "SuspectTest":
        return self._plus(-passes, 0)

    def _plus(self, passes: int, trials: int) -> "SuspectTest":
        pair = self.pair
        return replace(self, pair=pair._replace(passed=pair.passed + passes, trials=pair.trials + trials))

    @property
    def _boundary(self) -> Boundary:
        trials, limits = self.pair.trials_before, self.thresholds
        by_passed = boundaries(trials, _least_passes(trials), limits.horizon, limits.case_alpha)
        return by_passed[self.pair.passed_before]

    @property
    def _was_reliable(self) -> bool:
        return self.pair.passed_before * 5 >= self.pair.trials_before * 4

    @property
    def _unprovable_after(self) -> int:
        """A case that often failed in the baseline too has long runs of failures by chance."""
        return 10 if self._was_reliable else 30

    @property
    def _has_recovered(self) -> bool:
        """When to stop looking. This trades cost against power: the boundary holds for any such rule."""
        pair = self.pair
        if pair.passed_before * 10 >= pair.trials_before * 9:
            return pair.passed >= 2 and pair.failed < 2 * pair.passed
        return pair.failed < 10 * pair.passed if self._was_reliable else pair.passed > 0


@dataclass(frozen=True, slots=True)
class NewCaseTest:
    """Does a case with no history pass more often than it fails?"""

    tally: Tally

    def state(self) -> State:
        if not self.tally.failed or self.passes_to_clear() <= 0:
            return "clear"
        return "red" if self.failures_to_prove() <= 0 else "open"

    def failures_to_prove(self) -> int:
        return _FAILURE_LEAD - (self.tally.failed - self.tally.passed)

    def passes_to_clear(self) -> int:
        return self.tally.failed - self.tally.passed + 1

    def next_reruns(self) -> int:
        """The fewest that could settle the case."""
        return min(self.passes_to_clear(), self.failures_to_prove())

    def with_passes_failed(self, passes: int) -> "NewCaseTest":
        return NewCaseTest(Tally(self.tally.passed - passes, self.tally.failed + passes))


def mostly_passed(passed: int, trials: int) -> bool:
    """Only a case with such a baseline can become a suspect."""
    return passed >= _least_passes(trials)


def _least_passes(trials: int) -> int:
    return math.ceil(trials * 3 / 5)
