"""Spans to traces: `conventions` reads each, `repeats` joins those of one call, and `run` orders them."""

from collections.abc import Sequence

from evalkit.core.trace import Trace
from evalkit.traces.spans.run import read_run
from evalkit.traces.spans.span import Event, Span


def traces_of(pieces: Sequence[Span | Event]) -> list[Trace]:
    """A trace for each trace id that holds an agent's run, in order of time."""
    by_trace: dict[str, list[Span]] = {}
    by_id: dict[str | None, Span] = {}
    for span in (piece for piece in pieces if isinstance(piece, Span)):
        by_trace.setdefault(span.trace_id, []).append(span)
        by_id[span.id] = span
    for event in pieces:
        if isinstance(event, Event) and event.span_id in by_id:
            by_id[event.span_id].events.append(event)
    in_order = sorted(by_trace.values(), key=lambda spans: min(span.start for span in spans))
    return [trace for spans in in_order if (trace := read_run(spans))]
