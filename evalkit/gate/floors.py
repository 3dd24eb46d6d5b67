"""Pass rates that a run must reach, whatever the baseline did. Each is a mean over cases, without reruns."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from evalkit.core.check import Status
from evalkit.core.result import CaseResults, Result
from evalkit.core.run import Snapshot
from evalkit.core.settings import GateSettings
from evalkit.core.words import percent
from evalkit.gate.words import Finding


def check_floors(
    cases: Sequence[CaseResults], snapshot: Snapshot, settings: GateSettings, *, hopeful: bool
) -> tuple[list[Finding], bool]:
    """A finding for each floor, and whether any of them had a case to apply to."""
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
            findings.append(Finding("pass" if snapshot.partial else "inconclusive", sentence))
            continue
        applied = True
        findings.append(_against(floor, statuses, subject, hopeful))
    # Another shard may hold the cases that a floor applies to.
    return findings, applied or bool(findings and snapshot.shard)


def _against(floor: float, statuses: dict[str, list[Status]], subject: str, hopeful: bool) -> Finding:
    passing: tuple[Status, ...] = ("pass", "warn", "error") if hopeful else ("pass", "warn")
    shares = {case: sum(map(found.count, passing)) / len(found) for case, found in statuses.items()}
    rate = fmean(shares.values())
    if rate >= floor - 1e-9:
        return Finding("pass", f"{subject} is {percent(rate)}, which meets the floor of {percent(floor)}.")
    shown = percent(rate) if percent(rate) != percent(floor) else f"{rate:.4%}"
    if hopeful and any("error" in found for found in statuses.values()):
        shown = f"at best {shown}"
    short = tuple(case for case, share in shares.items() if share < 1)
    return Finding("fail", f"{subject} is {shown}, under the floor of {percent(floor)}.", short)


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
