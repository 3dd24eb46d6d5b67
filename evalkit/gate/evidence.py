"""Each case beside its baseline, reduced to counts.

The gate is asked twice, so errors are settled here, one way or the other, and no rule meets one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evalkit.core.result import CaseResults, Result
from evalkit.core.run import Run
from evalkit.stats.paired import Pair

# `alone`: there is no baseline.
Standing = Literal["alone", "new", "edited", "compared"]


@dataclass(slots=True)
class Evidence:
    case: CaseResults
    before: CaseResults | None
    standing: Standing
    failed: bool

    # Trials that are independent of the baseline's, or None where there is none: the planned ones,
    # those and the extra passes, and all of them with the reruns.
    planned: Pair | None = None
    sampled: Pair | None = None
    overall: Pair | None = None
    # One of those came from a recording, so the case cannot be tried again.
    replayed: bool = False

    # Whether a replay of one of the baseline's own trials now ends otherwise.
    replay_broke: bool = False
    replay_mended: bool = False

    @property
    def counts(self) -> bool:
        """An open failure of the library is reported and nothing more."""
        return self.case.failure_status != "open"

    @property
    def always_gated(self) -> bool:
        """One failure is red, so the case needs no statistics."""
        return self.case.critical or self.case.failure_status in ("fixed", "reopened")

    @property
    def tested(self) -> bool:
        return self.planned is not None and self.case.failure_status is None and not self.case.critical


def gather(cases: Iterable[CaseResults], baseline: Run | None, *, hopeful: bool) -> list[Evidence]:
    """Hopeful: every error falls in the run's favour. Otherwise every error falls against it."""
    known = baseline.cases if baseline else {}
    passing = ("pass", "error") if hopeful else ("pass",)
    passing_before = ("pass",) if hopeful else ("pass", "error")
    gathered = []
    for case in cases:
        before = known.get(case.id)
        failed = False
        for result in case.results:
            failed |= result.outcome not in passing
        evidence = Evidence(case, before, _standing(case, before) if baseline else "alone", failed)
        if before and evidence.standing == "compared":
            _compare(evidence, before, passing, passing_before)
        gathered.append(evidence)
    return gathered


def original_of(result: Result, before: CaseResults) -> Result | None:
    """The baseline's trial of which this one is a replay."""
    if not result.replayed or result.recording is None:
        return None
    alike = [old for old in before.results if old.recording == result.recording]
    return min(alike, key=lambda old: old.trial != result.trial, default=None)


def _standing(case: CaseResults, before: CaseResults | None) -> Standing:
    if before is None or not before.results:
        return "new"
    same = case.task_digest == before.task_digest and case.scoring_digest == before.scoring_digest
    return "compared" if same else "edited"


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
            evidence.planned = _pooled(evidence.planned, trial)
            evidence.replayed |= result.replayed


def _pooled(so_far: Pair | None, trial: Pair) -> Pair:
    if so_far is None:
        return trial
    return Pair(trial.passed_before, trial.trials_before, so_far.passed + trial.passed, so_far.trials + 1)
