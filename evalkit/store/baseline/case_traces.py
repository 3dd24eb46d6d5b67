"""The traces of one case, with all that differs between two trials that did the same set apart."""

import json
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

from evalkit.core.result import Result
from evalkit.core.secrets import Redactor
from evalkit.core.trace import Trace
from evalkit.store.records import Record, masked
from evalkit.store.traces import messages_in, packed, unpacked

# A trial's result has these too, and gives them back to its trace.
_MEASURED = ("seconds", "usage", "simulated_user_usage", "replayed", "recording")


@dataclass
class CaseTraces:
    # Each distinct trace, with the `trials` that gave it.
    distinct: list[Record] = field(default_factory=list)
    # Likewise, each distinct list of the `messages`' usage.
    usage: list[Record] = field(default_factory=list)
    # The prompts and tool lists that the traces cite by place, as JSON.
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
        record = masked(packed(trace, self._place_of, redactor), redactor)
        usage = [message.pop("usage", None) for message in record["messages"]]
        if any(usage):
            _file_under({"messages": usage}, trial, self.usage)
        _normalise(record)
        _file_under(record, trial, self.distinct)

    def trace_of(self, result: Result) -> Trace | None:
        if (record := deepcopy(_record_of(result.trial, self.distinct))) is None:
            return None
        if used := _record_of(result.trial, self.usage):
            for message, usage in zip(record["messages"], used["messages"], strict=True):
                message["usage"] = usage
        measured = {name: getattr(result, name) for name in _MEASURED}
        shared = [json.loads(value) for value in self.shared]
        return unpacked(record, shared.__getitem__, case=result.case, trial=result.trial, **measured)

    def _place_of(self, value: str) -> int:
        if value not in self.shared:
            self.shared.append(value)
        return self.shared.index(value)


def _file_under(record: Record, trial: int, distinct: list[Record]) -> None:
    alike = next((known for known in distinct if known == record | {"trials": known["trials"]}), None)
    if alike is None:
        distinct.append(alike := {"trials": [], **record})
    alike["trials"].append(trial)


def _record_of(trial: int, distinct: list[Record]) -> Record | None:
    return next((record for record in distinct if trial in record["trials"]), None)


def _normalise(record: Record) -> None:
    """Take out the measurements, and number the ids that providers draw."""
    for name in _MEASURED:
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
