"""Wire and log formats to events, and events to `Trace`."""

from evalkit.traces.builder import build_trace
from evalkit.traces.events import Request
from evalkit.traces.formats import read_traces, stream_traces
from evalkit.traces.returned import input_messages, trace_from
from evalkit.traces.shapes import BadReply
from evalkit.traces.wire import Protocol, protocol_of, read_reply, read_request

__all__ = [
    "BadReply",
    "Protocol",
    "Request",
    "build_trace",
    "input_messages",
    "protocol_of",
    "read_reply",
    "read_request",
    "read_traces",
    "stream_traces",
    "trace_from",
]
