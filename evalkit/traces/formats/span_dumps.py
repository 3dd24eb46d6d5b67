"""Spans as an SDK dumps them, with snake_case or camelCase keys: one by one, or as `{"spans": […]}`."""

from typing import Any

from evalkit.traces.formats.format import Format, has
from evalkit.traces.shapes import decoded, dig, first, objects
from evalkit.traces.spans import traces_of
from evalkit.traces.spans.span import Event, Span, attribute_map, nanoseconds

_CONTEXTS = ("context", "spanContext", "_spanContext")
_SPAN_KEYS = {
    *_CONTEXTS,
    *("trace_id", "traceId", "span_id", "spanId", "parent_span_id", "parentSpanId", "start_time", "end_time"),
    *("name", "span_name", "kind", "status", "attributes", "events", "span_events", "links", "input"),
    *("resource", "scope", "instrumentationScope", "instrumentation_scope", "instrumentationLibrary"),
}
_FAILED = ("2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR")


def read_span(span: dict[str, Any]) -> Span:
    ids = span | (first(span, *_CONTEXTS) or {})
    if (id := first(ids, "span_id", "spanId", "id")) is None:
        raise ValueError("a span has no id")
    parent = first(
        span, "parent_span_id", "parentSpanId", "parent_id", "parentId", "parent", "parentSpanContext"
    )
    start, end = _time(span, "start"), _time(span, "end")
    status = first(span, "status", "status_code", "otel_status_code")
    status = status if isinstance(status, dict) else {"code": status, "message": span.get("status_message")}
    failed = str(first(status, "code", "status_code")).upper() in _FAILED
    attributes = attribute_map(span.get("attributes"))
    if "span_kind" in span:  # Phoenix lifts this out of the attributes
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    return Span(
        trace_id=str(first(ids, "trace_id", "traceId")),
        id=str(id),
        parent_id=str(first(parent, "span_id", "spanId") if isinstance(parent, dict) else parent),
        name=str(first(span, "name", "span_name") or ""),
        start=start,
        end=max(start, end),
        attributes=attributes,
        events=[_event(event) for event in objects(first(span, "events", "span_events"), "events")],
        status_error=str(first(status, "message", "description") or "") if failed else None,
        other_keys={key: value for key, value in span.items() if key not in _SPAN_KEYS},
    )


def _time(span: dict[str, Any], edge: str) -> int:
    if (exact := first(span, f"{edge}TimeUnixNano", f"{edge}_time_unix_nano")) is not None:
        return int(exact)
    time = first(span, f"{edge}_time", f"{edge}Time", f"{edge}_timestamp")
    if time is None and "timestamp" in span:  # the JavaScript console exporter, in microseconds
        return int((span["timestamp"] + (span.get("duration", 0) if edge == "end" else 0)) * 1000)
    return nanoseconds(time)


def _event(event: dict[str, Any]) -> Event:
    attributes = attribute_map(event.get("attributes"))
    name = first(event, "name", "event_name") or attributes.get("event.name")
    return Event(str(name), attributes, decoded(event.get("body")))


def _holds(record: Any) -> bool:
    named = has(record, "span_id", "spanId") or any(
        has(dig(record, key), "span_id", "spanId") for key in _CONTEXTS
    )
    return named or has(record, "spans") or (has(record, "traceId") and has(record, "attributes"))


def _read(record: dict[str, Any]) -> list[Span]:
    if "spans" not in record:
        return [read_span(record)]
    # The trace's id may stand once, beside the list.
    shared = {"traceId": first(record, "trace_id", "traceId")}
    spans = [read_span(shared | span) for span in objects(record["spans"], "spans")]
    for span in spans[:1]:
        span.other_keys |= {key: value for key, value in record.items() if key not in {*_SPAN_KEYS, "spans"}}
    return spans


SPAN_DUMPS = Format("a dump of OpenTelemetry spans", _holds, _read, traces_of)
