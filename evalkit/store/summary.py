"""A case's line in a baseline. Each figure is one value if all trials share it, or else a list of them."""

from dataclasses import fields, replace
from statistics import fmean

from evalkit.core.result import SHORTEST_SECONDS, CaseResults, Result
from evalkit.core.secrets import Redactor
from evalkit.store.records import Record, masked, plain, typed

_FIGURES = [field.name for field in fields(Result) if field.name not in ("case", "trial", "checks")]

_NOISE_SHARE = 0.1


def summary_of(case: CaseResults, redactor: Redactor) -> Record:
    tally = case.tally
    record = {"id": case.id, "passed": tally.passed, "failed": tally.failed}
    record |= plain(case, exclude={"results"}) | {"trials": [result.trial for result in case.results]}
    trials = [masked(plain(result, exclude={"checks"}), redactor, ("recording",)) for result in case.results]
    for name in _FIGURES:
        values = [trial.get(name) for trial in trials]
        if any(value != values[0] for value in values):
            record[name] = values
        elif values[0] is not None:
            record[name] = values[0]
    return record


def case_from(summary: Record) -> CaseResults:
    case = typed(CaseResults, summary)
    trials = summary["trials"]
    columns = {name: summary[name] for name in _FIGURES if name in summary}
    columns = {
        name: value if isinstance(value, list) else [value] * len(trials) for name, value in columns.items()
    }
    for trial, *values in zip(trials, *columns.values(), strict=True):
        figures = {name: value for name, value in zip(columns, values, strict=True) if value is not None}
        case.results.append(typed(Result, {"case": case.id, "trial": trial, **figures}))
    if (case.tally.passed, case.tally.failed) != (summary["passed"], summary["failed"]):
        raise ValueError("`passed` and `failed` do not agree with `outcome`")
    return case


def steadied(case: CaseResults, earlier: CaseResults | None) -> CaseResults:
    """The case with its times rounded, or with the earlier baseline's times if they differ only by noise."""
    times = [_rounded(result.seconds) for result in case.results]
    if earlier and _within_noise(times, kept := [result.seconds for result in earlier.results]):
        times = kept
    timed = zip(case.results, times, strict=True)
    return replace(case, results=[replace(result, seconds=seconds, checks=()) for result, seconds in timed])


def _rounded(seconds: float | None) -> float | None:
    if seconds is None:
        return None
    return float(f"{seconds:.2g}") if seconds >= SHORTEST_SECONDS else 0.0


def _within_noise(times: list[float | None], earlier: list[float | None]) -> bool:
    if len(times) != len(earlier) or None in times or None in earlier:
        return False
    now, before = (fmean(seconds or 0.0 for seconds in side) for side in (times, earlier))
    return abs(now - before) <= max(SHORTEST_SECONDS / 2, before * _NOISE_SHARE)
