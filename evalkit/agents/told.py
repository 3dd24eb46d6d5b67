"""Reads a turn that an adapter reports as messages and a separate answer."""

from typing import Any

from evalkit.core.trace import Trace
from evalkit.traces.returned import trace_from


def told_trace(messages: list[Any], answer: Any) -> Trace:
    """Read messages and a separate answer: text, other JSON, or None where the messages end with it."""
    trace = trace_from({"messages": messages, "calls_captured": True}, None)
    answered = trace_from(answer, None)
    last = () if answered.answer in (None, trace.answer) else answered.messages
    # Straight after a reply, another answer is the code's wording of it. After a tool's result it is a step.
    reworded = bool(trace.messages) and trace.messages[-1].role == "assistant"
    last = tuple(message.model_copy(update={"by_code": reworded}) for message in last)
    return trace.model_copy(update={"messages": (*trace.messages, *last), "structured": answered.structured})
