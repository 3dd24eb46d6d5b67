"""Conversations that were written down whole: evalkit's recorded traces, and OpenAI and Anthropic logs."""

from typing import Any

from evalkit.core.trace import Trace
from evalkit.core.usage import total_usage
from evalkit.traces.accounting import read_other_keys
from evalkit.traces.formats.format import Format, has
from evalkit.traces.items import is_item
from evalkit.traces.messages import has_known_role, is_conversation, read_conversation, system_messages
from evalkit.traces.shapes import first
from evalkit.traces.tools import read_tools
from evalkit.traces.usage import any_usage

# `tools` is looked through too, since some logs list the calls there.
LOG_KEYS = {*Trace.__pydantic_fields__, "system"} - {"tools"}


def read_log(log: dict[str, Any]) -> Trace:
    return read_other_keys(read_known_keys(log), log, LOG_KEYS)


def read_known_keys(log: dict[str, Any]) -> Trace:
    if log["messages"] is None:
        raise ValueError("messages must be a list of objects, not null")
    messages, unknown = read_conversation(log["messages"])
    replies = [m for m in messages if m.role == "assistant" and not (m.given or m.by_code)]
    tools = first(log, "tools", "functions")
    read = {
        "messages": [*system_messages(log.get("system")), *messages],
        "tools": None if tools is None else read_tools(tools),
        "usage": any_usage(log.get("usage")) or total_usage(reply.usage for reply in replies),
    }
    # A log of the request alone does not show that the agent made no call.
    implied = {"calls_captured": any(m.role == "assistant" for m in messages)}
    return Trace.model_validate(implied | log | read | {"operations": [*log.get("operations", ()), *unknown]})


def _is_entry(record: Any) -> bool:
    return (
        has(record, "role")
        or is_conversation([record])
        or (has(record, "call_id", "summary") and is_item(record))
    )


def _checked(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Read once by itself, so that a fault is reported with its own line."""
    read_conversation([entry] if has_known_role(entry) else [])
    return [entry]


RECORDED = Format("a recorded trace", lambda record: has(record, "messages"), lambda log: [read_log(log)])
MESSAGE_LISTS = Format(
    "OpenAI or Anthropic messages", is_conversation, lambda all: [read_log({"messages": all})]
)
# A file that is one conversation: an array of messages, or one message a line.
LOOSE_MESSAGES = Format(MESSAGE_LISTS.name, _is_entry, _checked, lambda all: [read_log({"messages": all})])
