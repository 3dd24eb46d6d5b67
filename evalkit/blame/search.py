"""Finds the edits that broke each case.

For one case at a time: show that the old commit does better than the working tree, find the causes, and
confirm them on fresh trials. Each answer is then tried on the cases that are left.
"""

import math
from collections.abc import Sequence

from evalkit.blame.causes import Answer, CauseFinder
from evalkit.blame.narrow import HUNK, NOTHING, Edits, join, split
from evalkit.blame.trials import Cases, Comparison, Stopped, Trials, Version

# How sure each step must be, in each attempt. A wrong step costs trials, since the confirmation then fails.
_STEP_ODDS = (100, 2_000, 100_000)
_ODDS_TO_SEARCH = 20
_FEWEST_TO_POOL = 3


def expected_trials(edits: int, cases: int, *, exact: bool, as_one: bool) -> int:
    """For one culprit that clearly breaks every case, or that lowers those counted as one by a quarter."""
    steps = math.ceil(1.5 * math.log2(edits))
    if exact:
        return steps + 2 + 2 * cases
    return 40 * steps + 200 if as_one else 3 * steps + 12 + 9 * cases


class Search:
    def __init__(self, edits: Edits, trials: Trials, error_rate: float) -> None:
        self._all = edits
        self._trials = trials
        self._error_rate = error_rate
        self._confirmations = 0
        self._explained: set[str] = set()
        # Cases that the old commit passes at times, but not clearly more often than the working tree.
        self._unclear: list[str] = []
        # The evidence for each answer.
        self.answers: dict[Answer, dict[Cases, Comparison]] = {}
        # Why each other case has none.
        self.unexplained: dict[str, str] = {}
        # The cases that an answer explains, but that do not pass with the culprits of all answers reverted.
        self.not_restored: list[str] = []
        # Why the search ended early.
        self.stopped: str | None = None

    @property
    def to_revert(self) -> Edits:
        return join(answer.to_revert for answer in self.answers)

    def run(self, cases: Sequence[str], *, as_one: bool = False) -> None:
        """`as_one` is for many cases that each fell too little to be followed alone."""
        try:
            if as_one and not self._trials.is_exact:
                self._explain(tuple(cases))
            else:
                self._explain_each(cases)
            self._check_together()
        except Stopped as stop:
            self.stopped = str(stop)
            self.unexplained |= {
                case: "Cannot tell: the search stopped early." for case in cases if self._is_open(case)
            }

    def _explain_each(self, cases: Sequence[str]) -> None:
        for case in cases:
            if self._is_open(case) and (answer := self._explain((case,))):
                others = [other for other in cases if self._is_open(other) or other in self._unclear]
                self._try_on(answer, [(other,) for other in others])
        if len(self._unclear) >= _FEWEST_TO_POOL and not self._trials.is_exact:
            self._explain(tuple(self._unclear))

    def _is_open(self, case: str) -> bool:
        return case not in self.unexplained and case not in self._explained

    def _explain(self, cases: Cases) -> Answer | None:
        ends = self._trials.compare(NOTHING, self._all, [cases], _ODDS_TO_SEARCH)[cases]
        if not ends.is_shown:
            self.unexplained = dict.fromkeys(cases, _describe_no_regression(ends)) | self.unexplained
            self._unclear += cases if len(cases) == 1 and ends.better["pass"] else ()
            return None
        reason = "Cannot tell: no edits were found whose reverting clearly helps."
        for odds in _STEP_ODDS:
            if odds != _STEP_ODDS[0]:
                # The first few trials may have made the regression look larger than it is.
                ends = self._trials.compare(NOTHING, self._all, [cases], odds)[cases]
                if not ends.is_shown:
                    break
            finder = CauseFinder(self._all, self._trials, cases, ends, odds)
            answer = finder.find()
            if finder.met_errors and len(split(answer.to_revert, HUNK)) > 1:
                reason = "Cannot tell: the trials of parts of the change ended in errors."
                break
            if self._confirm(answer, cases):
                return answer
        self.unexplained |= dict.fromkeys(cases, reason)
        return None

    def _confirm(self, answer: Answer, cases: Cases) -> bool:
        """Show that each blamed part matters, and that the case recovers without them all.

        The confirmations get 1/2, 1/6, 1/12 and so on of the error rate, which add up to all of it.
        """
        self._confirmations += 1
        odds = self._confirmations * (self._confirmations + 1) / self._error_rate
        for better, worse in [*self._further_contrasts(answer), (self._all - answer.to_revert, self._all)]:
            found = self._trials.compare(better, worse, [cases], odds)
            if not found[cases].is_shown:
                return False
        self._add(answer, found)
        return True

    def _try_on(self, answer: Answer, others: list[Cases]) -> None:
        found = self._trials.compare(self._all - answer.to_revert, self._all, others, 1 / self._error_rate)
        alike = {cases: comparison for cases, comparison in found.items() if comparison.is_shown}
        for contrast in self._further_contrasts(answer):
            for version, expected in zip(contrast, ("pass", "fail"), strict=True):
                outcomes = self._trials.classify(version, alike, _STEP_ODDS[0])
                alike = {cases: alike[cases] for cases in alike if outcomes[cases] == expected}
        self._add(answer, alike)

    def _further_contrasts(self, answer: Answer) -> list[tuple[Version, Version]]:
        return [each for each in answer.contrasts if each != (self._all - answer.to_revert, self._all)]

    def _add(self, answer: Answer, evidence: dict[Cases, Comparison]) -> None:
        self.answers.setdefault(answer, {}).update(evidence)
        explained = {case for cases in evidence for case in cases}
        self._explained |= explained
        self.unexplained = {case: why for case, why in self.unexplained.items() if case not in explained}
        self._unclear = [case for case in self._unclear if case not in explained]

    def _check_together(self) -> None:
        """Each answer was confirmed with only its own culprits reverted, but the patch reverts them all."""
        to_revert = self.to_revert
        for answer, evidence in self.answers.items():
            if answer.to_revert != to_revert:
                outcomes = self._trials.classify(self._all - to_revert, evidence, _STEP_ODDS[1])
                self.not_restored += [case for each in outcomes if outcomes[each] != "pass" for case in each]


def _describe_no_regression(ends: Comparison) -> str:
    old, new = ends.tallies
    if old.errors == old.trials:
        return "Cannot tell: the old commit could not run, or its trials ended in errors."
    if new.errors == new.trials:
        return "Cannot tell: the working tree's trials ended in errors."
    counts = f"the old commit passed {old.passed} of {old.trials}, and the working tree {new.passed}"
    if old.passed == new.passed == 0:
        return f"Fails without the change too, so the model or a service may have drifted: {counts}."
    return f"The regression did not clearly reproduce: {counts}."
