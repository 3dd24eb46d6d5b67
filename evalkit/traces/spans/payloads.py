"""Reads the inputs and outputs that an instrumentation serialised whole, in its library's own shape."""

import ast
import re
from typing import Any

from evalkit.core.message import Message, ToolCall
from evalkit.text.jsontext import as_text
from evalkit.traces.calls import are_plain_parts, read_tools, result_text
from evalkit.traces.messages import (
    finish_reason,
    is_conversation,
    is_message,
    read_message,
    read_messages,
    system_messages,
)
from evalkit.traces.shapes import (
    BadReply,
    ShapeError,
    catch_shape_errors,
    decode_json,
    dig,
    first,
    object_list,
)
from evalkit.traces.spans.span import SpanInfo
from evalkit.traces.usage import any_usage, gemini_usage
from evalkit.traces.wire import protocol_of_reply, read_reply

_QUESTIONS = ("input", "question", "query", "task", "prompt", "user_input", "message")
_ANSWERS = ("final_output", "answer", "output", "outputs", "result", "raw", "response", "text")
# What is left of a Python object that could not be serialised, or of a value that was withheld.
_NOT_TEXT = re.compile(r"[\w.]+\(\w+=|<[\w.]+[ >].*>$|\w+=['\"\[\w].* \w+=|[{\[]+['\"]|__\w+__$|None$|null$")


def read_model_input(payload: Any) -> SpanInfo:
    """Read what a model was sent."""
    payload = decode_json(payload)
    if isinstance(payload, str):
        return SpanInfo(prompt=None if is_cut_short(payload) else [Message(role="user", content=payload)])
    if not isinstance(payload, dict):
        # Langfuse lists the tools on offer among the messages.
        offered = (
            [entry["content"] for entry in payload if _is_offer(entry)] if isinstance(payload, list) else None
        )
        return SpanInfo(prompt=_conversation(payload), tools=read_definitions(offered))
    settings = payload | (payload["config"] if isinstance(payload.get("config"), dict) else {})
    sent = first(payload, "messages", "contents", "input", "prompt")
    system = first(settings, "system", "instructions", "system_instruction", "systemInstruction")
    return SpanInfo(
        prompt=read_model_input(sent).prompt if isinstance(sent, str | list) else _conversation([payload]),
        system=system_messages(system),
        tools=read_definitions(settings.get("tools")),
        model=model if isinstance(model := payload.get("model"), str) else None,
    )


def read_model_output(payload: Any) -> SpanInfo:
    """Read what a model answered."""
    text, payload = payload, decode_json(payload)
    if isinstance(payload, dict) and (info := _read_reply_body(payload)):
        return info
    if isinstance(payload, list) and payload and all(is_message(dig(item, "message")) for item in payload):
        payload = [choice["message"] for choice in payload]
    if replies := _conversation(payload if isinstance(payload, list) else [payload]):
        return SpanInfo(replies=replies, usage=replies[-1].usage)
    if payload in (None, "", {}, []) or (isinstance(payload, str) and _NOT_TEXT.match(payload)):
        return SpanInfo()
    content = payload if isinstance(payload, list) else as_text(text)
    return SpanInfo(replies=read_message({"role": "assistant", "content": content}))


def read_question(payload: Any) -> list[Message]:
    """Read what an agent or chain was asked, if that can be told."""
    payload = decode_json(payload)
    if isinstance(payload, dict):
        inner = (
            first(payload, "messages", "inputs", *_QUESTIONS) or payload.get("args") or payload.get("kwargs")
        )
        return read_question(inner)
    if isinstance(payload, list):
        return _try_conversation(payload) or read_question(payload[0] if len(payload) == 1 else None)
    return [Message(role="user", content=payload)] if _is_text(payload) else []


def read_answer(payload: Any) -> list[Message]:
    """Read what an agent or chain gave back, if that can be told."""
    payload = decode_json(payload)
    if isinstance(payload, dict):
        if isinstance(dig(payload, "content", "parts"), list):
            return read_model_output(payload).replies or []
        return _try_conversation([payload]) or read_answer(first(payload, "messages", *_ANSWERS))
    if isinstance(payload, list):
        return _try_conversation(payload)
    return [Message(role="assistant", content=payload)] if _is_text(payload) else []


def read_definitions(tools: Any) -> tuple[dict[str, Any], ...] | None:
    """None unless all can be read: with some missing, a call to one of those would look invented."""
    tools = decode_json(tools)
    if not isinstance(tools, list) or not all(isinstance(decode_json(tool), dict) for tool in tools):
        return None
    return read_tools([decode_json(tool) for tool in tools])


def is_cut_short(text: Any) -> bool:
    """Whether this began as JSON and met an exporter's limit on length."""
    return isinstance(text, str) and bool(re.match(r'\s*(\[\s*)*\{\s*"', text)) and decode_json(text) is text


