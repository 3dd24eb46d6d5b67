"""OpenInference, the convention of Arize Phoenix's instrumentations."""

from typing import Any

from evalkit.core.message import Message
from evalkit.text.jsontext import as_text
from evalkit.traces.messages import finish_reason, read_messages
from evalkit.traces.shapes import decode_json, dig
from evalkit.traces.spans.payloads import read_definitions
from evalkit.traces.spans.span import AGENT, CHAIN, MODEL, TOOL, Span, SpanInfo
from evalkit.traces.usage import span_usage

_KINDS = {"llm": MODEL, "tool": TOOL, "agent": AGENT, "chain": CHAIN, "unknown": CHAIN, "prompt": CHAIN}
_RESPELLED = ("contents", "function_call_name", "function_call_arguments_json")


def read(span: Span) -> SpanInfo:
    info = SpanInfo(input=span.get("input.value"), output=span.get("output.value"))
    if (stated := span.get("openinference.span.kind")) is None:
        return info
    info.kind = _KINDS.get(word := str(stated).lower(), word)
    info.model = span.get("llm.model_name")
    info.prompt = _messages(span, "llm.input_messages", "user")
    info.replies = _messages(span, "llm.output_messages", "assistant")
    offered = [dig(tool, "tool", "json_schema") for tool in span.listed("llm.tools")]
    info.tools = read_definitions(offered or dig(decode_json(span.get("llm.invocation_parameters")), "tools"))
    info.finish_reason = finish_reason(span.get("llm.finish_reason"))
    info.usage = span_usage(
        *(span.get(f"llm.token_count.{name}") for name in ("prompt", "completion", "total")),
        cached_tokens=span.get("llm.token_count.prompt_details.cache_read"),
        cache_write_tokens=span.get("llm.token_count.prompt_details.cache_write"),
        reasoning_tokens=span.get("llm.token_count.completion_details.reasoning"),
        cost=span.get("llm.cost.total"),
    )
    if info.kind == AGENT:
        info.agent = span.get("agent.name", "gen_ai.agent.name", "graph.node.id")
    elif info.kind == TOOL:
        info.tool = span.get("tool.name", "tool_call.function.name")
        info.call_id = span.get("tool.id", "tool_call.id")
        if isinstance(schema := decode_json(span.get("tool.parameters")), dict):
            info.parameters = list(schema.get("properties", schema) if "type" in schema else schema)
        if info.tool is None and span.name.startswith("handoff"):
            # It repeats the model's `transfer_to_…` call under another name.
            info.kind = "handoff"
    if documents := span.listed("retrieval.documents"):
        info.output = as_text([_document(dig(found, "document")) for found in documents])
    return info


def _document(document: Any) -> dict[str, Any]:
    """With its id and metadata, by which a case may expect it."""
    fields = {key: dig(document, key) for key in ("id", "content")}
    fields["metadata"] = decode_json(dig(document, "metadata"))
    return {key: value for key, value in fields.items() if value is not None}


def _messages(span: Span, prefix: str, role: str) -> list[Message]:
    return read_messages([_message(entry.get("message", entry), role) for entry in span.listed(prefix)])


def _message(message: dict[str, Any], role: str) -> dict[str, Any]:
    parts = [{"type": "text"} | part.get("message_content", part) for part in message.get("contents", ())]
    content = message.get("content")
    if isinstance(content, list) and all(isinstance(text, str) for text in content):
        content = "".join(content)
    # Where both are given, the text stands twice.
    if content and parts:
        parts = [part for part in parts if part["type"] != "text"] + [{"type": "text", "text": content}]
    calls = [call.get("tool_call", call) for call in message.get("tool_calls", ())]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    if (
        message.get("tool_call_id") and message.get("role") == "user"
    ):  # Anthropic's results come from the user
        role, message = "tool", message | {"role": None}
    others = {key: value for key, value in message.items() if key not in _RESPELLED}
    return others | {"role": message.get("role") or role, "content": parts or content, "tool_calls": calls}
