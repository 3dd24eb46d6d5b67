"""Chooses the cases of a red run whose fall is to be explained."""

from evalkit.core.result import Tally
from evalkit.core.run import Decision, Run

# Where the gate named no case and more than a few fell, the worst of those are counted as one.
_FEW, _MOST_AS_ONE = 5, 30


def choose_cases(run: Run, decision: Decision) -> tuple[list[str], bool]:
    """The cases, the one that fell furthest first, and whether to count them as one."""
    failing = {case.id: case.tally for case in run.cases.values() if case.tally.failed}
    decided = {case: each for case, each in decision.cases.items() if case in failing}
    falls = {case: _rate(each.before) - _rate(failing[case]) for case, each in decided.items()}
    fallen = sorted((case for case in falls if falls[case] > 0), key=lambda case: -falls[case])
    named = [case for case, each in decided.items() if each.blocking]
    if named := named or [case for case, each in decided.items() if each.change == "regressed"]:
        return sorted(named, key=lambda case: -falls[case]), False
    if len(fallen) > _FEW and all(decided[case].before for case in fallen):
        return fallen[:_MOST_AS_ONE], True
    return fallen, False


def _rate(tally: Tally | None) -> float:
    """A case with no earlier trials may have passed them all."""
    return tally.passed / decided if tally and (decided := tally.passed + tally.failed) else 1.0
