"""Converts one case's results and traces to and from the records that a baseline stores."""

import json
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, fields
from typing import Self

from evalkit.core.result import CaseResults, Result
from evalkit.core.trace import Trace
from evalkit.secrets import Redactor
from evalkit.store.records import Record, from_record, mask_record, to_record
from evalkit.store.traces import messages_in, pack_trace, unpack_trace

_FIGURES = [field.name for field in fields(Result) if field.name not in ("case", "trial", "checks")]
# Stored with the results only, and copied from there into a trace when it is read.
_MEASURED = ("seconds", "usage", "simulated_user_usage", "replayed", "recording")


def outcome_of(case: CaseResults) -> Record:
    """The record in `results/`, which changes only when the case or its outcome does."""
    tally = case.tally
    failing = sorted(name for name, status in case.dimensions.items() if status == "fail")
    record: Record = {"id": case.id, "passed": tally.passed, "failed": tally.failed}
    return record | ({"failing": failing} if failing else {}) | to_record(case, exclude={"results", "code"})


def figures_of(case: CaseResults, redactor: Redactor) -> Record:
    """The results by field: one value where all trials share it, and otherwise a list."""
    trials = [
        mask_record(to_record(result, exclude={"checks"}), redactor, ("recording",))
        for result in case.results
    ]
    record: Record = {"trials": [result.trial for result in case.results]}
    for name in _FIGURES:
        values = [trial.get(name) for trial in trials]
        if any(value != values[0] for value in values):
            record[name] = values
        elif values[0] is not None:
            record[name] = values[0]
    return record


def case_from(summary: Record) -> CaseResults:
    """Build a case from its outcome and its figures, merged into one record."""
    case = from_record(CaseResults, summary)
    trials = summary["trials"]
    columns = {name: summary[name] for name in _FIGURES if name in summary}
    columns = {
        name: value if isinstance(value, list) else [value] * len(trials) for name, value in columns.items()
    }
    for trial, *values in zip(trials, *columns.values(), strict=True):
        figures = {name: value for name, value in zip(columns, values, strict=True) if value is not None}
        case.results.append(from_record(Result, {"case": case.id, "trial": trial, **figures}))
    if not case.results:
        raise ValueError(f"case {case.id!r} has no trial")
    if (case.tally.passed, case.tally.failed) != (summary["passed"], summary["failed"]):
        raise ValueError("`passed` and `failed` do not agree with the trials' `outcome`")
    return case


@dataclass
class CaseTraces:
    """The traces of one case. Trials that differ only in times, usage and call ids share one record."""

    # Each distinct trace, with the `trials` that gave it.
    distinct: list[Record] = field(default_factory=list)
    # Each distinct list of the messages' usage, with the `trials` that gave it.
    usage: list[Record] = field(default_factory=list)
    # The prompts and tool lists that the traces cite by index, as JSON.
    shared: list[str] = field(default_factory=list)

    @classmethod
    def from_lines(cls, lines: list[Record], shared: list[str]) -> Self:
        figures, *rest = lines
        traces = cls(usage=figures.get("message_usage", []), shared=shared)
        for line in rest:
            if "role" in line:
                traces.distinct[-1]["messages"].append(line)
            else:
                traces.distinct.append(line | {"messages": []})
        return traces

    def to_lines(self, figures: Record) -> Iterator[Record]:
        """The figures, then for each trace a line of its own and one for each message."""
        yield figures | ({"message_usage": self.usage} if self.usage else {})
        for record in self.distinct:
            yield {key: value for key, value in record.items() if key != "messages"}
            yield from record["messages"]

    def add(self, trial: int, trace: Trace, redactor: Redactor) -> None:
        record = mask_record(pack_trace(trace, self._index_of, redactor), redactor)
        usage = [message.pop("usage", None) for message in record["messages"]]
        if any(usage):
            _add_trial({"messages": usage}, trial, self.usage)
        _normalize(record)
        _add_trial(record, trial, self.distinct)

    def trace_of(self, result: Result) -> Trace | None:
        if (record := deepcopy(_record_of(result.trial, self.distinct))) is None:
            return None
        if used := _record_of(result.trial, self.usage):
            for message, usage in zip(record["messages"], used["messages"], strict=True):
                message["usage"] = usage
        measured = {name: getattr(result, name) for name in _MEASURED}
        shared = [json.loads(value) for value in self.shared]
        return unpack_trace(record, shared.__getitem__, case=result.case, trial=result.trial, **measured)

    def _index_of(self, value: str) -> int:
        if value not in self.shared:
            self.shared.append(value)
        return self.shared.index(value)


def _add_trial(record: Record, trial: int, distinct: list[Record]) -> None:
    """Add the trial to the equal record in `distinct`, which is made if there is none."""
    alike = next((known for known in distinct if known == record | {"trials": known["trials"]}), None)
    if alike is None:
        distinct.append(alike := {"trials": [], **record})
    alike["trials"].append(trial)


def _record_of(trial: int, distinct: list[Record]) -> Record | None:
    return next((record for record in distinct if trial in record["trials"]), None)


def _normalize(record: Record) -> None:
    """Remove the measurements and the log, and replace the providers' random call ids with numbers."""
    for name in (*_MEASURED, "printed"):
        record.pop(name, None)
    messages = list(messages_in(record["messages"]))
    for part in (*messages, *record.get("operations", ())):
        part.pop("seconds", None)
    ids: dict[str, str] = {}
    for message in messages:
        calls = ((call, "id") for call in message.get("tool_calls", ()))
        for holder, key in (*calls, (message, "tool_call_id")):
            if key in holder:
                holder[key] = ids.setdefault(holder[key], f"call_{len(ids) + 1}")
