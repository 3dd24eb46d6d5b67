"""Conversations that were written down whole: evalkit's recorded traces, and OpenAI and Anthropic logs."""

from typing import Any

from evalkit.core.trace import Trace
from evalkit.core.usage import total_usage
from evalkit.traces.messages import read_messages, read_tools, system_messages
from evalkit.traces.shapes import first
from evalkit.traces.usage import any_usage


def read_log(log: dict[str, Any]) -> Trace:
    messages = [*system_messages(log.get("system")), *read_messages(log["messages"])]
    replies = [m for m in messages if m.role == "assistant" and not (m.given or m.by_code)]
    tools = first(log, "tools", "functions")
    read = {
        "messages": messages,
        "tools": None if tools is None else read_tools(tools),
        "usage": any_usage(log.get("usage")) or total_usage(reply.usage for reply in replies),
    }
    return Trace.model_validate(log | read)
