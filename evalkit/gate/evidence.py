"""Each case beside its baseline, reduced to counts.

The gate is asked twice, so errors are settled here, one way or the other, and no rule meets one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evalkit.core.result import CaseResults, Result, Tally
from evalkit.core.run import Run
from evalkit.stats.paired import Pair

# `alone`: there is no baseline.
Standing = Literal["alone", "new", "edited", "compared"]


@dataclass(slots=True)
class Evidence:
    case: CaseResults
    before: CaseResults | None
    standing: Standing
    # All its trials, with no errors among them.
    tally: Tally
    # The trials are to replace the baseline's, so only what got worse counts against them.
    renewing: bool = False

    # Trials that are independent of the baseline's, or None where there is none: the planned ones,
    # those and the extra passes, and all of them with the reruns.
    planned: Pair | None = None
    sampled: Pair | None = None
    overall: Pair | None = None
    # The planned ones all came from recordings, so the case cannot be tried again.
    replayed: bool = False

    # Whether a replay of one of the baseline's own trials now ends otherwise.
    replay_broke: bool = False
    replay_mended: bool = False

    @property
    def failed(self) -> bool:
        return self.tally.failed > 0

    @property
    def counts(self) -> bool:
        """An open failure of the library is reported and nothing more."""
        return self.case.failure_status != "open"

    @property
    def always_gated(self) -> bool:
        """One failure is red, so the case needs no statistics."""
        if not (self.case.critical or self.case.failure_status in ("fixed", "reopened")):
            return False
        if not self.renewing:
            return True
        return self.standing == "compared" and self.before is not None and not self.before.tally.failed

    @property
    def tested(self) -> bool:
        """It takes part in the tests of the suite and of suspects."""
        return self.planned is not None and self.counts and not self.always_gated

    @property
    def must_mostly_pass(self) -> bool:
        """It has no history, and takes the test of new cases."""
        is_new = self.standing in ("new", "edited")
        return is_new and self.counts and not self.always_gated and not self.renewing


def gather(
    cases: Iterable[CaseResults], baseline: Run | None, *, hopeful: bool, renewing: bool = False
) -> list[Evidence]:
    """Hopeful: every error falls in the run's favour. Otherwise every error falls against it."""
    known = baseline.cases if baseline else {}
    passing = ("pass", "error") if hopeful else ("pass",)
    passing_before = ("pass",) if hopeful else ("pass", "error")
    gathered = []
    for case in cases:
        before, tally = known.get(case.id), case.tally
        if tally.errors:
            passed = tally.passed + tally.errors * hopeful
            tally = Tally(passed, tally.trials - passed)
        standing = _standing(case, before, renewing) if baseline else "alone"
        evidence = Evidence(case, before, standing, tally, renewing)
        if before and standing == "compared":
            _compare(evidence, before, passing, passing_before)
        gathered.append(evidence)
    return gathered


def original_of(result: Result, before: CaseResults) -> Result | None:
    """The baseline's trial of which this one is a replay."""
    if not result.replayed or result.recording is None:
        return None
    alike = [old for old in before.results if old.recording == result.recording]
    return min(alike, key=lambda old: old.trial != result.trial, default=None)


def _standing(case: CaseResults, before: CaseResults | None, renewing: bool) -> Standing:
    if before is None or not before.results:
        return "new"
    # Old trials that could not be scored again still count, or a change of scoring would hide a fall.
    same_scoring = renewing or case.scoring_digest == before.scoring_digest
    return "compared" if same_scoring and case.task_digest == before.task_digest else "edited"


def _compare(
    evidence: Evidence, before: CaseResults, passing: tuple[str, ...], passing_before: tuple[str, ...]
) -> None:
    earlier = [old.outcome in passing_before for old in before.results if old.purpose != "rerun"]
    passed_before, trials_before = sum(earlier), len(earlier)
    for result in evidence.case.results:
        passed = result.outcome in passing
        if result.replayed and (original := original_of(result, before)):
            had_passed = original.outcome in passing_before
            evidence.replay_broke |= had_passed and not passed
            evidence.replay_mended |= passed and not had_passed
            continue
        if not earlier:
            continue
        trial = Pair(passed_before, trials_before, int(passed), 1)
        evidence.overall = _pooled(evidence.overall, trial)
        if result.purpose != "rerun":
            evidence.sampled = _pooled(evidence.sampled, trial)
        if result.purpose == "planned":
            evidence.replayed = result.replayed and (evidence.replayed or evidence.planned is None)
            evidence.planned = _pooled(evidence.planned, trial)


def _pooled(so_far: Pair | None, trial: Pair) -> Pair:
    if so_far is None:
        return trial
    return Pair(trial.passed_before, trial.trials_before, so_far.passed + trial.passed, so_far.trials + 1)
