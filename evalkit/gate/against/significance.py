"""The tests of a case and of the suite. Any trial may choose where to look, but only fresh pairs prove."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from evalkit.core.result import metric_names
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.gate.against.sides import Sides
from evalkit.gate.significance import METRICS_SHARE, mostly_passed
from evalkit.stats.e_values import Outcomes, log_mixture, log_ratio
from evalkit.stats.paired import Pair, drop_p_value, rate_difference
from evalkit.stats.sequential import log_likelihood_ratio

# The first three are settled. The others name the side that has to run again.
CaseState = Literal["clear", "flaky", "red", "old", "new", "both"]

# The cases' share of alpha. The suite gets the rest.
_CASES_SHARE = 0.3
# The ways in which a case may have got worse: a weight, and its chance of passing before and after.
_CASE_DROPS = ((0.4, 0.97, 0.03), (0.3, 0.95, 0.45), (0.3, 0.55, 0.03))
# And the suite: a weight, and what is left of each case's chance.
_SUITE_DROPS = ((0.15, 0.96), (0.7, 0.86), (0.15, 0.55))

# What follows only says when to stop looking, so it costs power and never alpha.
_FAILURES_TO_BELIEVE = 2
_PASSES_TO_DOUBT_BASELINE = 3
# One more where the case was not reliable.
_FAILURES_BEFORE_PAIRS = 3
_CLEAR_FALL = 3.0
_NOT_WORTH_A_PAIR = math.log(0.1)
_MOST_PAIRS = 60
# An old side that fails this many pairs running is no better.
_OLD_FAILURES = 4
# Extra passes start, and go on, while a drop of this size is not ruled out or a smaller one is this unlikely.
DROP_TO_START, _P_TO_START = 0.1, 0.01
_DROP_TO_GO_ON, _P_TO_GO_ON = 0.075, 0.1
_FEWEST_PAIRS = 60
_PAIRS_OF_ALL_PASSES = 480
_FEWEST_PASSES, _MOST_PASSES = 5, 16


@dataclass(frozen=True)
class Levels:
    """The log e-value that turns a case red, and the suite."""

    case: float
    suite: float

    @classmethod
    def of(cls, failed_cases: int, old: Run, settings: GateSettings) -> "Levels":
        """Only a case that failed a planned trial is tested, and its pairs come after that."""
        alpha = settings.alpha * (1 - METRICS_SHARE * bool(metric_names(old.cases.values())))
        case_alpha = alpha * _CASES_SHARE / max(failed_cases, 1)
        return cls(-math.log(case_alpha), -math.log(alpha * (1 - _CASES_SHARE)))


@dataclass(frozen=True)
class CaseTest:
    """Is a case that failed worse than on the old side? Cheap looks at one side come before pairs."""

    sides: Sides
    level: float

    def state(self) -> CaseState:
        sides = self.sides
        if not sides.has_failed:
            return "clear"
        if sides.case_pairs:
            return self._state_of_pairs()
        if state := self._state_of_old_side():
            return state
        looks = self._looks
        if log_likelihood_ratio(looks) >= _CLEAR_FALL:
            return "both"
        if not self._was_reliable:
            recovered = looks.passed > 0
        else:
            recovered = looks.passed >= 2 and looks.failed < 2 * looks.passed
        if recovered:
            return self._recovered
        return "both" if looks.failed >= _FAILURES_BEFORE_PAIRS + (not self._was_reliable) else "new"

    def next_pairs(self) -> int:
        """Few while the case may soon be cleared, and then as many as would prove it."""
        pairs = self.sides.case_pairs
        if _weigh_case(pairs) < 1:
            return max(len(pairs) // 2, 1)
        counts = range(1, _MOST_PAIRS - len(pairs) + 1)
        return next((more for more in counts if _weigh_case(pairs + [(True, False)] * more) >= self.level), 1)

    def _state_of_old_side(self) -> CaseState | None:
        """None once there is reason to think that the old side passes the case."""
        stored, looks = self.sides.stored, self.sides.old_looks
        if stored.trials and mostly_passed(stored.passed, stored.trials):
            return None
        if not self.sides.is_described:
            return None if any(looks) else "clear" if len(looks) >= _FAILURES_TO_BELIEVE else "old"
        # The baseline says that it mostly fails, but may have missed a change of data or of the model.
        return "clear" if not all(looks) else None if len(looks) >= _PASSES_TO_DOUBT_BASELINE else "old"

    def _state_of_pairs(self) -> CaseState:
        pairs = self.sides.case_pairs
        if (evidence := _weigh_case(pairs)) >= self.level:
            return "red"
        old_keeps_failing = len(pairs) >= _OLD_FAILURES and not any(old for old, _ in pairs)
        if old_keeps_failing or evidence <= _NOT_WORTH_A_PAIR or len(pairs) >= _MOST_PAIRS:
            return self._recovered if any(new for _, new in pairs) else "clear"
        return "both"

    @property
    def _looks(self) -> Pair:
        """All that is known of the old side, beside the new side's looks."""
        sides = self.sides
        passed, trials = (
            sides.stored.passed + sum(sides.old_looks),
            sides.stored.trials + len(sides.old_looks),
        )
        return Pair(passed, trials, sum(sides.new_looks), len(sides.new_looks))

    @property
    def _was_reliable(self) -> bool:
        return self._looks.passed_before * 10 >= self._looks.trials_before * 9

    @property
    def _recovered(self) -> CaseState:
        return "flaky" if self._was_reliable else "clear"