def _parse_repr(text: str) -> Any:
    """The dict or list that Python's `repr` spelled; any other text as it is."""
    try:
        value = ast.literal_eval(text) if text.startswith(("{", "[")) else text
        as_text(value)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text
    return value


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not _NOT_TEXT.match(value)


def _conversation(entries: Any) -> list[Message] | None:
    if isinstance(entries, list) and len(entries) == 1 and isinstance(entries[0], list):
        entries = entries[0]  # LangChain sends a batch of one
    if not is_conversation(entries) or not all(isinstance(entry, dict) for entry in entries):
        return None
    return read_messages([entry for entry in entries if not _is_offer(entry)])


def _try_conversation(entries: list[Any]) -> list[Message]:
    """A chain takes and gives any JSON, even some that only looks like messages."""
    try:
        with catch_shape_errors():
            return _conversation(entries) or []
    except ShapeError:
        return []


def _is_offer(entry: Any) -> bool:
    return dig(entry, "role") == "tool" and bool(dig(entry, "content", "function", "name"))


def _read_reply_body(body: dict[str, Any]) -> SpanInfo | None:
    if protocol := protocol_of_reply(body):
        try:
            reply = read_reply(protocol, body)
        except BadReply as error:
            return SpanInfo(error=str(error))
        return SpanInfo(
            replies=[*reply.hosted, reply], usage=reply.usage, model=reply.model, response_id=reply.id
        )
    if generations := body.get("generations"):
        generation = generations[0][0]
        message = generation.get("message") or {}
        fields = {"content": generation.get("text")} | message.get("kwargs", message) | {"role": "assistant"}
        replies = read_message(fields)
        return SpanInfo(
            replies=replies, usage=replies[-1].usage or any_usage(dig(body, "llm_output", "token_usage"))
        )
    candidate = next(iter(object_list(body.get("candidates"), "candidates")), body)
    if isinstance(dig(candidate, "content", "parts"), list):
        return SpanInfo(
            replies=read_message(candidate["content"] | {"role": "assistant"}),
            usage=gemini_usage(first(body, "usage_metadata", "usageMetadata") or {}),
            finish_reason=finish_reason(first(candidate, "finish_reason", "finishReason")),
        )
    if is_message(message := body.get("message") or dig(body, "output", "message")):
        return SpanInfo(replies=read_message(message), usage=any_usage(body.get("usage")))
    return None


def read_tool_call(info: SpanInfo) -> ToolCall:
    result = _tool_message(info.output)
    function = {"name": info.tool, "arguments": _arguments(info)}
    return ToolCall.model_validate(
        {"id": info.call_id or (result and result.tool_call_id), "function": function}
    )


def read_tool_result(info: SpanInfo) -> Message | None:
    """None where neither a result nor a failure was captured."""
    if message := _tool_message(info.output) or (info.output is None and info.replies and info.replies[0]):
        text, failed = message.content, message.is_error
    else:
        value = decode_json(info.output)
        text = None if value is None else result_text(value if are_plain_parts(value) else info.output)
        failed = dig(value, "isError") is True  # as MCP reports it
    if text is None and info.error is None:
        return None
    failed = failed or info.error is not None
    return Message(role="tool", name=info.tool, content=text or info.error or text, is_error=failed)


def _arguments(info: SpanInfo) -> Any:
    """A tool's arguments, if known by name. Bare text is a framework's printout, not a malformed call."""
    stated = info.input
    if stated is None and info.prompt:
        message = info.prompt[0]
        stated = message.tool_calls[0].function.arguments if message.tool_calls else message.content
    value = _object(stated)
    if value is None:
        return None
    if "input_str" in value and value.keys() & {"inputs", "kwargs"}:  # OpenLLMetry on LangChain
        return _object(value.get("inputs")) or _object(value["input_str"])
    if isinstance(value.get("args"), list) and isinstance(value.get("kwargs"), dict):
        if len(value["args"]) > len(info.parameters or ()):
            return None
        return dict(zip(info.parameters or (), value["args"], strict=False)) | value["kwargs"]
    return value["args"] if value.get("type") == "tool_call" and "args" in value else value


def _object(stated: Any) -> dict[str, Any] | None:
    value = decode_json(stated)
    value = _parse_repr(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else None


def _tool_message(output: Any) -> Message | None:
    """LangChain's tools give a whole message."""
    value = decode_json(output)
    if isinstance(value, dict) and value.keys() <= {"output", "kwargs"} and "kwargs" in value:
        value = value.get("output")
        if not isinstance(value, dict):
            return Message(role="tool", content=as_text(value))
    if isinstance(value, dict) and "tool_call_id" in value and "content" in value:
        value = value | {"role": "tool"}
    messages = read_message(value) if is_message(value) else []
    return messages[0] if messages and messages[0].role == "tool" else None
