"""Frameworks and backends that keep a span's whole input and output under names of their own."""

from typing import Any

from evalkit.core.usage import Usage
from evalkit.traces.shapes import decoded, dig, unquoted
from evalkit.traces.spans.facts import AGENT, CHAIN, MODEL, TOOL, Facts
from evalkit.traces.spans.payloads import reply_facts
from evalkit.traces.spans.span import Span
from evalkit.traces.usage import any_usage, counted

_KINDS = {
    **dict.fromkeys(("generation", "llm", "chat_model"), MODEL),
    **dict.fromkeys(("span", "chain", "task", "workflow", "unknown", "parser"), CHAIN),
    "tool": TOOL,
    "agent": AGENT,
}


def google_adk(span: Span) -> Facts:
    def get(name: str) -> Any:
        return span.get(f"gcp.vertex.agent.{name}")

    if (arguments := get("tool_call_args")) is not None:
        if "(merged" in span.name:
            return Facts(kind=CHAIN)  # it repeats the parallel calls before it
        # With content capture off, every one of these attributes is "{}".
        if (result := get("tool_response")) == "{}":
            return Facts(kind=TOOL)
        return Facts(kind=TOOL, input=arguments, output=result)
    if (request := get("llm_request")) is None:
        return Facts()
    return Facts(
        kind=MODEL, input=request, output=get("llm_response"), usage=reply_facts(get("llm_response")).usage
    )


def traceloop(span: Span) -> Facts:
    facts = _whole(span, "traceloop.span.kind", "traceloop.entity.input", "traceloop.entity.output")
    name = span.get("traceloop.entity.name")
    facts.tool, facts.agent = (name if facts.kind == kind else None for kind in (TOOL, AGENT))
    return facts


def langfuse(span: Span) -> Facts:
    facts = _whole(span, *(f"langfuse.observation.{name}" for name in ("type", "input", "output")))
    facts.fill(Facts(input=span.get("langfuse.trace.input"), output=span.get("langfuse.trace.output")))
    facts.model = span.get("langfuse.observation.model.name")
    facts.usage = _langfuse_usage(decoded(span.get("langfuse.observation.usage_details")))
    return facts


def logfire(span: Span) -> Facts:
    """Logfire's own instrumentation of the model SDKs, and Pydantic AI's names outside the conventions."""
    if (request := span.get("request_data")) is not None and dig(decoded(request), "model"):
        return Facts(kind=MODEL, input=request, output=span.get("response_data"))
    if (answer := span.get("final_result")) is not None:
        return Facts(kind=AGENT, agent=span.get("agent_name"), output=answer)
    return Facts(input=span.get("tool_arguments"), output=span.get("tool_response"))


def mlflow(span: Span) -> Facts:
    """MLflow writes every value as JSON, even text."""
    if (kind := span.get("mlflow.spanType")) is None:
        return Facts()
    return Facts(
        kind=_kind(unquoted(kind)),
        input=span.get("mlflow.spanInputs"),
        output=unquoted(span.get("mlflow.spanOutputs")),
        usage=any_usage(decoded(span.get("mlflow.chat.tokenUsage"))),
    )


def mcp(span: Span) -> Facts:
    """A request to an MCP server, whose span is named `tools/call TOOL`."""
    method, _, tool = span.name.partition(" ")
    return Facts(kind=TOOL, tool=tool) if method == "tools/call" and tool else Facts()


def _kind(word: Any) -> str | None:
    return None if word is None else _KINDS.get(str(word).lower(), str(word).lower())


def _whole(span: Span, kind: str, input: str, output: str) -> Facts:
    return Facts(
        kind=_kind(span.get(kind)), input=unquoted(span.get(input)), output=unquoted(span.get(output))
    )


def _langfuse_usage(usage: Any) -> Usage | None:
    """Langfuse's counts do not overlap: `input` is what is left beside `input_cached_tokens` and its like."""
    if not isinstance(usage, dict) or "input" not in usage or "output" not in usage:
        return any_usage(usage) if isinstance(usage, dict) else None

    def total(*words: str) -> int:
        fitting = (n for key, n in usage.items() if all(word in key for word in words) and "Cost" not in key)
        return sum(n for n in fitting if isinstance(n, int))

    written = total("input", "cache_creation")
    read = counted(
        total("input"),
        total("output"),
        cached_tokens=total("input", "cache") - written,
        cache_write_tokens=written,
        reasoning_tokens=total("output", "reasoning"),
    )
    # It reports zeros for an observation that has no usage.
    return read if read and read.total_tokens else None
