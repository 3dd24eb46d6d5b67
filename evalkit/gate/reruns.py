"""Which further trials the gate needs before it can decide."""

from functools import partial

from evalkit.core.result import Purpose
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.gate.evidence import Evidence, gather_evidence
from evalkit.gate.rules import check_case
from evalkit.gate.significance import NewCaseTest, SuiteTest, SuspectTest, Thresholds, mostly_passed

# A case with this many errors is given up: whatever is down is likely to stay down.
MOST_ERRORS = 3
# Once a run is red, reruns only name the cases. They stop at one pass, or at this many if that is more.
_RERUNS_WHEN_RED = 500


def more_trials(
    run: Run, baseline: Run | None, settings: GateSettings, *, renewing: bool = False
) -> list[tuple[str, Purpose]]:
    """One entry for each trial to run. Add their results to `run` and ask again, until there is none."""
    if baseline is None or settings.gate == "exact" or run.snapshot.doubts:
        return []
    evidence_of = partial(gather_evidence, baseline=baseline, optimistic=True, renewing=renewing)
    failing = evidence_of(case for case in run.cases.values() if case.tally.failed)
    if not failing:
        return []
    thresholds = Thresholds.of(run, baseline, settings)

    def whole_suite() -> SuiteTest:
        return SuiteTest(evidence_of(run.cases.values()), thresholds, can_rerun=True)

    def a_case_is_red() -> bool:
        return any(check_case(item, thresholds).verdict == "fail" for item in failing)

    # Single cases come first: they cost little, and one that is red spares the extra passes.
    if reruns := [item.case.id for item in failing for _ in range(_count_reruns(item, thresholds))]:
        made = sum(result.purpose == "rerun" for item in failing for result in item.case.results)
        cap = made + len(reruns) if settings.max_reruns is None else settings.max_reruns
        enough = max(_RERUNS_WHEN_RED, len(run.cases))
        if made + len(reruns) > enough and (a_case_is_red() or whole_suite().state() == "red"):
            cap = min(cap, enough)
        return [(case, "rerun") for case in reruns[: max(cap - made, 0)]]

    if thresholds.passes == run.snapshot.trials or a_case_is_red():
        return []
    suite = whole_suite()
    wanted = not suite.replayed and suite.state() == "open"
    return [(item.case.id, "extra") for item in suite.cases] if wanted else []


def _count_reruns(evidence: Evidence, thresholds: Thresholds) -> int:
    test = _test_of(evidence, thresholds)
    if test is None or evidence.tally.trials >= thresholds.horizon:
        return 0
    state, errors = test.state(), evidence.case.tally.errors
    if not errors:
        return test.next_reruns() if state == "open" else 0
    # Its errors were counted as passes. It is settled only if it would be with them as failures, too.
    at_worst = test.with_passes_failed(errors).state()
    return int(errors < MOST_ERRORS and state != "red" and "open" in (state, at_worst))


def _test_of(evidence: Evidence, thresholds: Thresholds) -> NewCaseTest | SuspectTest | None:
    """None where no rerun could change what the case means."""
    if evidence.must_mostly_pass:
        return NewCaseTest(evidence.tally)
    pair = evidence.overall
    if not evidence.tested or pair is None or evidence.replayed or evidence.replay_broke:
        return None
    return SuspectTest(pair, thresholds) if mostly_passed(pair.passed_before, pair.trials_before) else None
