"""The gate's rules: what each case, and the run as a whole, means for the verdict."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from evalkit.core.result import Result, Tally
from evalkit.core.run import Change, Run, Verdict
from evalkit.core.settings import GateSettings
from evalkit.gate.evidence import Evidence, gather_evidence
from evalkit.gate.limits import RunFinding, check_floors, check_growth
from evalkit.gate.metrics import check_metrics
from evalkit.gate.significance import NewCaseTest, SuiteTest, SuspectTest, Thresholds
from evalkit.stats.paired import Pair
from evalkit.stats.sequential import log_likelihood_ratio
from evalkit.text.words import percent, plural, some_of

# A rise with this ratio is about one chance in a hundred. It gates nothing, so it needs no share of alpha.
_CLEAR_RISE = -2.7
_TOO_FEW = "the baseline has too few trials to prove a change"


class CaseFinding(NamedTuple):
    """What the rules say of one case, taken alone."""

    change: Change | None
    verdict: Verdict = "pass"
    # Follows the case's counts in its sentence.
    remark: str = ""


class Scenario:
    """Every rule applied to a run, with all errors counted for it (`optimistic`) or all against it."""

    def __init__(
        self,
        run: Run,
        baseline: Run | None,
        settings: GateSettings,
        *,
        can_rerun: bool,
        renewing: bool,
        optimistic: bool,
    ) -> None:
        self.run, self.baseline, self.settings = run, baseline, settings
        self.can_rerun, self.renewing, self.exact = can_rerun, renewing, settings.gate == "exact"
        self.evidence = self._gather(optimistic=optimistic)
        self.counted = [item for item in self.evidence if item.counts]
        known = baseline.cases if baseline and not (run.snapshot.partial or renewing) else {}
        self.removed = [case for case in known.values() if case.id not in run.cases]
        self.thresholds = Thresholds.of(run, baseline, settings)
        self.suite = SuiteTest(self.evidence, self.thresholds, can_rerun=can_rerun)

        counted_cases = [item.case for item in self.counted]
        floors, self._has_floor = check_floors(counted_cases, run.snapshot, settings, optimistic=optimistic)
        self.all_must_pass = not baseline and not self._has_floor
        self.cases = {item.case.id: self._check_case(item) for item in self.evidence}

        self.findings = [*self._check_suite(), *self._check_metrics(optimistic=optimistic)]
        if renewing:
            self.findings += (found for found in self._check_growth() if found.verdict == "fail")
        else:
            self.findings += [*floors, *self._check_growth(), *self._check_gaps(), *self._check_removed()]
        if run.snapshot.shard:
            self.findings = [_leave_to_merge(finding) for finding in self.findings]
        verdicts = {found.verdict for found in self.cases.values()} | {f.verdict for f in self.findings}
        self.verdict: Verdict = (
            "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"
        )

    @property
    def compared_with(self) -> str:
        return "the baseline"

    def tally_before(self, evidence: Evidence) -> Tally | None:
        return Tally.of(evidence.before.samples) if evidence.before else None

    def list_errors_before(self) -> list[Result]:
        return [each for each in self.baseline.results if each.outcome == "error"] if self.baseline else []

    def _gather(self, *, optimistic: bool) -> list[Evidence]:
        cases = self.run.cases.values()
        return gather_evidence(cases, self.baseline, optimistic=optimistic, renewing=self.renewing)

    def _check_case(self, evidence: Evidence) -> CaseFinding:
        return check_case(evidence, self.thresholds, exact=self.exact, all_must_pass=self.all_must_pass)

    def _check_metrics(self, *, optimistic: bool) -> Iterator[RunFinding]:
        return check_metrics(
            self.counted,
            self.run.snapshot,
            self.baseline,
            self.settings,
            self.thresholds.metrics_alpha,
            optimistic=optimistic,
            renewing=self.renewing,
        )

    def _check_suite(self) -> Iterator[RunFinding]:
        state = "clear" if self.exact else self.suite.state()
        if state == "clear":
            return
        pairs = self.suite.pairs
        before = fmean(pair.passed_before / pair.trials_before for pair in pairs)
        now = fmean(pair.passed / pair.trials for pair in pairs)
        change = (
            f"Over {plural(len(pairs), 'case')}, the pass rate went from {percent(before)} to {percent(now)}"
        )
        if state == "red":
            down = (item.case.id for item in self.suite.cases if item.sampled and item.sampled.difference < 0)
            yield RunFinding("fail", f"{change}: more failures than chance explains.", tuple(down))
        elif not any(found.verdict == "fail" for found in self.cases.values()):
            lack = "a replay has no other pass to give"
            if not self.suite.replayed:
                lack = f"up to {plural(self.suite.passes_left, 'more trial')} of every case would settle it"
            yield RunFinding("inconclusive", f"{change}. That may be chance, and {lack}.")

    def _check_growth(self) -> Iterator[RunFinding]:
        for measure, limit in self.settings.max_growth.items():
            if self.baseline:
                yield check_growth(self.evidence, measure, limit)
            else:
                yield RunFinding("pass", f"Growth in {measure} was not judged, since there is no baseline.")

    def _check_gaps(self) -> Iterator[RunFinding]:
        """A run must not pass only because nothing was there to fail it."""
        planned = self.run.snapshot.trials
        if short := [item.case.id for item in self.counted if len(item.case.results) < planned]:
            sentence = f"Planned trials are missing for {plural(len(short), 'case')}: {some_of(short)}."
            yield RunFinding("inconclusive", sentence, tuple(short))
        elif not self.counted:
            why = "every case is an open failure" if self.evidence else "there is no case"
            yield RunFinding("inconclusive", f"Nothing was gated: {why}.")
        elif self.baseline and not self._has_floor and not self._anything_passed():
            yield from self._check_never_passed()

    def _check_removed(self) -> Iterator[RunFinding]:
        if ids := [case.id for case in self.removed]:
            sentence = f"The suite has lost {plural(len(ids), 'case')} of the baseline: {some_of(ids)}."
            yield RunFinding("inconclusive", sentence, tuple(ids))

    def _anything_passed(self) -> bool:
        sides = (side for item in self.counted for side in (item.case, item.before) if side)
        return any(side.tally.failed < side.tally.trials for side in sides)

    def _check_never_passed(self) -> Iterator[RunFinding]:
        """Wrong answers that stay wrong are no regression. An agent that never finishes was never tried."""
        if self.run.snapshot.partial or not all(item.before for item in self.counted):
            return
        if all(result.crashed_or_hung for item in self.counted for result in item.case.results):
            yield RunFinding("inconclusive", "Nothing was gated: the agent crashed or hung in every trial.")
        else:
            yield RunFinding("pass", "No trial passed, here or in the baseline, so nothing could get worse.")


def _leave_to_merge(finding: RunFinding) -> RunFinding:
    """One shard cannot fail the suite: others may make up for it, and `alpha` would be spent twice."""
    if finding.verdict == "pass":
        return finding
    sentence = f"{finding.sentence} This is one shard: `evalkit merge` decides for the whole."
    return RunFinding("inconclusive", sentence, finding.cases)


def check_case(
    evidence: Evidence, thresholds: Thresholds, *, exact: bool = False, all_must_pass: bool = False
) -> CaseFinding:
    """`all_must_pass` holds where there is neither a baseline nor a floor."""
    history = evidence.history
    change = (
        _improvement(evidence) if history == "compared" else None if history == "no baseline" else history
    )
    if not evidence.tally.failed:
        return CaseFinding(change)
    if not evidence.counts:
        return CaseFinding(change, remark="it is an open failure, which does not count")
    if evidence.must_always_pass:
        kind = "critical case" if evidence.case.critical else f"{evidence.case.failure_status} failure"
        return CaseFinding(
            "regressed" if _broke(evidence) else change, "fail", f"a {kind} must pass every trial"
        )
    if history == "no baseline":
        return CaseFinding(None, "fail" if all_must_pass else "pass")
    if history != "compared":
        return _check_new(evidence, history, exact) if evidence.must_mostly_pass else CaseFinding(change)
    if evidence.replay_broke:
        return CaseFinding("regressed", "fail", "a replay of a trial that passed now fails")
    if exact or evidence.overall is None:
        return CaseFinding("regressed", "fail") if _broke(evidence) else CaseFinding(change)
    return _check_suspect(evidence, evidence.overall, thresholds) or CaseFinding(change)


def _broke(evidence: Evidence) -> bool:
    """By the exact rule: the case always passed, and now it does not."""
    pair = evidence.overall
    always_passed = pair is not None and pair.passed_before == pair.trials_before
    return evidence.replay_broke or (always_passed and evidence.tally.failed > 0)


def _improvement(evidence: Evidence) -> Change:
    pair = evidence.sampled
    if pair is None or pair.passed * pair.trials_before <= pair.passed_before * pair.trials:
        return "improved" if evidence.replay_fixed else "same"
    fixed = pair.passed_before == 0 and not evidence.tally.failed
    return "improved" if fixed or log_likelihood_ratio(pair) <= _CLEAR_RISE else "same"


def _check_new(evidence: Evidence, change: Change, exact: bool) -> CaseFinding:
    rule, test = f"{'a new' if change == 'new' else 'an edited'} case must pass", NewCaseTest(evidence.tally)
    if exact:
        return CaseFinding(change, "fail", rule)
    match test.state():
        case "clear":
            return CaseFinding(change)
        case "red":
            return CaseFinding(change, "fail", f"{rule} more often than it fails")
    return CaseFinding(change, "inconclusive", f"{rule} more often than it fails; {_how_to_settle(test)}")


def _check_suspect(evidence: Evidence, pair: Pair, thresholds: Thresholds) -> CaseFinding | None:
    test = SuspectTest(pair, thresholds)
    match test.state():
        case "clear":
            return None
        case "red":
            return CaseFinding("regressed", "fail")
        case "flaky":
            return CaseFinding("flaky", remark="it is flaky")
        case "unprovable":
            return CaseFinding("suspect", "inconclusive", _TOO_FEW)
    if evidence.replayed:
        # The recording is not the baseline's, and a replay gives no second trial to weigh it against.
        if _broke(evidence):
            return CaseFinding("regressed", "fail", "a replayed trial is compared exactly")
        return CaseFinding("suspect", "inconclusive", "a replayed trial cannot be rerun")
    if all(result.outcome == "error" for result in evidence.case.results):
        return CaseFinding("suspect", "inconclusive")
    return CaseFinding("suspect", "inconclusive", _how_to_settle(test))


def _how_to_settle(test: NewCaseTest | SuspectTest) -> str:
    """Such as "2 more trials would clear it if they pass, and 8 more would turn it red if they fail"."""
    passes, failures = test.passes_to_clear(), test.failures_to_prove()
    clear = "1 more trial would clear it if it passes"
    if passes > 1:
        clear = f"{passes} more trials would clear it if they pass"
    if failures is None:
        return f"{clear}, but {_TOO_FEW}"
    return f"{clear}, and {failures} more would turn it red if {'it fails' if failures == 1 else 'they fail'}"
