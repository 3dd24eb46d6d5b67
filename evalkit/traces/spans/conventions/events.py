"""Messages as events on a span: OpenTelemetry's earlier convention, and AWS's log bodies."""

from typing import Any

from evalkit.traces.messages import read_messages
from evalkit.traces.shapes import decoded, dig, first, objects
from evalkit.traces.spans.conventions.genai import with_parts_decoded
from evalkit.traces.spans.facts import MODEL, TOOL, Facts
from evalkit.traces.spans.span import Event, Span

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_EVENT_KEYS = ("message", "id", "index", "name", "usage", "model", "request")


def read(span: Span) -> Facts:
    prompt, replies = [], []
    for event in (*span.events, *_listed_events(span)):
        if event.name in _ROLES:
            prompt.append(_message(_fields(event), _ROLES[event.name]))
        elif event.name == "gen_ai.choice" and not (fields := _fields(event)).get("index"):
            replies.append(_choice(fields))
        elif isinstance(event.body, dict) and event.body.keys() & {"input", "output"}:
            return _log_body(event.body)
    return Facts(prompt=read_messages(prompt), replies=read_messages(replies))


def _listed_events(span: Span) -> list[Event]:
    """Pydantic AI kept its events in one attribute."""
    events = decoded(span.get("events"))
    listed = [event for event in events if isinstance(event, dict)] if isinstance(events, list) else []
    return [Event(str(event.get("event.name")), event) for event in listed]


def _fields(event: Event) -> dict[str, Any]:
    body = decoded(event.attributes.get("gen_ai.event.content", event.body))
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
    return with_parts_decoded(others | known)


def _choice(fields: dict[str, Any]) -> dict[str, Any]:
    message = decoded(fields.get("message"))
    if not (isinstance(message, dict) and message.keys() & {"role", "content", "tool_calls"}):
        message = {"content": first(fields, "message", "content")}
    return _message(fields | message, "assistant")


def _log_body(body: dict[str, Any]) -> Facts:
    sent, received = (
        [_unwrapped(message) for message in objects(dig(body, side, "messages"), "messages")]
        for side in ("input", "output")
    )
    output = received[-1]["content"] if received else None
    facts = Facts(input=sent[0]["content"] if len(sent) == 1 else sent or None, output=output)
    # Such a record may come with no span to say what it is, and then LangChain's output tells.
    if dig(decoded(output), "generations"):
        facts.kind = MODEL
    elif dig(decoded(output), "type") == "tool":
        facts.kind, facts.tool = TOOL, decoded(output).get("name")
    return facts


def _unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content")
    inner = first(content, "content", "message") if isinstance(content, dict) else None
    return with_parts_decoded(message | {"content": content if inner is None else inner})
