"""The vocabularies in which spans describe an agent. A new one is a file here and a line below."""

from evalkit.core.message import Message
from evalkit.traces.spans.conventions import events, genai, openinference, vendors, vercel
from evalkit.traces.spans.facts import CHAIN, MODEL, TOOL, Facts
from evalkit.traces.spans.payloads import is_cut_short, reply_facts, request_facts
from evalkit.traces.spans.span import Span

# A span may speak several. The first to state a fact is believed, but of the replies the one with most calls.
CONVENTIONS = (
    vendors.google_adk,
    openinference.read,
    vercel.read,
    genai.read,
    events.read,
    vendors.traceloop,
    vendors.langfuse,
    vendors.logfire,
    vendors.mlflow,
    vendors.mcp,
)
_WHOLE = 2


def facts_of(span: Span) -> Facts:
    facts = Facts(error=span.error)
    for read in CONVENTIONS:
        told = read(span)
        if _calls(told.replies) > _calls(facts.replies):
            facts.replies = told.replies
        facts.fill(told)
    facts.kind = facts.kind or _implied_kind(facts)
    if facts.kind == MODEL:
        if not facts.prompt or not facts.tools:
            facts.fill(request_facts(facts.input))
        _complete_reply(facts)
    elif facts.kind == TOOL:
        facts.tool = facts.tool or span.name.removeprefix("execute_tool ")
    return facts


def _complete_reply(facts: Facts) -> None:
    """Take from the raw output what the span's own account of the reply leaves out."""
    raw = reply_facts(facts.output)
    if (_calls(raw.replies), _detail(raw.replies)) > (_calls(facts.replies), _detail(facts.replies)):
        facts.replies = raw.replies
    facts.fill(raw)
    if not _detail(facts.replies):
        facts.replies = None
        if is_cut_short(facts.output):
            facts.error = facts.error or "the exporter cut the reply short; raise its limit on attributes"


def _detail(replies: list[Message] | None) -> int:
    """With content capture off, a span may still list its messages, each with a role and no more."""
    if not any(reply.text or reply.tool_calls or reply.unread for reply in replies or ()):
        return 0
    calls = (call for reply in replies or () for call in reply.tool_calls)
    return _WHOLE - any(call.function.arguments is None for call in calls)


def _calls(replies: list[Message] | None) -> int:
    return sum(len(reply.tool_calls) for reply in replies or ())


def _implied_kind(facts: Facts) -> str | None:
    if facts.tool:
        return TOOL
    if facts.model and (facts.usage or facts.prompt or facts.replies):
        return MODEL
    told = facts.input is not None or facts.output is not None or facts.prompt or facts.replies or facts.usage
    return CHAIN if told else None
