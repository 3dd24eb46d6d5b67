"""OpenTelemetry's GenAI attributes, under their present names and their earlier ones."""

import ast
from typing import Any

from evalkit.core.message import Message
from evalkit.core.usage import Usage
from evalkit.traces.assistant import finish_reason
from evalkit.traces.messages import read_messages, system_messages
from evalkit.traces.shapes import decoded, dig, objects
from evalkit.traces.spans.facts import AGENT, CHAIN, MODEL, TOOL, Facts
from evalkit.traces.spans.payloads import definitions, is_cut_short
from evalkit.traces.spans.span import Span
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


def read(span: Span) -> Facts:
    # Opt-in content may sit on an event, under the same names.
    for event in span.events:
        if event.name.startswith(("gen_ai.client.inference", "gen_ai.content.")):
            span.attributes = event.attributes | span.attributes
    operation = span.get("gen_ai.operation.name", "llm.request.type")
    if operation is None and (word := span.name.partition(" ")[0]) in ("execute_tool", "invoke_agent"):
        operation = word
    reasons = decoded(span.get("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"))
    sent, received = span.get("gen_ai.input.messages"), span.get("gen_ai.output.messages")
    if operation == "execute_tool" and isinstance(entries := decoded(sent), list):
        sent = [entry | {"role": "assistant"} for entry in entries]  # Strands has the tool make its own call
    return Facts(
        kind=None if operation is None else _KINDS.get(operation, str(operation)),
        tool=span.get("gen_ai.tool.name"),
        agent=span.get("gen_ai.agent.name"),
        model=span.get("gen_ai.response.model", "gen_ai.request.model"),
        system=system_messages(decoded(span.get("gen_ai.system_instructions", "system_prompt"))),
        prompt=_messages(sent, "user") or _numbered(span, "gen_ai.prompt", "user"),
        replies=_messages(received, "assistant") or _numbered(span, "gen_ai.completion", "assistant"),
        tools=definitions(span.get("gen_ai.tool.definitions") or span.listed("llm.request.functions")),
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
    entries = decoded(value)
    if isinstance(entries, str) and entries and not is_cut_short(entries):
        entries = {"content": entries}
    if not isinstance(entries, list | dict):
        return None
    listed = objects(
        [decoded(entry) for entry in entries] if isinstance(entries, list) else [entries], "messages"
    )
    return read_messages([_with_calls_restored({"role": role} | entry) for entry in listed])


def _numbered(span: Span, prefix: str, role: str) -> list[Message] | None:
    """OpenLLMetry spells each message out, as `gen_ai.prompt.0.role` and so on."""
    if prefix in span.attributes:
        return None
    entries = objects(span.listed(prefix), prefix)
    return read_messages([with_parts_decoded(entry | {"role": _role(entry, role)}) for entry in entries])


def _role(entry: dict[str, Any], usual: str) -> Any:
    return usual if entry.get("role") in (None, "", "unknown") else entry["role"]


def with_parts_decoded(message: dict[str, Any]) -> dict[str, Any]:
    """An attribute cannot hold a list of parts, so it holds their JSON."""
    content = decoded(message.get("content"))
    fields = {"content": content} if isinstance(content, list) else {}
    return message | fields | {"tool_calls": decoded(message.get("tool_calls")) or None}


def _with_calls_restored(message: dict[str, Any]) -> dict[str, Any]:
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
