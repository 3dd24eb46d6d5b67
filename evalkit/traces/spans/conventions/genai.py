"""OpenTelemetry's GenAI convention: attributes under present and earlier names, and messages as events."""

import ast
from typing import Any

from evalkit.core.message import Message, Usage
from evalkit.traces.messages import finish_reason, read_messages, system_messages
from evalkit.traces.shapes import decode_json, dig, first, object_list
from evalkit.traces.spans.payloads import is_cut_short, read_definitions
from evalkit.traces.spans.span import AGENT, CHAIN, MODEL, TOOL, Span, SpanEvent, SpanInfo
from evalkit.traces.usage import span_usage

_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion", "responses"), MODEL),
    # Semantic Kernel
    **dict.fromkeys(("chat.completions", "chat.streaming_completions"), MODEL),
    **dict.fromkeys(("text.completions", "text.streaming_completions"), MODEL),
    **dict.fromkeys(("invoke_workflow", "execute_task", "execute_event_loop_cycle"), CHAIN),
    "execute_tool": TOOL,
    "invoke_agent": AGENT,
}
_REPR_OF_CALL = "ResponseFunctionToolCall("

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_EVENT_KEYS = ("message", "id", "index", "name", "usage", "model", "request")


def read_attributes(span: Span) -> SpanInfo:
    # Opt-in content may sit on an event, under the same names.
    for event in span.events:
        if event.name.startswith(("gen_ai.client.inference", "gen_ai.content.")):
            span.attributes = event.attributes | span.attributes
    operation = span.get("gen_ai.operation.name", "llm.request.type")
    if operation is None and (word := span.name.partition(" ")[0]) in ("execute_tool", "invoke_agent"):
        operation = word
    reasons = decode_json(span.get("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"))
    sent, received = span.get("gen_ai.input.messages"), span.get("gen_ai.output.messages")
    if operation == "execute_tool" and isinstance(entries := decode_json(sent), list):
        sent = [entry | {"role": "assistant"} for entry in entries]  # Strands has the tool make its own call
    return SpanInfo(
        kind=None if operation is None else _KINDS.get(operation, str(operation)),
        tool=span.get("gen_ai.tool.name"),
        agent=span.get("gen_ai.agent.name"),
        model=span.get("gen_ai.response.model", "gen_ai.request.model"),
        system=system_messages(decode_json(span.get("gen_ai.system_instructions", "system_prompt"))),
        prompt=_messages(sent, "user") or _numbered(span, "gen_ai.prompt", "user"),
        replies=_messages(received, "assistant") or _numbered(span, "gen_ai.completion", "assistant"),
        tools=read_definitions(span.get("gen_ai.tool.definitions") or span.listed("llm.request.functions")),
        usage=_usage(span),
        finish_reason=finish_reason(next(iter(reasons), None) if isinstance(reasons, list) else reasons),
        response_id=span.get("gen_ai.response.id"),
        call_id=span.get("gen_ai.tool.call.id"),
        input=span.get(
            "gen_ai.tool.call.arguments", "gen_ai.tool.arguments", "gen_ai.tool.input", "gen_ai.prompt"
        ),
        output=received
        if is_cut_short(received)
        else span.get("gen_ai.tool.call.result", "gen_ai.tool.output", "gen_ai.completion"),
        error="error" if span.get("gen_ai.tool.status", "tool.status") == "error" else None,
    )


def _usage(span: Span) -> Usage | None:
    def count(*names: str) -> Any:
        prefixes = ("gen_ai.usage", "llm.usage", "gen_ai.response", "gen_ai.aggregated_usage")
        return span.get(*(f"{prefix}.{name}" for prefix in prefixes for name in names))

    if (inputs := count("input_tokens", "prompt_tokens")) is None:
        return None
    return span_usage(
        inputs,
        count("output_tokens", "completion_tokens"),
        count("total_tokens"),
        cached_tokens=count(
            "cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens"
        ),
        cache_write_tokens=count(
            "cache_write.input_tokens",
            "cache_creation.input_tokens",
            "cache_creation_input_tokens",
            "cache_write_input_tokens",
        ),
        reasoning_tokens=count("reasoning.output_tokens", "reasoning_tokens", "details.reasoning_tokens"),
        cost=span.get("gen_ai.usage.cost", "operation.cost"),
    )


def _messages(value: Any, role: str) -> list[Message] | None:
    entries = decode_json(value)
    if isinstance(entries, str) and entries and not is_cut_short(entries):
        entries = {"content": entries}
    if not isinstance(entries, list | dict):
        return None
    listed = object_list(
        [decode_json(entry) for entry in entries] if isinstance(entries, list) else [entries], "messages"
    )
    return read_messages([_restore_calls({"role": role} | entry) for entry in listed])


