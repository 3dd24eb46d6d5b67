"""Limits on how much more than the baseline a run may use: tokens, cost, steps or time."""

from collections.abc import Sequence
from statistics import fmean

from evalkit.core.result import MEASURES, SHORTEST_SECONDS, CaseResults, Result
from evalkit.core.words import percent, plural, some_of
from evalkit.gate.evidence import Evidence, original_of
from evalkit.gate.words import Finding
from evalkit.stats.paired import paired_growth


def check_growth(evidence: Sequence[Evidence], measure: str, limit: float) -> Finding:
    # A case whose scoring alone was edited still asks the same work of the agent.
    means = {
        item.case.id: _means(item.case, item.before, measure)
        for item in evidence
        if item.counts
        and item.case.results
        and item.before
        and item.before.task_digest == item.case.task_digest
    }
    subject = f"Growth in {measure}"
    if not means:
        return Finding("inconclusive", f"{subject} cannot be judged: no case is shared with the baseline.")
    if unknown := [case for case, pair in means.items() if pair is None]:
        where = f"{plural(len(unknown), 'case')} ({some_of(unknown)})"
        sentence = f"{subject} cannot be judged: it is unknown, here or in the baseline, for {where}."
        cure = " A model with no known price needs one under `prices`." if measure == "cost" else ""
        return Finding("inconclusive", sentence + cure, tuple(unknown))
    return _against(limit, [pair for pair in means.values() if pair], subject)


def _against(limit: float, pairs: list[tuple[float, float]], subject: str) -> Finding:
    if not any(before for before, _ in pairs):
        if any(after for _, after in pairs):
            return Finding("fail", f"{subject} starts from 0, so it is over any limit.")
        return Finding("pass", f"{subject} is none: it was 0 and still is.")
    growth = paired_growth(pairs)
    sentence = f"{subject} is {growth.value:+.1%} (95% interval {growth.low:+.1%} to {growth.high:+.1%})"
    if growth.value <= limit + 1e-9:
        return Finding("pass", f"{sentence}, within the limit of {percent(limit)}.")
    if growth.low > limit:
        return Finding("fail", f"{sentence}, over the limit of {percent(limit)}.")
    return Finding("inconclusive", f"{sentence}: over the limit of {percent(limit)}, but not clearly.")


def _means(case: CaseResults, before: CaseResults, measure: str) -> tuple[float, float] | None:
    samples = case.samples
    # A replay is set beside the very trials that it repeats, so that an unchanged one shows no growth.
    originals = [original for result in samples if (original := original_of(result, before))]
    earlier = _mean(originals if len(originals) == len(samples) else before.samples, measure)
    now = _mean(samples, measure)
    return None if earlier is None or now is None else (earlier, now)


def _mean(results: list[Result], measure: str) -> float | None:
    values = [value for result in results if (value := _value(result, measure)) is not None]
    return fmean(values) if values and len(values) == len(results) else None


def _value(result: Result, measure: str) -> float | None:
    value = MEASURES[measure](result)
    return max(value, SHORTEST_SECONDS) if measure == "latency" and value is not None else value
