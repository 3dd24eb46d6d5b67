"""Spans to traces: `conventions` reads each span, `tree` links them, and `run` turns them into events."""

from collections.abc import Sequence

from evalkit.core.trace import Trace
from evalkit.traces.spans.run import read_run
from evalkit.traces.spans.span import Span, SpanEvent


def build_traces(pieces: Sequence[Span | SpanEvent]) -> list[Trace]:
    """A trace for each trace id that holds an agent's run, in order of time."""
    by_trace: dict[str, list[Span]] = {}
    by_id: dict[str | None, Span] = {}
    for span in (piece for piece in pieces if isinstance(piece, Span)):
        by_trace.setdefault(span.trace_id, []).append(span)
        by_id[span.id] = span
    for event in pieces:
        if isinstance(event, SpanEvent) and event.span_id in by_id:
            by_id[event.span_id].events.append(event)
    in_order = sorted(by_trace.values(), key=lambda spans: min(span.start for span in spans))
    return [trace for spans in in_order if (trace := read_run(spans))]