def _numbered(span: Span, prefix: str, role: str) -> list[Message] | None:
    """OpenLLMetry spells each message out, as `gen_ai.prompt.0.role` and so on."""
    if prefix in span.attributes:
        return None
    entries = object_list(span.listed(prefix), prefix)
    return read_messages([_decode_parts(entry | {"role": _role(entry, role)}) for entry in entries])


def _role(entry: dict[str, Any], usual: str) -> Any:
    return usual if entry.get("role") in (None, "", "unknown") else entry["role"]


def _decode_parts(message: dict[str, Any]) -> dict[str, Any]:
    """An attribute cannot hold a list of parts, so it holds their JSON."""
    content = decode_json(message.get("content"))
    fields = {"content": content} if isinstance(content, list) else {}
    return message | fields | {"tool_calls": decode_json(message.get("tool_calls")) or None}


def _restore_calls(message: dict[str, Any]) -> dict[str, Any]:
    """One instrumentation of the OpenAI Agents SDK writes each call as text: its Python `repr`."""
    if not isinstance(parts := message.get("parts"), list):
        return message
    return message | {"parts": [_call_in(dig(part, "content")) or part for part in parts]}


def _call_in(text: Any) -> dict[str, Any] | None:
    if not (isinstance(text, str) and text.startswith(_REPR_OF_CALL)):
        return None
    try:
        call = ast.parse(text, mode="eval").body
    except SyntaxError:
        return None
    stated = call.keywords if isinstance(call, ast.Call) else []
    return {str(item.arg): item.value.value for item in stated if isinstance(item.value, ast.Constant)}


def read_events(span: Span) -> SpanInfo:
    """Read messages sent as events: the earlier convention, and AWS's log bodies."""
    prompt, replies = [], []
    for event in (*span.events, *_listed_events(span)):
        if event.name in _ROLES:
            prompt.append(_message(_fields(event), _ROLES[event.name]))
        elif event.name == "gen_ai.choice" and not (fields := _fields(event)).get("index"):
            replies.append(_choice(fields))
        elif isinstance(event.body, dict) and event.body.keys() & {"input", "output"}:
            return _log_body(event.body)
    return SpanInfo(prompt=read_messages(prompt), replies=read_messages(replies))


def _listed_events(span: Span) -> list[SpanEvent]:
    """Pydantic AI kept its events in one attribute."""
    events = decode_json(span.get("events"))
    listed = [event for event in events if isinstance(event, dict)] if isinstance(events, list) else []
    return [SpanEvent(str(event.get("event.name")), event) for event in listed]


def _fields(event: SpanEvent) -> dict[str, Any]:
    body = decode_json(event.attributes.get("gen_ai.event.content", event.body))
    return event.attributes | (body if isinstance(body, dict) else {} if body is None else {"content": body})


def _message(fields: dict[str, Any], role: str) -> dict[str, Any]:
    content = fields.get("content")
    if isinstance(content, dict) and "parts" in content:  # Gemini's message inside OpenTelemetry's
        return content | {"role": role}
    known = {
        "role": role,
        "content": dig(content, "text", "value") or content,  # Azure wraps the text twice
        "tool_calls": fields.get("tool_calls"),
        "tool_call_id": first(fields, "tool_call_id", "id"),
        "finish_reason": fields.get("finish_reason"),
    }
    others = {key: value for key, value in fields.items() if key not in _EVENT_KEYS and "." not in key}
    return _decode_parts(others | known)


def _choice(fields: dict[str, Any]) -> dict[str, Any]:
    message = decode_json(fields.get("message"))
    if not (isinstance(message, dict) and message.keys() & {"role", "content", "tool_calls"}):
        message = {"content": first(fields, "message", "content")}
    return _message(fields | message, "assistant")


def _log_body(body: dict[str, Any]) -> SpanInfo:
    sent, received = (
        [_unwrap(message) for message in object_list(dig(body, side, "messages"), "messages")]
        for side in ("input", "output")
    )
    output = received[-1]["content"] if received else None
    info = SpanInfo(input=sent[0]["content"] if len(sent) == 1 else sent or None, output=output)
    # Such a record may come with no span to say what it is, and then LangChain's output tells.
    if dig(decode_json(output), "generations"):
        info.kind = MODEL
    elif dig(decode_json(output), "type") == "tool":
        info.kind, info.tool = TOOL, decode_json(output).get("name")
    return info


def _unwrap(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content")
    inner = first(content, "content", "message") if isinstance(content, dict) else None
    return _decode_parts(message | {"content": content if inner is None else inner})
