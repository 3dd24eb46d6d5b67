"""A trace downloaded from Langfuse, whose observations are spans by another name."""

from collections.abc import Iterator
from typing import Any

from evalkit.traces.formats.format import Format, has
from evalkit.traces.shapes import dig, first, object_list
from evalkit.traces.spans import build_traces
from evalkit.traces.spans.span import Span, nanoseconds

_READ_KEYS = ("name", "input", "output", "observations", "toolDefinitions", "modelParameters")


def _holds(record: Any) -> bool:
    return has(record, "observations") or (has(record, "parentObservationId") and has(record, "traceId"))


def _read(record: dict[str, Any]) -> Iterator[Span]:
    if "observations" not in record:
        yield _span(record)
        return
    trace = record.get("trace", record)
    spans = [
        _span({"traceId": trace["id"]} | each) for each in object_list(record["observations"], "observations")
    ]
    yield from spans
    if spans:
        # The trace itself holds what the user asked and was told.
        whole = {key: value for key, value in trace.items() if key not in ("usage", "model", "level")}
        root = _span(whole | {"traceId": trace["id"], "id": f"trace {trace['id']}", "type": "span"})
        root.start, root.end = min(span.start for span in spans) - 1, max(span.end for span in spans)
        yield root


def _span(observation: dict[str, Any]) -> Span:
    fields = {
        "type": observation["type"],
        "input": observation.get("input"),
        "output": observation.get("output"),
        "model.name": observation.get("model"),
        "usage_details": observation.get("usageDetails") or observation.get("usage"),
    }
    # Of a span that it took in, Langfuse keeps the tool's name and the call's id only here.
    original = dig(observation, "metadata", "attributes")
    call = {key: dig(original, key) for key in ("ai.toolCall.name", "ai.toolCall.id")}
    start = nanoseconds(observation.get("startTime"))
    failed = observation.get("level") == "ERROR"
    return Span(
        trace_id=str(observation["traceId"]),
        id=str(observation["id"]),
        parent_id=str(observation.get("parentObservationId")),
        name=str(observation.get("name") or ""),
        start=start,
        end=max(start, nanoseconds(observation.get("endTime"))),
        attributes=call | {f"langfuse.observation.{key}": value for key, value in fields.items()},
        status_error=str(first(observation, "statusMessage") or "") if failed else None,
        other_keys={key: value for key, value in observation.items() if key not in _READ_KEYS},
    )


LANGFUSE = Format("a Langfuse export", _holds, _read, build_traces)
