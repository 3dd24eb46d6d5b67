"""The gate asked once, with every error settled one way."""

from collections.abc import Iterator
from statistics import fmean

from evalkit.core.decision import Verdict
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.core.words import percent, plural, some_of
from evalkit.gate.budget import Budget
from evalkit.gate.evidence import gather
from evalkit.gate.floors import check_floors
from evalkit.gate.growth import check_growth
from evalkit.gate.rulings import Rules, rule_on
from evalkit.gate.suite import SuiteTest
from evalkit.gate.words import Finding


class Assessment:
    def __init__(
        self,
        run: Run,
        baseline: Run | None,
        settings: GateSettings,
        *,
        can_rerun: bool,
        renewing: bool,
        hopeful: bool,
    ) -> None:
        self.run, self.baseline, self.settings = run, baseline, settings
        self.can_rerun, self.renewing = can_rerun, renewing
        self.evidence = gather(run.cases.values(), baseline, hopeful=hopeful, renewing=renewing)
        self.counted = [item for item in self.evidence if item.counts]
        known = baseline.cases if baseline and not (run.snapshot.partial or renewing) else {}
        self.removed = [case for case in known.values() if case.id not in run.cases]
        counted_cases = [item.case for item in self.counted]
        floors, self._floored = check_floors(counted_cases, run.snapshot, settings, hopeful=hopeful)

        budget = Budget.of(run, baseline, settings)
        self.rules = Rules(budget, settings.gate == "exact", not baseline and not self._floored)
        self.rulings = {item.case.id: rule_on(item, self.rules) for item in self.evidence}
        self.suite = SuiteTest(self.evidence, budget, can_rerun=can_rerun)

        # What is not about one case alone.
        if renewing:
            self.findings = [*self._suite(), *(found for found in self._growth() if found.verdict == "fail")]
        else:
            self.findings = [*self._suite(), *floors, *self._growth(), *self._gaps(), *self._vanished()]
        if run.snapshot.shard:
            self.findings = [_left_to_the_merge(finding) for finding in self.findings]
        verdicts = {ruling.verdict for ruling in self.rulings.values()}
        verdicts |= {finding.verdict for finding in self.findings}
        self.verdict: Verdict = (
            "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"
        )

    def _suite(self) -> Iterator[Finding]:
        state = "steady" if self.rules.exact else self.suite.state()
        if state == "steady":
            return
        pairs = self.suite.pairs
        before = fmean(pair.passed_before / pair.trials_before for pair in pairs)
        now = fmean(pair.passed / pair.trials for pair in pairs)
        change = (
            f"Over {plural(len(pairs), 'case')}, the pass rate went from {percent(before)} to {percent(now)}"
        )
        if state == "dropped":
            down = (item.case.id for item in self.suite.cases if item.sampled and item.sampled.difference < 0)
            yield Finding("fail", f"{change}: more failures than chance explains.", tuple(down))
        elif not any(ruling.verdict == "fail" for ruling in self.rulings.values()):
            lack = "a replay has no other pass to give"
            if not self.suite.replayed:
                lack = f"up to {plural(self.suite.passes_left, 'more trial')} of every case would settle it"
            yield Finding("inconclusive", f"{change}. That may be chance, and {lack}.")

    def _growth(self) -> Iterator[Finding]:
        for measure, limit in self.settings.max_growth.items():
            if self.baseline:
                yield check_growth(self.evidence, measure, limit)
            else:
                yield Finding("pass", f"Growth in {measure} was not judged, since there is no baseline.")

    def _gaps(self) -> Iterator[Finding]:
        """Ways in which a run would pass only because there was nothing to fail it."""
        planned = self.run.snapshot.trials
        if short := [item.case.id for item in self.counted if len(item.case.results) < planned]:
            sentence = f"Planned trials are missing for {plural(len(short), 'case')}: {some_of(short)}."
            yield Finding("inconclusive", sentence, tuple(short))
        elif not self.counted:
            why = "every case is an open failure" if self.evidence else "there is no case"
            yield Finding("inconclusive", f"Nothing was gated: {why}.")
        elif self.baseline and not self._floored and not self._anything_passed():
            yield from self._never_passed()

    def _vanished(self) -> Iterator[Finding]:
        if ids := [case.id for case in self.removed]:
            sentence = f"The suite has lost {plural(len(ids), 'case')} of the baseline: {some_of(ids)}."
            yield Finding("inconclusive", sentence, tuple(ids))

    def _anything_passed(self) -> bool:
        sides = (side for item in self.counted for side in (item.case, item.before) if side)
        return any(side.tally.failed < side.tally.trials for side in sides)

    def _never_passed(self) -> Iterator[Finding]:
        """Wrong answers that stay wrong are no regression. An agent that never finishes was never tried."""
        if self.run.snapshot.partial or not all(item.before for item in self.counted):
            return
        if all(result.crashed_or_hung for item in self.counted for result in item.case.results):
            yield Finding("inconclusive", "Nothing was gated: the agent crashed or hung in every trial.")
        else:
            yield Finding("pass", "No trial passed, here or in the baseline, so nothing could get worse.")


def _left_to_the_merge(finding: Finding) -> Finding:
    """The other shards may make up for it, and a second test of the suite would spend `alpha` twice."""
    if finding.verdict == "pass":
        return finding
    sentence = f"{finding.sentence} This is one shard: `evalkit merge` decides for the whole."
    return Finding("inconclusive", sentence, finding.cases)
