"""Langfuse's observations, which are spans by another name: in a trace, a page of the API, or an export."""

from collections.abc import Iterator
from typing import Any

from pydantic.alias_generators import to_camel

from evalkit.traces.formats.format import Format, has
from evalkit.traces.shapes import decode_json, dig, first, object_list
from evalkit.traces.spans import build_traces
from evalkit.traces.spans.span import Span, nanoseconds

_TYPES = ("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EMBEDDING", "GUARDRAIL")
_READ_KEYS = ("name", "input", "output", "observations", "toolDefinitions", "modelParameters")


def _holds(record: Any) -> bool:
    if isinstance(page := dig(record, "data"), list):
        return any(map(_is_observation, page))
    if has(record, "observations"):
        # A list of traces gives only their observations' ids, and is read as rows of input and output.
        listed = record["observations"]
        return not (
            has(record, "input") and isinstance(listed, list) and all(isinstance(i, str) for i in listed)
        )
    return _is_observation(record)


def _is_observation(record: Any) -> bool:
    has_own_keys = has(record, "parentObservationId", "parent_observation_id") or (
        has(record, "startTime", "start_time") and dig(record, "type") in _TYPES
    )
    return has_own_keys and has(record, "traceId", "trace_id")


def _read(record: dict[str, Any]) -> Iterator[Span]:
    if "observations" not in record:
        yield from map(_span, object_list(record.get("data", [record]), "data"))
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


def _span(row: dict[str, Any]) -> Span:
    # The exports to blob storage spell their keys in snake_case, and write "" for what is not set.
    observation = {to_camel(key): value for key, value in row.items() if value != ""}
    fields = {
        "type": observation["type"],
        "input": observation.get("input"),
        "output": observation.get("output"),
        "model.name": first(observation, "model", "providedModelName"),
        "usage_details": observation.get("usageDetails") or observation.get("usage"),
    }
    # Of a span that it took in, Langfuse keeps the tool's name and the call's id only here.
    original = decode_json(dig(decode_json(observation.get("metadata")), "attributes"))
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
