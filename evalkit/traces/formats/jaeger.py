"""Jaeger's JSON, as its query API and its download button give it."""

from collections.abc import Iterator
from typing import Any

from evalkit.traces.formats.format import Format, has
from evalkit.traces.shapes import dig, first, object_list
from evalkit.traces.spans import build_traces
from evalkit.traces.spans.span import Span, SpanEvent, read_attribute_map

_NANOSECONDS = 1000  # in Jaeger's unit of time
_READ_KEYS = ("operationName", "tags", "logs", "references", "process")


def _holds(record: Any) -> bool:
    traces = data if isinstance(data := dig(record, "data"), list) else [record]
    return all(has(trace, "traceID") and has(trace, "spans") for trace in traces)


def _read(record: dict[str, Any]) -> Iterator[Span]:
    for trace in record["data"] if isinstance(record.get("data"), list) else [record]:
        for span in object_list(trace["spans"], "spans"):
            tags = read_attribute_map(span.get("tags"))
            logs = [read_attribute_map(log.get("fields")) for log in object_list(span.get("logs"), "logs")]
            references = object_list(span.get("references"), "references")
            failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
            start = int(span["startTime"]) * _NANOSECONDS
            yield Span(
                trace_id=str(span.get("traceID", trace["traceID"])),
                id=str(span["spanID"]),
                parent_id=str(references[0]["spanID"] if references else span.get("parentSpanID")),
                name=str(span["operationName"]),
                start=start,
                end=start + int(span["duration"]) * _NANOSECONDS,
                attributes=tags,
                events=[SpanEvent(str(first(log, "event", "event.name")), log) for log in logs],
                status_error=str(tags.get("otel.status_description", "")) if failed else None,
                other_keys={key: value for key, value in span.items() if key not in _READ_KEYS},
            )


JAEGER = Format("a Jaeger export", _holds, _read, build_traces)
