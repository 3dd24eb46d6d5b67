"""Reads a span by each convention in which instrumentations name their attributes."""

from evalkit.core.message import Message
from evalkit.traces.spans.conventions import genai, openinference, vendors
from evalkit.traces.spans.payloads import is_cut_short, read_model_input, read_model_output
from evalkit.traces.spans.span import CHAIN, MODEL, TOOL, Span, SpanInfo

# A new convention is a function from `Span` to `SpanInfo`, in a file here, and a line below.
# A span may follow several. Each field comes from the first to give it; replies from that with most calls.
CONVENTIONS = (
    vendors.google_adk,
    openinference.read,
    vendors.vercel,
    genai.read_attributes,
    genai.read_events,
    vendors.traceloop,
    vendors.langfuse,
    vendors.langsmith,
    vendors.logfire,
    vendors.mlflow,
    vendors.mcp,
)


def read_info(span: Span) -> SpanInfo:
    info = SpanInfo(error=span.error)
    for read in CONVENTIONS:
        found = read(span)
        if _calls(found.replies) > _calls(info.replies):
            info.replies = found.replies
        info.fill(found)
    info.kind = info.kind or _implied_kind(info)
    if info.kind == MODEL:
        if not info.prompt or not info.tools:
            info.fill(read_model_input(info.input))
        _complete_reply(info)
    elif info.kind == TOOL:
        info.tool = info.tool or span.name.removeprefix("execute_tool ")
    return info


def _complete_reply(info: SpanInfo) -> None:
    """Take from the raw output what the span's own account of the reply leaves out."""
    raw = read_model_output(info.output)
    if (_calls(raw.replies), _detail(raw.replies)) > (_calls(info.replies), _detail(info.replies)):
        info.replies = raw.replies
    info.fill(raw)
    if not _detail(info.replies):
        info.replies = None
        if is_cut_short(info.output):
            info.error = info.error or "the exporter cut the reply short; raise its limit on attributes"


def _detail(replies: list[Message] | None) -> int:
    """How complete the replies are, from 0 to 2. With content capture off, they may hold only a role."""
    if not any(reply.text or reply.tool_calls or reply.unread for reply in replies or ()):
        return 0
    calls = (call for reply in replies or () for call in reply.tool_calls)
    return 2 - any(call.function.arguments is None for call in calls)


def _calls(replies: list[Message] | None) -> int:
    return sum(len(reply.tool_calls) for reply in replies or ())


def _implied_kind(info: SpanInfo) -> str | None:
    if info.tool:
        return TOOL
    if info.model and (info.usage or info.prompt or info.replies):
        return MODEL
    found = info.input is not None or info.output is not None or info.prompt or info.replies or info.usage
    return CHAIN if found else None
