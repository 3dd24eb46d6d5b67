"""Frameworks and backends that have attribute names of their own."""

from typing import Any

from evalkit.core.message import Usage
from evalkit.traces.messages import finish_reason, read_message
from evalkit.traces.shapes import decode_json, dig, unquote
from evalkit.traces.spans.payloads import is_cut_short, read_definitions, read_model_output
from evalkit.traces.spans.span import AGENT, CHAIN, MODEL, TOOL, Span, SpanInfo
from evalkit.traces.usage import any_usage, make_usage, span_usage

_KINDS = {
    **dict.fromkeys(("generation", "llm", "chat_model"), MODEL),
    **dict.fromkeys(("span", "chain", "task", "workflow", "unknown", "parser", "prompt"), CHAIN),
    "tool": TOOL,
    "agent": AGENT,
}


def google_adk(span: Span) -> SpanInfo:
    def get(name: str) -> Any:
        return span.get(f"gcp.vertex.agent.{name}")

    if (arguments := get("tool_call_args")) is not None:
        if "(merged" in span.name:
            return SpanInfo(kind=CHAIN)  # it repeats the parallel calls before it
        # With content capture off, every one of these attributes is "{}".
        if (result := get("tool_response")) == "{}":
            return SpanInfo(kind=TOOL)
        return SpanInfo(kind=TOOL, input=arguments, output=result)
    if (request := get("llm_request")) is None:
        return SpanInfo()
    return SpanInfo(
        kind=MODEL,
        input=request,
        output=get("llm_response"),
        usage=read_model_output(get("llm_response")).usage,
    )


def traceloop(span: Span) -> SpanInfo:
    info = _whole(span, "traceloop.span.kind", "traceloop.entity.input", "traceloop.entity.output")
    name = span.get("traceloop.entity.name")
    info.tool, info.agent = (name if info.kind == kind else None for kind in (TOOL, AGENT))
    return info


def langfuse(span: Span) -> SpanInfo:
    info = _whole(span, *(f"langfuse.observation.{name}" for name in ("type", "input", "output")))
    info.fill(SpanInfo(input=span.get("langfuse.trace.input"), output=span.get("langfuse.trace.output")))
    info.model = span.get("langfuse.observation.model.name")
    info.usage = _langfuse_usage(decode_json(span.get("langfuse.observation.usage_details")))
    return info


def langsmith(span: Span) -> SpanInfo:
    info = _whole(span, *(f"langsmith.run.{name}" for name in ("type", "input", "output")))
    info.model, info.call_id = span.get("langsmith.run.model"), span.get("langsmith.run.call_id")
    info.usage = any_usage(span.get("langsmith.run.usage"))
    return info


def logfire(span: Span) -> SpanInfo:
    """Logfire's own instrumentation of the model SDKs, and Pydantic AI's names outside the conventions."""
    if (request := span.get("request_data")) is not None and dig(decode_json(request), "model"):
        return SpanInfo(kind=MODEL, input=request, output=span.get("response_data"))
    if (answer := span.get("final_result")) is not None:
        return SpanInfo(kind=AGENT, agent=span.get("agent_name"), output=answer)
    return SpanInfo(input=span.get("tool_arguments"), output=span.get("tool_response"))


def mlflow(span: Span) -> SpanInfo:
    """MLflow writes every value as JSON, even text."""
    if (kind := span.get("mlflow.spanType")) is None:
        return SpanInfo()
    return SpanInfo(
        kind=_kind(unquote(kind)),
        input=span.get("mlflow.spanInputs"),
        output=unquote(span.get("mlflow.spanOutputs")),
        usage=any_usage(decode_json(span.get("mlflow.chat.tokenUsage"))),
    )


def mcp(span: Span) -> SpanInfo:
    """A request to an MCP server, whose span is named `tools/call TOOL`."""
    method, _, tool = span.name.partition(" ")
    return SpanInfo(kind=TOOL, tool=tool) if method == "tools/call" and tool else SpanInfo()


def _kind(word: Any) -> str | None:
    return None if word is None else _KINDS.get(str(word).lower(), str(word).lower())


def _whole(span: Span, kind: str, input: str, output: str) -> SpanInfo:
    return SpanInfo(
        kind=_kind(span.get(kind)), input=unquote(span.get(input)), output=unquote(span.get(output))
    )


def _langfuse_usage(usage: Any) -> Usage | None:
    """Langfuse's counts do not overlap: `input` is what is left beside `input_cached_tokens` and its like."""
    if not isinstance(usage, dict) or "input" not in usage or "output" not in usage:
        return any_usage(usage) if isinstance(usage, dict) else None

    def total(*words: str) -> int:
        fitting = (n for key, n in usage.items() if all(word in key for word in words) and "Cost" not in key)
        return sum(n for n in fitting if isinstance(n, int))

    written = total("input", "cache_creation")
    read = make_usage(
        total("input"),
        total("output"),
        cached_tokens=total("input", "cache") - written,
        cache_write_tokens=written,
        reasoning_tokens=total("output", "reasoning"),
    )
    # It reports zeros for an observation that has no usage.
    return read if read and read.total_tokens else None


def vercel(span: Span) -> SpanInfo:
    operation = str(span.get("ai.operationId") or span.name)
    if not operation.startswith("ai."):
        return SpanInfo()
    if operation.startswith("ai.toolCall"):
        return SpanInfo(
            kind=TOOL,
            tool=span.get("ai.toolCall.name") or span.name.partition(" ")[2] or None,
            call_id=span.get("ai.toolCall.id"),
            input=span.get("ai.toolCall.args", "ai.toolCall.input"),
            output=unquote(span.get("ai.toolCall.result", "ai.toolCall.output")),
        )
    if not operation.startswith(("ai.generate", "ai.stream")):
        return SpanInfo(kind=operation.removeprefix("ai."))

    def response(name: str) -> Any:
        return span.get(f"ai.response.{name}", f"ai.result.{name}")

    def count(*names: str) -> Any:
        return span.get(*(f"ai.usage.{name}" for name in names))

    calls = response("toolCalls")
    reply = {"role": "assistant", "content": response("text") or response("object")}
    return SpanInfo(
        kind=MODEL if operation.endswith((".doGenerate", ".doStream")) else AGENT,
        agent=span.get("ai.telemetry.functionId"),
        model=response("model") or span.get("ai.model.id"),
        replies=None if is_cut_short(calls) else read_message(reply | {"tool_calls": decode_json(calls)}),
        tools=read_definitions(span.get("ai.prompt.tools")),
        usage=span_usage(
            count("inputTokens", "promptTokens"),
            count("outputTokens", "completionTokens"),
            count("totalTokens"),
            cached_tokens=count("cachedInputTokens"),
            reasoning_tokens=count("reasoningTokens"),
        ),
        finish_reason=finish_reason(response("finishReason")),
        input=span.get("ai.prompt.messages", "ai.prompt"),
        output=calls if is_cut_short(calls) else None,
    )
