"""Each case's trials, counted beside the baseline's.

Errors are counted here either for the run or against it, so no rule has to deal with one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evalkit.core.result import CaseResults, Result, Tally
from evalkit.core.run import Run
from evalkit.stats.paired import Pair

History = Literal["no baseline", "new", "edited", "compared"]


@dataclass(slots=True)
class Evidence:
    case: CaseResults
    before: CaseResults | None
    history: History
    # All its trials, with each error counted as a pass or as a failure.
    tally: Tally
    # The trials are to replace the baseline's, so only what got worse counts against them.
    renewing: bool = False

    # The trials that are independent of the baseline's, or None where there is none: the planned ones,
    # those and the extra passes, and all of them with the reruns.
    planned: Pair | None = None
    sampled: Pair | None = None
    overall: Pair | None = None
    # The planned trials all came from recordings, so the case cannot be tried again.
    replayed: bool = False

    # A replay of one of the baseline's own trials now fails where it passed, or passes where it failed.
    replay_broke: bool = False
    replay_fixed: bool = False

    @property
    def counts(self) -> bool:
        return is_gated(self.case)

    @property
    def must_always_pass(self) -> bool:
        """One failure is red, so the case needs no statistics."""
        if not must_always_pass(self.case):
            return False
        if not self.renewing:
            return True
        return self.history == "compared" and self.before is not None and not self.before.tally.failed

    @property
    def must_mostly_pass(self) -> bool:
        """It has no history, and takes the test of a new case."""
        is_new = self.history in ("new", "edited")
        return is_new and self.counts and not self.must_always_pass and not self.renewing

    @property
    def tested(self) -> bool:
        """It takes part in the tests of the suite and of suspects."""
        return self.planned is not None and self.counts and not self.must_always_pass


def is_gated(case: CaseResults) -> bool:
    """False for an open failure of the library, which is only reported."""
    return case.failure_status != "open"


def must_always_pass(case: CaseResults) -> bool:
    return case.critical or case.failure_status in ("fixed", "reopened")


def gather_evidence(
    cases: Iterable[CaseResults], baseline: Run | None, *, optimistic: bool, renewing: bool
) -> list[Evidence]:
    """If `optimistic`, errors are passes in the run and failures in the baseline. Otherwise the reverse."""
    gathered = []
    for case in cases:
        before, tally = baseline.cases.get(case.id) if baseline else None, case.tally
        if tally.errors:
            passed = tally.passed + tally.errors * optimistic
            tally = Tally(passed, tally.trials - passed)
        history = _history(case, before, renewing) if baseline else "no baseline"
        evidence = Evidence(case, before, history, tally, renewing)
        if before and history == "compared":
            _pair_trials(evidence, before, optimistic)
        gathered.append(evidence)
    return gathered


def original_of(result: Result, before: CaseResults) -> Result | None:
    """The baseline's trial of which this one is a replay."""
    if not result.replayed or result.recording is None:
        return None
    alike = [old for old in before.results if old.recording == result.recording]
    return min(alike, key=lambda old: old.trial != result.trial, default=None)


def originals_of(results: list[Result], before: CaseResults) -> list[Result] | None:
    """The baseline's trials that these replay. None unless every one is a replay."""
    originals = [original for result in results if (original := original_of(result, before))]
    return originals if len(originals) == len(results) else None


def _history(case: CaseResults, before: CaseResults | None, renewing: bool) -> History:
    if before is None or not before.results:
        return "new"
    # Old trials that could not be scored again still count, or a change of scoring would hide a fall.
    same_scoring = renewing or case.scoring_digest == before.scoring_digest
    return "compared" if same_scoring and case.task_digest == before.task_digest else "edited"


def _pair_trials(evidence: Evidence, before: CaseResults, optimistic: bool) -> None:
    passing = ("pass", "error") if optimistic else ("pass",)
    passing_before = ("pass",) if optimistic else ("pass", "error")
    earlier = [old.outcome in passing_before for old in before.results if old.purpose != "rerun"]
    passed_before, trials_before = sum(earlier), len(earlier)
    for result in evidence.case.results:
        passed = result.outcome in passing
        if result.replayed and (original := original_of(result, before)):
            had_passed = original.outcome in passing_before
            evidence.replay_broke |= had_passed and not passed
            evidence.replay_fixed |= passed and not had_passed
            continue
        if not earlier:
            continue
        trial = Pair(passed_before, trials_before, int(passed), 1)
        evidence.overall = _pool(evidence.overall, trial)
        if result.purpose != "rerun":
            evidence.sampled = _pool(evidence.sampled, trial)
        if result.purpose == "planned":
            evidence.replayed = result.replayed and (evidence.replayed or evidence.planned is None)
            evidence.planned = _pool(evidence.planned, trial)


def _pool(so_far: Pair | None, trial: Pair) -> Pair:
    if so_far is None:
        return trial
    return Pair(trial.passed_before, trial.trials_before, so_far.passed + trial.passed, so_far.trials + 1)
