"""OpenTelemetry's spans as OTLP JSON, as Tempo exports them, and as the SDKs dump them."""

from collections.abc import Iterator
from typing import Any

from evalkit.traces.formats.format import Format, has
from evalkit.traces.shapes import decode_json, dig, first, object_list
from evalkit.traces.spans import build_traces
from evalkit.traces.spans.span import Span, SpanEvent, nanoseconds, read_attribute_map, unwrap_value

_SPANS = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")

_CONTEXTS = ("context", "spanContext", "_spanContext")
_SPAN_KEYS = {
    *_CONTEXTS,
    *("trace_id", "traceId", "span_id", "spanId", "parent_span_id", "parentSpanId", "start_time", "end_time"),
    *("name", "span_name", "kind", "status", "attributes", "events", "span_events", "links", "input"),
    *("resource", "scope", "instrumentationScope", "instrumentation_scope", "instrumentationLibrary"),
}
_FAILED = ("2", "ERROR", "STATUS_CODE_ERROR", "STATUSCODE.ERROR")


def _is_export(record: Any) -> bool:
    return has(record, *_SPANS, *_SCOPES, "resourceLogs") or has(dig(record, "trace"), *_SPANS)


def _read_export(export: dict[str, Any]) -> Iterator[Span | SpanEvent]:
    export = export["trace"] if has(export.get("trace"), *_SPANS) else export
    for resource in (
        [export] if has(export, *_SCOPES) else object_list(first(export, *_SPANS), "resourceSpans")
    ):
        for scope in object_list(first(resource, *_SCOPES), "scopeSpans"):
            yield from map(_read_span, object_list(scope.get("spans"), "spans"))
    # Many instrumentations send the messages as log records that point at their span.
    for resource in object_list(export.get("resourceLogs"), "resourceLogs"):
        for scope in object_list(resource.get("scopeLogs"), "scopeLogs"):
            yield from map(_read_log_record, object_list(scope.get("logRecords"), "logRecords"))


def _read_log_record(record: dict[str, Any]) -> SpanEvent:
    attributes = read_attribute_map(record.get("attributes"))
    name = str(record.get("eventName") or attributes.get("event.name"))
    return SpanEvent(name, attributes, unwrap_value(record.get("body")), str(record.get("spanId")))


OTLP = Format("OTLP JSON or a Tempo export", _is_export, _read_export, build_traces)


def _read_span(span: dict[str, Any]) -> Span:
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
    attributes = read_attribute_map(span.get("attributes"))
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
        events=[_read_event(event) for event in object_list(first(span, "events", "span_events"), "events")],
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


def _read_event(event: dict[str, Any]) -> SpanEvent:
    attributes = read_attribute_map(event.get("attributes"))
    name = first(event, "name", "event_name") or attributes.get("event.name")
    return SpanEvent(str(name), attributes, decode_json(event.get("body")))


def _is_dump(record: Any) -> bool:
    named = has(record, "span_id", "spanId") or any(
        has(dig(record, key), "span_id", "spanId") for key in _CONTEXTS
    )
    return named or has(record, "spans") or (has(record, "traceId") and has(record, "attributes"))


def _read_dump(record: dict[str, Any]) -> list[Span]:
    if "spans" not in record:
        return [_read_span(record)]
    # The trace's id may stand once, beside the list.
    shared = {"traceId": first(record, "trace_id", "traceId")}
    spans = [_read_span(shared | span) for span in object_list(record["spans"], "spans")]
    for span in spans[:1]:
        span.other_keys |= {key: value for key, value in record.items() if key not in {*_SPAN_KEYS, "spans"}}
    return spans


SPAN_DUMPS = Format("a dump of OpenTelemetry spans", _is_dump, _read_dump, build_traces)
