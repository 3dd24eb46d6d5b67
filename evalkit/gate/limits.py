"""The limits that the settings put on a run: floors under pass rates, and ceilings on growth."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from evalkit.core.result import MEASURES, SHORTEST_SECONDS, CaseResults, Result, Status
from evalkit.core.run import Snapshot, Verdict
from evalkit.core.settings import GateSettings
from evalkit.gate.evidence import Evidence, originals_of
from evalkit.stats.paired import paired_growth
from evalkit.text.words import percent, plural, some_of


class RunFinding(NamedTuple):
    """What a rule says of the run as a whole. With the verdict `pass`, it is only a remark."""

    verdict: Verdict
    sentence: str
    # The cases to blame.
    cases: tuple[str, ...] = ()
    # The metric whose change from the baseline it is about.
    metric: str | None = None


def check_floors(
    cases: Sequence[CaseResults], snapshot: Snapshot, settings: GateSettings, *, optimistic: bool
) -> tuple[list[RunFinding], bool]:
    """A finding for each floor, and whether any floor applied to a case. Reruns are left out."""
    findings, applied = [], False
    for subject, floor, tag, dimension in _floors(settings):
        statuses = {
            case.id: found
            for case in cases
            if (tag is None or tag in case.tags) and (found := _statuses(case, dimension, snapshot.trials))
        }
        if not statuses:
            # In a whole run this is a misspelt name, or a check that has silently stopped being made.
            sentence = f"{subject} has a floor of {percent(floor)}, but no case here counts towards it."
            findings.append(RunFinding("pass" if snapshot.partial else "inconclusive", sentence))
            continue
        applied = True
        findings.append(_check_floor(floor, statuses, subject, optimistic))
    # Another shard may hold the cases that a floor applies to.
    return findings, applied or bool(findings and snapshot.shard)


def _check_floor(
    floor: float, statuses: dict[str, list[Status]], subject: str, optimistic: bool
) -> RunFinding:
    passing: tuple[Status, ...] = ("pass", "warn", "error") if optimistic else ("pass", "warn")
    shares = {case: sum(map(found.count, passing)) / len(found) for case, found in statuses.items()}
    rate = fmean(shares.values())
    if rate >= floor - 1e-9:
        return RunFinding("pass", f"{subject} is {percent(rate)}, which meets the floor of {percent(floor)}.")
    shown = percent(rate) if percent(rate) != percent(floor) else f"{rate:.4%}"
    if optimistic and any("error" in found for found in statuses.values()):
        shown = f"at best {shown}"
    short = tuple(case for case, share in shares.items() if share < 1)
    return RunFinding("fail", f"{subject} is {shown}, under the floor of {percent(floor)}.", short)


def _floors(settings: GateSettings) -> Iterator[tuple[str, float, str | None, str | None]]:
    if settings.min_pass_rate is not None:
        yield "The pass rate", settings.min_pass_rate, None, None
    for tag, floor in settings.min_tag_pass_rate.items():
        yield f"The pass rate of tag `{tag}`", floor, tag, None
    for dimension, floor in settings.min_dimension_pass_rate.items():
        yield f"The pass rate of dimension `{dimension}`", floor, None, dimension


def _statuses(case: CaseResults, dimension: str | None, planned: int) -> list[Status]:
    samples = case.samples
    statuses = [status for result in samples if (status := _status(result, dimension))]
    # A trial that never ran is as undecided as an error.
    return statuses + ["error"] * (planned - len(samples))


def _status(result: Result, dimension: str | None) -> Status | None:
    if dimension is None:
        return result.outcome
    # A trial that never got as far as this check must not drop out of its rate.
    cut_short = result.crashed or result.outcome == "error"
    return result.dimensions.get(dimension, result.outcome if cut_short else None)


def check_growth(evidence: Sequence[Evidence], measure: str, limit: float) -> RunFinding:
    """Whether the run uses too much more of a measure, such as tokens, than the baseline did."""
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
        return RunFinding("inconclusive", f"{subject} cannot be judged: no case is shared with the baseline.")
    if unknown := [case for case, pair in means.items() if pair is None]:
        where = f"{plural(len(unknown), 'case')} ({some_of(unknown)})"
        sentence = f"{subject} cannot be judged: it is unknown, here or in the baseline, for {where}."
        cure = " A model with no known price needs one under `prices`." if measure == "cost" else ""
        return RunFinding("inconclusive", sentence + cure, tuple(unknown))
    return _check_limit(limit, [pair for pair in means.values() if pair], subject)


def _check_limit(limit: float, pairs: list[tuple[float, float]], subject: str) -> RunFinding:
    if not any(before for before, _ in pairs):
        if any(after for _, after in pairs):
            return RunFinding("fail", f"{subject} starts from 0, so it is over any limit.")
        return RunFinding("pass", f"{subject} is none: it was 0 and still is.")
    growth = paired_growth(pairs)
    sentence = f"{subject} is {growth.value:+.1%} (95% interval {growth.low:+.1%} to {growth.high:+.1%})"
    if growth.value <= limit + 1e-9:
        return RunFinding("pass", f"{sentence}, within the limit of {percent(limit)}.")
    if growth.low > limit:
        return RunFinding("fail", f"{sentence}, over the limit of {percent(limit)}.")
    return RunFinding("inconclusive", f"{sentence}: over the limit of {percent(limit)}, but not clearly.")


def _means(case: CaseResults, before: CaseResults, measure: str) -> tuple[float, float] | None:
    samples = case.samples
    # A replay is set beside the very trials that it repeats, so that an unchanged one shows no growth.
    earlier = _mean(originals_of(samples, before) or before.samples, measure)
    now = _mean(samples, measure)
    return None if earlier is None or now is None else (earlier, now)


def _mean(results: list[Result], measure: str) -> float | None:
    values = [value for result in results if (value := _value(result, measure)) is not None]
    return fmean(values) if values and len(values) == len(results) else None


def _value(result: Result, measure: str) -> float | None:
    value = MEASURES[measure](result)
    return max(value, SHORTEST_SECONDS) if measure == "latency" and value is not None else value
