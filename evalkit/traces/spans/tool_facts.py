"""A tool span's arguments and result, out of the envelopes that frameworks put them in."""

from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import Message, ToolCall
from evalkit.traces.calls import are_plain_parts, result_text
from evalkit.traces.messages import is_message, read_message
from evalkit.traces.shapes import decoded, dig
from evalkit.traces.spans.facts import Facts
from evalkit.traces.spans.payloads import python_value


def call_of(facts: Facts) -> ToolCall:
    result = _tool_message(facts.output)
    function = {"name": facts.tool, "arguments": _arguments(facts)}
    return ToolCall.model_validate(
        {"id": facts.call_id or (result and result.tool_call_id), "function": function}
    )


def result_of(facts: Facts) -> Message | None:
    """None where neither a result nor a failure was captured."""
    if message := _tool_message(facts.output) or (
        facts.output is None and facts.replies and facts.replies[0]
    ):
        text, failed = message.content, message.is_error
    else:
        value = decoded(facts.output)
        text = None if value is None else result_text(value if are_plain_parts(value) else facts.output)
        failed = dig(value, "isError") is True  # as MCP reports it
    if text is None and facts.error is None:
        return None
    failed = failed or facts.error is not None
    return Message(role="tool", name=facts.tool, content=text or facts.error or text, is_error=failed)


def _arguments(facts: Facts) -> Any:
    """None unless they are known by name: bare text is how a framework printed them, not a malformed call."""
    stated = facts.input
    if stated is None and facts.prompt:
        message = facts.prompt[0]
        stated = message.tool_calls[0].function.arguments if message.tool_calls else message.content
    value = _object(stated)
    if value is None:
        return None
    if "input_str" in value and value.keys() & {"inputs", "kwargs"}:  # OpenLLMetry on LangChain
        return _object(value.get("inputs")) or _object(value["input_str"])
    if isinstance(value.get("args"), list) and isinstance(value.get("kwargs"), dict):
        if len(value["args"]) > len(facts.parameters or ()):
            return None
        return dict(zip(facts.parameters or (), value["args"], strict=False)) | value["kwargs"]
    return value["args"] if value.get("type") == "tool_call" and "args" in value else value


def _object(stated: Any) -> dict[str, Any] | None:
    value = decoded(stated)
    value = python_value(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else None


def _tool_message(output: Any) -> Message | None:
    """LangChain's tools give a whole message."""
    value = decoded(output)
    if isinstance(value, dict) and value.keys() <= {"output", "kwargs"} and "kwargs" in value:
        value = value.get("output")
        if not isinstance(value, dict):
            return Message(role="tool", content=as_text(value))
    if isinstance(value, dict) and "tool_call_id" in value and "content" in value:
        value = value | {"role": "tool"}
    messages = read_message(value) if is_message(value) else []
    return messages[0] if messages and messages[0].role == "tool" else None
