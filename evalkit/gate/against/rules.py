"""The verdict of `--against`. Floors, growth, metrics and errors count as they do against a baseline."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import fmean

from evalkit.core.result import Result, Tally, metric_names
from evalkit.core.run import Decision, Run
from evalkit.core.settings import GateSettings
from evalkit.gate.against.accepted import EVERYTHING, find_acceptance, how_to_accept, metric_key
from evalkit.gate.against.drift import describe_drift
from evalkit.gate.against.reruns import is_in_suite_test, settle_exactly
from evalkit.gate.against.sides import OldSide, gather_sides
from evalkit.gate.against.significance import DROP_TO_START, CaseTest, Levels, SuiteTest
from evalkit.gate.evidence import Evidence, is_gated
from evalkit.gate.limits import RunFinding
from evalkit.gate.notes import notes_on_cases
from evalkit.gate.rules import CaseFinding, Scenario
from evalkit.gate.verdict import give_verdict
from evalkit.text.words import percent, plural, shorten, some_of

# With more drops than this, one line for them all is suggested.
_MOST_LINES = 5
# A single pair that went the other way is mostly luck.
_TRIALS_TO_IMPROVE = 3


def decide_against(run: Run, old: OldSide, settings: GateSettings) -> Decision:
    """Give the verdict on a run that has had what `more_trials_against` asked for."""
    best = AgainstScenario(run, old, settings, optimistic=True)
    has_errors = any(sides.errors for sides in best.sides.values())
    worst = AgainstScenario(run, old, settings, optimistic=False) if has_errors else best
    decision = give_verdict(best, worst)
    # At the top, unless something there stops the merge.
    place = int(decision.verdict != "pass")
    reasons = (*decision.reasons[:place], *_describe_accepted(best), *decision.reasons[place:])
    notes = (*decision.notes, *_notes_on(best, decision), *notes_on_cases(best, decision.cases))
    return decision.model_copy(update={"reasons": reasons, "notes": notes})


class AgainstScenario(Scenario):
    def __init__(self, run: Run, old: OldSide, settings: GateSettings, *, optimistic: bool) -> None:
        self.old = old
        gather = partial(gather_sides, old_side=old, optimistic=optimistic)
        self.sides = {case.id: gather(case) for case in run.cases.values()}
        failed = sum(sides.has_failed and is_gated(sides.case) for sides in self.sides.values())
        self._levels = Levels.of(failed, old.run, settings)
        tested = [sides for sides in self.sides.values() if is_in_suite_test(sides.case, old)]
        self.paired_suite = SuiteTest(tested, self._levels.suite)
        # What each line of `accepted_drops` has let through.
        self.accepted: defaultdict[str, list[str]] = defaultdict(list)
        super().__init__(run, old.run, settings, can_rerun=True, renewing=False, optimistic=optimistic)

    @property
    def compared_with(self) -> str:
        return self.old.name

    def tally_before(self, evidence: Evidence) -> Tally | None:
        """With the reruns, which are all that the old side has of most cases."""
        return old.tally if (old := self.sides[evidence.case.id].old).results else None

    def list_errors_before(self) -> list[Result]:
        return [result for sides in self.sides.values() for result in sides.undecided]

    def _gather(self, *, optimistic: bool) -> list[Evidence]:
        evidence = super()._gather(optimistic=optimistic)
        for item in evidence:
            item.history = "compared"
        return evidence

    def _check_case(self, evidence: Evidence) -> CaseFinding:
        finding = self._test_case(evidence)
        key = find_acceptance(evidence.case, self.old.accepted)
        if key is None or finding.verdict == "pass" or evidence.must_always_pass:
            return finding
        self.accepted[key].append(evidence.case.id)
        return CaseFinding(finding.change, remark="the drop is accepted")

    def _test_case(self, evidence: Evidence) -> CaseFinding:
        sides = self.sides[evidence.case.id]
        if not (evidence.tally.failed and evidence.counts) or evidence.replay_broke:
            finding = super()._check_case(evidence)
            is_sure = self.exact or evidence.replay_fixed or len(sides.old.results) >= _TRIALS_TO_IMPROVE
            return finding if is_sure or finding.change != "improved" else CaseFinding("same")
        if evidence.must_always_pass:
            remark = super()._check_case(evidence).remark
            if sides.old.tally.failed:
                return CaseFinding("same", "fail", f"{remark}, though it fails on {self.old.name} too")
            return CaseFinding("regressed" if sides.old.tally.passed else "same", "fail", remark)
        match settle_exactly(sides) if self.exact else CaseTest(sides, self._levels.case).state():
            case "red":
                return CaseFinding("regressed", "fail")
            case "flaky":
                return CaseFinding("flaky", remark="it is flaky")
            case "clear":
                return CaseFinding("same")
        return CaseFinding("suspect", "inconclusive", "more trials would tell whether it got worse")

    def _check_suite(self) -> Iterator[RunFinding]:
        suite, counted = self.paired_suite, [self.sides[item.case.id] for item in self.counted]
        state = "clear" if self.exact else suite.state()
        if state == "red":
            pairs = suite.fresh.values()
            was = percent(fmean(pair.passed_before / pair.trials_before for pair in pairs))
            now = percent(fmean(pair.passed / pair.trials for pair in pairs))
            sentence = (
                f"Over {plural(len(pairs), 'case')}, {self.old.name} passed {was} and this passed {now}: "
                "more failures than chance explains."
            )
            yield RunFinding(
                "fail", sentence, tuple(c for c, pair in suite.fresh.items() if pair.difference < 0)
            )
        elif state == "open" and not _has_red_case(self):
            yield RunFinding(
                "inconclusive", "The pass rate looks lower, and more trials would tell if it is."
            )
        if drift := describe_drift(counted, self.old, exact=self.exact):
            # If the old side passes nothing at all, drift is why the verdict is open.
            passes = any(result.outcome == "pass" for result in self.old.run.results)
            yield RunFinding("pass" if passes else "inconclusive", drift)

    def _check_metrics(self, *, optimistic: bool) -> Iterator[RunFinding]:
        for finding in super()._check_metrics(optimistic=optimistic):
            keys = (metric_key(finding.metric), EVERYTHING) if finding.metric else ()
            key = next((key for key in keys if key in self.old.accepted), None)
            if key and finding.verdict != "pass":
                self.accepted[key].append(f"the metric {finding.metric}")
                finding = RunFinding("pass", finding.sentence.partition(" More trials")[0])
            yield finding

    def _check_gaps(self) -> Iterator[RunFinding]:
        gaps = list(super()._check_gaps())
        yield from (gap for gap in gaps if gap.verdict != "pass")
        results, name = self.old.run.results, self.old.name
        if not results or any(result.outcome == "pass" for result in results):
            return
        tried = [sides for sides in self.sides.values() if sides.old.results]
        if all(result.outcome == "error" or result.crashed_or_hung for result in results):
            yield RunFinding("inconclusive", f"{name} cannot run: {shorten(results[0].reason, 400)}")
        elif any(each.stored.passed and (each.is_described or not each.case.tally.passed) for each in tried):
            sentence = f"{name} passed no trial, though the baseline did, so nothing could be compared."
            yield RunFinding("inconclusive", sentence)
        else:
            yield RunFinding("pass", f"{name} passed no trial, so nothing could get worse.")


def _describe_accepted(scenario: AgainstScenario) -> Iterator[str]:
    for key, reason in scenario.old.accepted.items():
        if key == EVERYTHING:
            yield f"Accepted drop of any case, of the pass rate and of any metric: “{reason}”."
        elif dropped := scenario.accepted.get(key):
            yield f"Accepted drop of {some_of(dropped)}: “{reason}”."


def _notes_on(scenario: AgainstScenario, decision: Decision) -> Iterator[str]:
    old, cases = scenario.old, scenario.run.cases.values()
    known = {EVERYTHING, *scenario.run.cases, *(f"tag:{tag}" for case in cases for tag in case.tags)}
    known |= set(map(metric_key, metric_names(old.run.cases.values())))
    for key in old.accepted:
        if key not in known and not scenario.run.snapshot.partial:
            yield f"`accepted_drops` names {key!r}, which is no case, tag or metric here."
        elif key in known and key != EVERYTHING and key not in scenario.accepted:
            yield f"`accepted_drops` leaves {key!r} out of the gate, though no drop was shown."
    if decision.verdict == "fail" and (dropped := _find_keys_to_accept(scenario)):
        yield "`evalkit blame` finds the edit that did it."
        yield from map(how_to_accept, dropped if len(dropped) <= _MOST_LINES else [EVERYTHING])
    if scenario.accepted and old.baseline:
        yield (
            "The stored baseline still expects what was accepted, so a run without --against will be red. "
            'Renew it with this change: `evalkit baseline --accept "the reason"`.'
        )
    if decision.verdict == "pass" and not scenario.exact:
        yield (
            f"A drop of less than about {DROP_TO_START * 100:.0f} points in the pass rate, spread over "
            "the suite, could have been missed, and a larger one in a suite of few cases."
        )
    guided = any(sides.is_described and not sides.old_planned for sides in scenario.sides.values())
    how = "; the stored baseline chose which" if guided else ""
    yield f"{old.name} ran {plural(len(old.run.results), 'trial')} beside this run's{how}."


def _find_keys_to_accept(scenario: AgainstScenario) -> list[str]:
    if not scenario.exact and scenario.paired_suite.state() == "red" and not _has_red_case(scenario):
        return [EVERYTHING]
    cases = (item for item in scenario.evidence if not item.must_always_pass)
    metrics = (found.metric for found in scenario.findings if found.metric and found.verdict == "fail")
    red = (item.case.id for item in cases if scenario.cases[item.case.id].verdict == "fail")
    return [*red, *map(metric_key, metrics)]


def _has_red_case(scenario: AgainstScenario) -> bool:
    return any(found.verdict == "fail" for found in scenario.cases.values())
