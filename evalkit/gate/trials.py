"""Which further trials the gate needs before it can decide."""

from evalkit.core.result import Purpose
from evalkit.core.run import Run
from evalkit.core.settings import GateSettings
from evalkit.gate import suspects
from evalkit.gate.budget import Budget
from evalkit.gate.evidence import Evidence, gather
from evalkit.gate.rulings import Rules, rule_on
from evalkit.gate.suite import SuiteTest

# A suspect with this many errors is given up: whatever is down is likely to stay down.
_MOST_ERRORS = 3
# Once a run is red, reruns only put names to it. They stop at one pass, or at this many if that is more.
_RERUNS_WHEN_RED = 500


def more_trials(run: Run, baseline: Run | None, settings: GateSettings) -> list[tuple[str, Purpose]]:
    """One entry for each trial to run. Add their results to `run` and ask again, until there is none."""
    if baseline is None or settings.gate == "exact" or run.snapshot.doubts:
        return []
    failed = {name for name, case in run.cases.items() for result in case.results if result.outcome == "fail"}
    if not failed:
        return []
    budget = Budget.of(run, baseline, settings)
    failing = gather((case for case in run.cases.values() if case.id in failed), baseline, hopeful=True)

    def whole_suite() -> SuiteTest:
        return SuiteTest(gather(run.cases.values(), baseline, hopeful=True), budget, can_rerun=True)

    def a_case_is_red() -> bool:
        rules = Rules(budget, exact=False, can_rerun=True)
        return any(rule_on(item, rules).verdict == "fail" for item in failing)

    # Suspects come first: they cost little, and one that has regressed spares the extra passes.
    if reruns := [item.case.id for item in failing if item.tested for _ in range(_reruns_of(item, budget))]:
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
    pair, results = evidence.overall, evidence.case.results
    if pair is None or not suspects.was_reliable(pair):
        return 0
    if evidence.replayed or evidence.replay_broke or len(results) >= budget.horizon:
        return 0
    state = suspects.state_of(pair, budget)
    errors = sum(result.outcome == "error" for result in results)
    if not errors:
        return suspects.next_reruns(pair, budget) if state == "open" else 0
    # It is settled only when it would be the same had those errors been failures.
    at_worst = suspects.state_of(pair._replace(passed=pair.passed - errors), budget)
    return int(errors < _MOST_ERRORS and state != "regressed" and "open" in (state, at_worst))
