"""The `ai.*` attributes of the Vercel AI SDK."""

from typing import Any

from evalkit.traces.assistant import finish_reason
from evalkit.traces.messages import read_message
from evalkit.traces.shapes import decoded, unquoted
from evalkit.traces.spans.facts import AGENT, MODEL, TOOL, Facts
from evalkit.traces.spans.payloads import definitions, is_cut_short
from evalkit.traces.spans.span import Span
from evalkit.traces.usage import span_usage


def read(span: Span) -> Facts:
    operation = str(span.get("ai.operationId") or span.name)
    if not operation.startswith("ai."):
        return Facts()
    if operation.startswith("ai.toolCall"):
        return Facts(
            kind=TOOL,
            tool=span.get("ai.toolCall.name") or span.name.partition(" ")[2] or None,
            call_id=span.get("ai.toolCall.id"),
            input=span.get("ai.toolCall.args", "ai.toolCall.input"),
            output=unquoted(span.get("ai.toolCall.result", "ai.toolCall.output")),
        )
    if not operation.startswith(("ai.generate", "ai.stream")):
        return Facts(kind=operation.removeprefix("ai."))

    def response(name: str) -> Any:
        return span.get(f"ai.response.{name}", f"ai.result.{name}")

    def count(*names: str) -> Any:
        return span.get(*(f"ai.usage.{name}" for name in names))

    calls = response("toolCalls")
    reply = {"role": "assistant", "content": response("text") or response("object")}
    return Facts(
        kind=MODEL if operation.endswith((".doGenerate", ".doStream")) else AGENT,
        agent=span.get("ai.telemetry.functionId"),
        model=response("model") or span.get("ai.model.id"),
        replies=None if is_cut_short(calls) else read_message(reply | {"tool_calls": decoded(calls)}),
        tools=definitions(span.get("ai.prompt.tools")),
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
