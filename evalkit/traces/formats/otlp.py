"""OpenTelemetry's OTLP JSON, and Tempo's export, which differs only in the names of its lists."""

from collections.abc import Iterator
from typing import Any

from evalkit.traces.formats.format import Format, has
from evalkit.traces.formats.span_dumps import read_span
from evalkit.traces.shapes import dig, first, objects
from evalkit.traces.spans import traces_of
from evalkit.traces.spans.span import Event, Span, attribute_map, typed_value

_SPANS = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")


def _holds(record: Any) -> bool:
    return has(record, *_SPANS, *_SCOPES, "resourceLogs") or has(dig(record, "trace"), *_SPANS)


def _read(export: dict[str, Any]) -> Iterator[Span | Event]:
    export = export["trace"] if has(export.get("trace"), *_SPANS) else export
    for resource in [export] if has(export, *_SCOPES) else objects(first(export, *_SPANS), "resourceSpans"):
        for scope in objects(first(resource, *_SCOPES), "scopeSpans"):
            yield from map(read_span, objects(scope.get("spans"), "spans"))
    # Many instrumentations send the messages as log records that point at their span.
    for resource in objects(export.get("resourceLogs"), "resourceLogs"):
        for scope in objects(resource.get("scopeLogs"), "scopeLogs"):
            yield from map(_event, objects(scope.get("logRecords"), "logRecords"))


def _event(record: dict[str, Any]) -> Event:
    attributes = attribute_map(record.get("attributes"))
    name = str(record.get("eventName") or attributes.get("event.name"))
    return Event(name, attributes, typed_value(record.get("body")), str(record.get("spanId")))


OTLP = Format("OTLP JSON or a Tempo export", _holds, _read, traces_of)
