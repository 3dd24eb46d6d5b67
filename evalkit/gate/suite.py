"""The test of the whole suite: a look at the planned trials and, if it is small, one after extra passes."""

import math
from collections.abc import Sequence
from typing import Literal

from evalkit.gate.budget import FIRST_LOOK, Budget
from evalkit.gate.evidence import Evidence
from evalkit.stats.paired import Pair, detectable_drop
from evalkit.stats.permutation import drop_p_value

# `thin`: it looks down, and another pass would help to tell.
State = Literal["steady", "thin", "dropped"]

# Passes go on while the p-value is under this, divided by the root of their number. Giving up early
# can only prevent an alarm, so these looks cost no alpha.
_WORTH_A_PASS = 0.4


class SuiteTest:
    def __init__(self, evidence: Sequence[Evidence], budget: Budget, *, can_rerun: bool) -> None:
        self.cases = [item for item in evidence if item.tested]
        self.pairs = [item.sampled for item in self.cases if item.sampled]
        self._planned = [item.planned for item in self.cases if item.planned]
        self._budget = budget
        self._can_rerun = can_rerun
        planned = min((pair.trials for pair in self._planned), default=budget.passes)
        self._has_room = planned < budget.passes
        self._two_looks = self._has_room and (can_rerun or self.pairs != self._planned)
        self._first_level = budget.suite * (FIRST_LOOK if self._two_looks else 1)
        self._last_level = budget.suite * (1 - FIRST_LOOK)

    @property
    def replayed(self) -> bool:
        return any(item.replayed for item in self.cases)

    @property
    def passes_made(self) -> int:
        return min(len(item.case.samples) for item in self.cases)

    @property
    def passes_left(self) -> int:
        return self._budget.passes - self.passes_made

    def state(self) -> State:
        if drop_p_value(self._planned) <= self._first_level:
            return "dropped"
        if not self._has_room:
            return "steady"
        p_value, to_come = drop_p_value(self.pairs), self.passes_left
        if to_come <= 0:
            return "dropped" if p_value <= self._last_level else "steady"
        if p_value > _WORTH_A_PASS / math.sqrt(self.passes_made):
            return "steady"
        at_worst = (Pair(*pair[:3], pair.trials + to_come) for pair in self.pairs)
        return "thin" if drop_p_value(at_worst) <= self._last_level else "steady"

    def could_miss(self) -> float:
        """The smallest drop in pass rate that would be caught four times in five."""
        if not (self._two_looks and self._can_rerun):
            return detectable_drop(self.pairs, self._last_level if self._two_looks else self._first_level)
        # It must first look worth another pass, and then show at the end: nine times in ten each.
        return max(
            detectable_drop(self._planned, _WORTH_A_PASS, power=0.9),
            detectable_drop(self.pairs, self._last_level, power=0.9, trials=self._budget.passes),
        )
