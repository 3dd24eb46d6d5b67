"""Wire and export formats to `Trace`."""

from evalkit.traces.exchange import BadReply, Exchange, Request
from evalkit.traces.files import read_traces
from evalkit.traces.returned import input_messages, trace_from
from evalkit.traces.weave import weave
from evalkit.traces.wire import Protocol, protocol_of, read_reply, read_request

__all__ = [
    "BadReply",
    "Exchange",
    "Protocol",
    "Request",
    "input_messages",
    "protocol_of",
    "read_reply",
    "read_request",
    "read_traces",
    "trace_from",
    "weave",
]
