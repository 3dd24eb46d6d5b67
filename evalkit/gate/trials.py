"""Which further trials the gate needs before it can decide."""

from functools import partial

from evalkit.core.result import Purpose, Tally
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.gate import new_cases, suspects
from evalkit.gate.budget import Budget
from evalkit.gate.evidence import Evidence, gather
from evalkit.gate.rulings import Rules, rule_on
from evalkit.gate.suite import SuiteTest

# A case with this many errors is given up: whatever is down is likely to stay down.
_MOST_ERRORS = 3
# Once a run is red, reruns only put names to it. They stop at one pass, or at this many if that is more.
_RERUNS_WHEN_RED = 500


def more_trials(
    run: Run, baseline: Run | None, settings: GateSettings, *, renewing: bool = False
) -> list[tuple[str, Purpose]]:
    """One entry for each trial to run. Add their results to `run` and ask again, until there is none."""
    if baseline is None or settings.gate == "exact" or run.snapshot.doubts:
        return []
    evidence_of = partial(gather, baseline=baseline, hopeful=True, renewing=renewing)
    failing = evidence_of(case for case in run.cases.values() if case.tally.failed)
    if not failing:
        return []
    budget = Budget.of(run, baseline, settings)

    def whole_suite() -> SuiteTest:
        return SuiteTest(evidence_of(run.cases.values()), budget, can_rerun=True)

    def a_case_is_red() -> bool:
        return any(rule_on(item, Rules(budget, exact=False)).verdict == "fail" for item in failing)

    # Single cases come first: they cost little, and one that is red spares the extra passes.
    if reruns := [item.case.id for item in failing for _ in range(_reruns_of(item, budget))]:
        made = sum(result.purpose == "rerun" for item in failing for result in item.case.results)
        cap = made + len(reruns) if settings.max_reruns is None else settings.max_reruns
        enough = max(_RERUNS_WHEN_RED, len(run.cases))
        if made + len(reruns) > enough and (a_case_is_red() or whole_suite().state() == "dropped"):
            cap = min(cap, enough)
        return [(case, "rerun") for case in reruns[: max(cap - made, 0)]]

    if budget.passes == run.snapshot.trials or a_case_is_red():
        return []
    suite = whole_suite()
    wanted = not suite.replayed and suite.state() == "thin"
    return [(item.case.id, "extra") for item in suite.cases] if wanted else []


def _reruns_of(evidence: Evidence, budget: Budget) -> int:
    if evidence.tally.trials >= budget.horizon:
        return 0
    if evidence.must_mostly_pass:
        return _reruns_of_new(evidence)
    return _reruns_of_suspect(evidence, budget) if evidence.tested else 0


def _reruns_of_new(evidence: Evidence) -> int:
    tally, errors = evidence.tally, evidence.case.tally.errors
    state = new_cases.state_of(tally)
    if not errors:
        return new_cases.next_reruns(tally) if state == "open" else 0
    at_worst = new_cases.state_of(Tally(tally.passed - errors, tally.failed + errors))
    return int(errors < _MOST_ERRORS and state != "failing" and "open" in (state, at_worst))


def _reruns_of_suspect(evidence: Evidence, budget: Budget) -> int:
    pair, errors = evidence.overall, evidence.case.tally.errors
    if pair is None or not suspects.can_be_suspect(pair) or evidence.replayed or evidence.replay_broke:
        return 0
    state = suspects.state_of(pair, budget)
    if not errors:
        return suspects.next_reruns(pair, budget) if state == "open" else 0
    # It is settled only when it would be the same had those errors been failures.
    at_worst = suspects.state_of(pair._replace(passed=pair.passed - errors), budget)
    return int(errors < _MOST_ERRORS and state != "regressed" and "open" in (state, at_worst))
