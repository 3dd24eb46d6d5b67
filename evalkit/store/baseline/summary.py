"""A case and its trials as one record. Each figure is one value if all trials share it, or else a list."""

from dataclasses import fields

from evalkit.core.result import CaseResults, Result
from evalkit.core.secrets import Redactor
from evalkit.store.records import Record, masked, plain, typed

_FIGURES = [field.name for field in fields(Result) if field.name not in ("case", "trial", "checks")]


def outcome_of(case: CaseResults) -> Record:
    """What a reviewer wants to know, and nothing that moves while the outcome stands."""
    tally = case.tally
    failing = sorted(name for name, status in case.dimensions.items() if status == "fail")
    record: Record = {"id": case.id, "passed": tally.passed, "failed": tally.failed}
    return record | ({"failing": failing} if failing else {}) | plain(case, exclude={"results", "code"})


def figures_of(case: CaseResults, redactor: Redactor) -> Record:
    trials = [masked(plain(result, exclude={"checks"}), redactor, ("recording",)) for result in case.results]
    record: Record = {"trials": [result.trial for result in case.results]}
    for name in _FIGURES:
        values = [trial.get(name) for trial in trials]
        if any(value != values[0] for value in values):
            record[name] = values
        elif values[0] is not None:
            record[name] = values[0]
    return record


def case_from(summary: Record) -> CaseResults:
    """From the outcome and the figures together."""
    case = typed(CaseResults, summary)
    trials = summary["trials"]
    columns = {name: summary[name] for name in _FIGURES if name in summary}
    columns = {
        name: value if isinstance(value, list) else [value] * len(trials) for name, value in columns.items()
    }
    for trial, *values in zip(trials, *columns.values(), strict=True):
        figures = {name: value for name, value in zip(columns, values, strict=True) if value is not None}
        case.results.append(typed(Result, {"case": case.id, "trial": trial, **figures}))
    if not case.results:
        raise ValueError(f"case {case.id!r} has no trial")
    if (case.tally.passed, case.tally.failed) != (summary["passed"], summary["failed"]):
        raise ValueError("`passed` and `failed` do not agree with the trials' `outcome`")
    return case