def _weigh_case(pairs: Sequence[Outcomes]) -> float:
    return log_mixture(
        (weight, sum(log_ratio(old, new, pair) for pair in pairs)) for weight, old, new in _CASE_DROPS
    )


class SuiteTest:
    """Did the pass rate drop? If it looks so, both sides make further passes over the suite."""

    def __init__(self, cases: Sequence[Sides], level: float) -> None:
        self.cases = [sides for sides in cases if sides.new_planned]
        self._level = level
        self.passes_made = max((_count_extra(sides) for sides in self.cases), default=0)

    @cached_property
    def fresh(self) -> dict[str, Pair]:
        """By case, the counts of the pairs that both sides ran."""
        return {sides.case.id: _count(pairs) for sides in self.cases if (pairs := sides.suite_pairs)}

    def state(self) -> Literal["clear", "open", "red"]:
        if self._weigh() >= self._level:
            return "red"
        if not self.passes_made:
            first = [pair for sides in self.cases if (pair := _first_look(sides))]
            is_lower = math.fsum(pair.difference for pair in first) < -1e-9
            return "open" if is_lower and _looks_down(first, DROP_TO_START, _P_TO_START) else "clear"
        most = min(max(_PAIRS_OF_ALL_PASSES // len(self.cases), _FEWEST_PASSES), _MOST_PASSES)
        if self.passes_made >= most:
            return "clear"
        too_soon = self.passes_made * len(self.cases) < _FEWEST_PAIRS and self.passes_made < _FEWEST_PASSES
        return (
            "open"
            if too_soon or _looks_down([*self.fresh.values()], _DROP_TO_GO_ON, _P_TO_GO_ON)
            else "clear"
        )

    def _weigh(self) -> float:
        chances = [each for sides in self.cases if sides.suite_pairs for each in _with_chances(sides)]
        return log_mixture(
            (weight, sum(log_ratio(chance, chance * left, pair) for chance, pair in chances))
            for weight, left in _SUITE_DROPS
        )


def _with_chances(sides: Sides) -> list[tuple[float, Outcomes]]:
    """Each pair, with the old side's chance of passing as it was known before that pair."""
    passed, trials, known = sides.stored.passed, sides.stored.trials, []
    for pair in sides.suite_pairs:
        known.append(((passed + 0.45) / (trials + 0.6), pair))
        passed, trials = passed + pair[0], trials + 1
    return known


def _count_extra(sides: Sides) -> int:
    return sum(result.purpose == "extra" for result in sides.case.results)


def _count(pairs: Sequence[Outcomes]) -> Pair:
    return Pair(sum(old for old, _ in pairs), len(pairs), sum(new for _, new in pairs), len(pairs))


def _first_look(sides: Sides) -> Pair | None:
    """The planned trials, beside all that was known of the old side without looking at them."""
    passed, trials = sum(sides.old_planned), len(sides.old_planned)
    if sides.is_described:
        passed, trials = passed + sides.stored.passed, trials + sides.stored.trials
    return Pair(passed, trials, sum(sides.new_planned), len(sides.new_planned)) if trials else None


def _looks_down(pairs: Sequence[Pair], drop: float, p_value: float) -> bool:
    return bool(pairs) and (rate_difference(pairs).low <= -drop or drop_p_value(pairs) <= p_value)
