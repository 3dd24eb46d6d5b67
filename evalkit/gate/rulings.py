"""What each case, taken alone, means for the verdict."""

from typing import NamedTuple

from evalkit.core.decision import Change, Verdict
from evalkit.gate import suspects
from evalkit.gate.budget import Budget
from evalkit.gate.evidence import Evidence
from evalkit.stats.paired import Pair
from evalkit.stats.sequential import surprise

# A rise this surprising is about one chance in a hundred. It gates nothing, so it needs no share of alpha.
_CLEAR_RISE = -2.7


class Ruling(NamedTuple):
    change: Change | None
    verdict: Verdict = "pass"
    # Follows the case's counts in its sentence.
    remark: str = ""


class Rules(NamedTuple):
    budget: Budget
    exact: bool
    can_rerun: bool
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
        return Ruling(change, "fail", f"{'a new' if standing == 'new' else 'an edited'} case must pass")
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


def _on_suspect(evidence: Evidence, pair: Pair, rules: Rules) -> Ruling | None:
    match suspects.state_of(pair, rules.budget):
        case "clear":
            return None
        case "regressed":
            return Ruling("regressed", "fail")
        case "flaky":
            return Ruling("flaky", remark="it is flaky")
        case "unprovable" if rules.can_rerun or _was_rerun(evidence):
            return Ruling("suspect", "inconclusive", "the baseline has too few trials to prove a change")
    return _on_unsettled(evidence, rules)


def _on_unsettled(evidence: Evidence, rules: Rules) -> Ruling:
    if evidence.replayed:
        # The recording is not the baseline's, and a replay gives no second trial to weigh it against.
        if _broke(evidence):
            return Ruling("regressed", "fail", "a replayed trial is compared exactly")
        return Ruling("suspect", "inconclusive", "a replayed trial cannot be rerun")
    if all(result.outcome == "error" for result in evidence.case.results):
        return Ruling("suspect", "inconclusive")
    # Reruns that were cut short stay so when shards are merged or the run is compared again.
    if rules.can_rerun or _was_rerun(evidence):
        return Ruling("suspect", "inconclusive", "its reruns ended before it was settled")
    return Ruling("suspect", remark="it cannot be rerun here")


def _was_rerun(evidence: Evidence) -> bool:
    return any(result.purpose == "rerun" for result in evidence.case.results)
