"""Runs trials of parts of a change, as many as it takes to tell a real difference from noise."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from evalkit.blame.lines import Edit
from evalkit.core.result import Tally

# The old commit with these edits made.
Version = frozenset[Edit]
# One case, or several that take turns and are counted as one.
Cases = tuple[str, ...]
# `cannot run`: the version did not load, or crashed in a way that the working tree does not.
Outcome = Literal["pass", "fail", "error", "cannot run"]
# Runs one trial for each version and case id. May raise `Stopped`.
RunTrials = Callable[[Sequence[tuple[Version, str]]], list[Outcome]]

# For one case, and for several counted as one: the smallest difference in pass rate that is looked for,
# and the most trials that one question gets of one version.
_SMALLEST_GAP = {False: 0.4, True: 0.15}
_MOST_TRIALS = {False: 40, True: 200}
# A version is given up after this many trials, if none of them passed or failed.
_TRIES = 3
_PAIRS_AT_FIRST = 3


class Stopped(Exception):
    """No further trial may run. The message says why."""


@dataclass
class Comparison:
    """Pairs of trials of two versions, as a bet that the first passes more often.

    Where it does not, `odds` has a mean of at most 1 after any number of pairs. So the chance that it ever
    reaches 20 is at most 1 in 20 (Ville's inequality), however often it is looked at.
    """

    better: Counter[Outcome] = field(default_factory=Counter)
    worse: Counter[Outcome] = field(default_factory=Counter)
    odds: float = 1.0
    is_shown: bool = False

    def add(self, better: Outcome, worse: Outcome) -> None:
        if {better, worse} <= {"pass", "fail"}:
            high, low = self.rates
            middle = (high + low) / 2
            for outcome, rate in ((better, max(high, middle)), (worse, min(low, middle))):
                self.odds *= rate / middle if outcome == "pass" else (1 - rate) / (1 - middle)
        self.better[better] += 1
        self.worse[worse] += 1

    @property
    def rates(self) -> tuple[float, float]:
        """Both pass rates, drawn towards those of a clear regression while there are few trials."""
        better, worse = self.tallies
        return (
            (better.passed + 1.8) / (better.passed + better.failed + 2),
            (worse.passed + 0.2) / (worse.passed + worse.failed + 2),
        )

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        return _tally(self.better), _tally(self.worse)

    def rules_out(self, gap: float) -> bool:
        """Whether the difference is two standard errors short of `gap`."""
        counts = [(each.passed + 0.5, each.passed + each.failed + 1) for each in self.tallies]
        rates = [(passed / trials, trials) for passed, trials in counts]
        error = math.sqrt(sum(rate * (1 - rate) / trials for rate, trials in rates))
        return rates[0][0] - rates[1][0] + 2 * error < gap


class Trials:
    """Keeps every outcome, so that a question asked again costs only the trials that it lacks."""

    def __init__(self, run: RunTrials, *, exact: bool) -> None:
        """With `exact`, one trial of a version decides."""
        self._run = run
        self.is_exact = exact
        self._seen: dict[tuple[Version, Cases], Counter[Outcome]] = defaultdict(Counter)

    def compare(
        self, better: Version, worse: Version, subjects: Iterable[Cases], odds: float
    ) -> dict[Cases, Comparison]:
        """Test on fresh trials whether `better` passes more often. It is wrongly shown 1 time in `odds`."""
        found = {cases: Comparison() for cases in subjects}
        undecided, size = list(found), 1 if self.is_exact else _PAIRS_AT_FIRST
        while undecided:
            turns = [
                (cases, cases[(found[cases].better.total() + ahead) % len(cases)])
                for cases in undecided
                for ahead in range(max(size, len(cases)))
            ]
            outcomes = self._run([(version, case) for _, case in turns for version in (better, worse)])
            for (cases, _), one, other in zip(turns, outcomes[::2], outcomes[1::2], strict=True):
                found[cases].add(one, other)
                self._seen[better, cases][one] += 1
                self._seen[worse, cases][other] += 1
            for cases in undecided:
                found[cases].is_shown = found[cases].odds > 1 if self.is_exact else found[cases].odds >= odds
            undecided, size = [cases for cases in undecided if self._needs_more(cases, found[cases])], 1
        return found

    def _needs_more(self, cases: Cases, comparison: Comparison) -> bool:
        is_pooled = len(cases) > 1
        return not (
            self.is_exact
            or comparison.is_shown
            or any(each.errors == each.trials for each in comparison.tallies)
            or comparison.better.total() >= _MOST_TRIALS[is_pooled]
            or comparison.rules_out(_SMALLEST_GAP[is_pooled])
        )

    def classify(self, version: Version, rates: dict[Cases, Comparison], odds: float) -> dict[Cases, Outcome]:
        """Whether the version passes like the better side or fails like the worse: Wald's sequential test."""
        while True:
            found = {cases: self._weigh(version, cases, rates[cases], odds) for cases in rates}
            turns = [
                (cases, cases[(self._seen[version, cases].total() + ahead) % len(cases)])
                for cases, (_, more) in found.items()
                for ahead in range(more)
            ]
            if not turns:
                return {cases: outcome for cases, (outcome, _) in found.items()}
            outcomes = self._run([(version, case) for _, case in turns])
            for (cases, _), outcome in zip(turns, outcomes, strict=True):
                self._seen[version, cases][outcome] += 1

    def _weigh(self, version: Version, cases: Cases, ends: Comparison, odds: float) -> tuple[Outcome, int]:
        """The likelier answer so far, and the fewest further trials that could settle it."""
        seen = self._seen[version, cases]
        if not (seen["pass"] or seen["fail"]):
            tries = 1 if self.is_exact else _TRIES
            return "error" if seen["error"] else "cannot run", tries - seen.total()
        high, low = ends.rates
        steps = math.log(high / low), math.log((1 - low) / (1 - high))
        ratio = seen["pass"] * steps[0] - seen["fail"] * steps[1]
        more = math.ceil((math.log(odds) - abs(ratio)) / max(*steps, 0.01))
        room = 0 if self.is_exact else _MOST_TRIALS[len(cases) > 1] - seen.total()
        return "pass" if ratio > 0 else "fail", min(more, room)


def _tally(outcomes: Counter[Outcome]) -> Tally:
    return Tally(outcomes["pass"], outcomes["fail"], outcomes["error"] + outcomes["cannot run"])
