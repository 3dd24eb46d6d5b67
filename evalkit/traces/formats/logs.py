"""Whole conversations: evalkit's recorded traces, and logs of OpenAI's and Anthropic's messages."""

from collections.abc import Callable, Sequence
from typing import Any

from evalkit.core.message import Message, total_usage
from evalkit.core.trace import Trace
from evalkit.traces.calls import read_tools
from evalkit.traces.formats.format import Format, has
from evalkit.traces.messages import has_known_role, is_conversation, read_conversation, system_messages
from evalkit.traces.other_calls import read_other_keys
from evalkit.traces.parts import is_item
from evalkit.traces.shapes import decode_json, first
from evalkit.traces.usage import any_usage

# `tools` is looked through too, since some logs list the calls there.
_LOG_KEYS = {*Trace.__pydantic_fields__, "system"} - {"tools"}


def read_log(log: dict[str, Any], complete: Callable[[list[Message]], Sequence[Message]] = list) -> Trace:
    """`complete` adds messages that the log may lack, such as the input."""
    if log["messages"] is None:
        raise ValueError("messages must be a list of objects, not null")
    messages, unknown = read_conversation(log["messages"])
    replies = [message for message in messages if message.role == "assistant"]
    tools = decode_json(first(log, "tools", "functions"))
    read = {
        "messages": complete([*system_messages(log.get("system")), *messages]),
        "tools": None if tools in (None, "") else read_tools(tools),
        "usage": any_usage(log.get("usage"))
        or total_usage([m.usage for m in replies if not (m.given or m.by_code)]),
        "operations": [*log.get("operations", ()), *unknown],
    }
    # A log of the request alone does not show that the agent made no call.
    trace = Trace.model_validate({"calls_captured": bool(replies)} | log | read)
    return read_other_keys(trace, log, _LOG_KEYS)


def _is_entry(record: Any) -> bool:
    return (
        has(record, "role")
        or is_conversation([record])
        or (has(record, "call_id", "summary") and is_item(record))
    )


def _check_entry(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Read once by itself, so that a fault is reported with its own line."""
    read_conversation([entry] if has_known_role(entry) else [])
    return [entry]


RECORDED = Format("a recorded trace", lambda record: has(record, "messages"), lambda log: [read_log(log)])
MESSAGE_LISTS = Format(
    "OpenAI or Anthropic messages", is_conversation, lambda all: [read_log({"messages": all})]
)
# A file that is one conversation: an array of messages, or one message a line.
LOOSE_MESSAGES = Format(
    MESSAGE_LISTS.name, _is_entry, _check_entry, lambda all: [read_log({"messages": all})]
)
