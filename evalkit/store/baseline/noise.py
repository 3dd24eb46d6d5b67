"""Tells whether a case's new trials differ from the stored ones only by chance, so its files can stay."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from evalkit.core.result import MEASURES, SHORTEST_SECONDS, CaseResults, Result
from evalkit.core.settings import Measure
from evalkit.store.baseline.cases import CaseTraces
from evalkit.text.jsontext import to_json

# How far a case's mean may move, as a share of it, where no limit on growth depends on it.
_NOISE: dict[Measure, float] = {"steps": 0, "tokens": 0.05, "cost": 0.05, "latency": 0.25}
_NOISE_SECONDS = 0.25
# Where a limit does, the mean may move by this much of the limit.
_SHARE_OF_LIMIT = 0.25


def round_times(case: CaseResults) -> CaseResults:
    return replace(case, results=[replace(r, seconds=_round_time(r), checks=()) for r in case.results])


def same_figures(new: CaseResults, old: CaseResults, max_growth: Mapping[Measure, float]) -> bool:
    if (new.task_digest, new.scoring_digest) != (old.task_digest, old.scoring_digest):
        return False
    if Counter(map(_verdict, new.results)) != Counter(map(_verdict, old.results)):
        return False
    return all(_within_noise(measure, new, old, max_growth.get(measure)) for measure in _NOISE)


def same_traces(new: CaseTraces, old: CaseTraces, *, same_agent: bool) -> bool:
    """Traces cite their prompts by index, so an edited prompt alone makes no difference here."""
    if new.distinct == old.distinct:
        return True
    # If the agent's wording varies anyway, new wording is noise as long as its calls and state are the same.
    varies = len(new.distinct) > 1 and len(old.distinct) > 1
    return same_agent and varies and set(new.shared) == set(old.shared) and _actions(new) == _actions(old)


def _round_time(result: Result) -> float | None:
    if result.seconds is None:
        return None
    if "latency" in result.dimensions:
        return round(result.seconds, 6)  # Scored again, it must fall on the same side of its budget.
    return float(f"{result.seconds:.2g}") if result.seconds >= SHORTEST_SECONDS else 0.0


def _verdict(result: Result) -> tuple[object, ...]:
    kind = result.diagnosis.kind if result.diagnosis else None
    metrics = sorted((result.metrics or {}).items())
    return result.outcome, kind, *sorted(result.dimensions.items()), result.recording, *metrics


def _within_noise(measure: Measure, new: CaseResults, old: CaseResults, limit: float | None) -> bool:
    now, before = (_values(measure, case) for case in (new, old))
    if len(now) != len(before) or not now:
        return len(now) == len(before)
    moved = abs(fmean(now) - fmean(before))
    if limit is not None:
        return moved <= fmean(before) * min(_NOISE[measure], limit * _SHARE_OF_LIMIT)
    noise = max(fmean(before) * _NOISE[measure], _NOISE_SECONDS if measure == "latency" else 0)
    return moved <= noise or min(before) < fmean(now) < max(before)


def _values(measure: Measure, case: CaseResults) -> list[float]:
    return [value for value in map(MEASURES[measure], case.results) if value is not None]


def _actions(traces: CaseTraces) -> set[str]:
    """The models, calls and end state of each distinct trace."""
    return {
        to_json([record.get("state"), [(m.get("model"), m.get("tool_calls")) for m in record["messages"]]])
        for record in traces.distinct
    }
