"""An agent's own account of a turn, where its messages and its answer come apart."""

from typing import Any

from evalkit.core.trace import Trace
from evalkit.traces import trace_from


def told_trace(messages: list[Any], answer: Any) -> Trace:
    """`answer` is text, any other JSON value, or None where the messages end with it."""
    trace = trace_from({"messages": messages, "calls_captured": True}, None)
    answered = trace_from(answer, None)
    last = () if answered.answer in (None, trace.answer) else answered.messages
    by_code = tuple(message.model_copy(update={"by_code": bool(trace.steps)}) for message in last)
    return trace.model_copy(
        update={"messages": (*trace.messages, *by_code), "structured": answered.structured}
    )
