"""What each case, taken alone, means for the verdict."""

from typing import NamedTuple

from evalkit.core.decision import Change, Verdict
from evalkit.gate import new_cases, suspects
from evalkit.gate.budget import Budget
from evalkit.gate.evidence import Evidence
from evalkit.stats.paired import Pair
from evalkit.stats.sequential import surprise

# A rise this surprising is about one chance in a hundred. It gates nothing, so it needs no share of alpha.
_CLEAR_RISE = -2.7
_TOO_FEW = "the baseline has too few trials to prove a change"


class Ruling(NamedTuple):
    change: Change | None
    verdict: Verdict = "pass"
    # Follows the case's counts in its sentence.
    remark: str = ""


class Rules(NamedTuple):
    budget: Budget
    exact: bool
    # With neither baseline nor floor.
    all_must_pass: bool = False


def rule_on(evidence: Evidence, rules: Rules) -> Ruling:
    standing = evidence.standing
    change = _gain(evidence) if standing == "compared" else None if standing == "alone" else standing
    if not evidence.failed:
        return Ruling(change)
    if not evidence.counts:
        return Ruling(change, remark="it is an open failure, which does not count")
    if evidence.always_gated:
        kind = "critical case" if evidence.case.critical else f"{evidence.case.failure_status} failure"
        return Ruling("regressed" if _broke(evidence) else change, "fail", f"a {kind} must pass every trial")
    if standing == "alone":
        return Ruling(None, "fail" if rules.all_must_pass else "pass")
    if standing != "compared":
        return _on_new(evidence, standing, rules) if evidence.must_mostly_pass else Ruling(change)
    if evidence.replay_broke:
        return Ruling("regressed", "fail", "a replay of a trial that passed now fails")
    if rules.exact or evidence.overall is None:
        return Ruling("regressed", "fail") if _broke(evidence) else Ruling(change)
    return _on_suspect(evidence, evidence.overall, rules) or Ruling(change)


def _broke(evidence: Evidence) -> bool:
    """By the exact rule: the case always passed, and now it does not."""
    pair = evidence.overall
    always_passed = pair is not None and pair.passed_before == pair.trials_before
    return evidence.replay_broke or (always_passed and evidence.failed)


def _gain(evidence: Evidence) -> Change:
    pair = evidence.sampled
    if pair is None or pair.passed * pair.trials_before <= pair.passed_before * pair.trials:
        return "improved" if evidence.replay_mended else "same"
    mended = pair.passed_before == 0 and not evidence.failed
    return "improved" if mended or surprise(pair) <= _CLEAR_RISE else "same"


def _on_new(evidence: Evidence, change: Change, rules: Rules) -> Ruling:
    rule, tally = f"{'a new' if change == 'new' else 'an edited'} case must pass", evidence.tally
    if rules.exact:
        return Ruling(change, "fail", rule)
    match new_cases.state_of(tally):
        case "clear":
            return Ruling(change)
        case "failing":
            return Ruling(change, "fail", f"{rule} more often than it fails")
    settle = _to_settle(new_cases.passes_to_clear(tally), new_cases.failures_to_prove(tally))
    return Ruling(change, "inconclusive", f"{rule} more often than it fails; {settle}")


def _on_suspect(evidence: Evidence, pair: Pair, rules: Rules) -> Ruling | None:
    match suspects.state_of(pair, rules.budget):
        case "clear":
            return None
        case "regressed":
            return Ruling("regressed", "fail")
        case "flaky":
            return Ruling("flaky", remark="it is flaky")
        case "unprovable":
            return Ruling("suspect", "inconclusive", _TOO_FEW)
    if evidence.replayed:
        # The recording is not the baseline's, and a replay gives no second trial to weigh it against.
        if _broke(evidence):
            return Ruling("regressed", "fail", "a replayed trial is compared exactly")
        return Ruling("suspect", "inconclusive", "a replayed trial cannot be rerun")
    if all(result.outcome == "error" for result in evidence.case.results):
        return Ruling("suspect", "inconclusive")
    passes = suspects.passes_to_clear(pair, rules.budget)
    failures = suspects.failures_to_prove(pair, rules.budget)
    return Ruling("suspect", "inconclusive", _to_settle(passes, failures))


def _to_settle(passes: int, failures: int | None) -> str:
    """Such as "2 more trials would clear it if they pass, and 8 more would turn it red if they fail"."""
    clear = "1 more trial would clear it if it passes"
    if passes > 1:
        clear = f"{passes} more trials would clear it if they pass"
    if failures is None:
        return f"{clear}, but {_TOO_FEW}"
    return f"{clear}, and {failures} more would turn it red if {'it fails' if failures == 1 else 'they fail'}"
