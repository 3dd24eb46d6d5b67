"""Inputs and outputs that an instrumentation serialised whole, in whatever shape its library had."""

import ast
import re
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import Message
from evalkit.traces.assistant import finish_reason
from evalkit.traces.events import Reply
from evalkit.traces.messages import is_conversation, is_message, read_message, read_messages, system_messages
from evalkit.traces.shapes import BadReply, Misshapen, decoded, dig, expecting_shape, first, objects
from evalkit.traces.spans.facts import Facts
from evalkit.traces.tools import read_tools
from evalkit.traces.usage import any_usage, gemini_usage
from evalkit.traces.wire import protocol_of_reply, read_reply

_QUESTIONS = ("input", "question", "query", "task", "prompt", "user_input", "message")
_ANSWERS = ("final_output", "answer", "output", "outputs", "result", "raw", "response", "text")
# What is left of a Python object that could not be serialised, or of a value that was withheld.
_NOT_TEXT = re.compile(r"[\w.]+\(\w+=|<[\w.]+[ >].*>$|\w+=['\"\[\w].* \w+=|[{\[]+['\"]|__\w+__$|None$|null$")


def request_facts(payload: Any) -> Facts:
    """What a model was sent."""
    payload = decoded(payload)
    if isinstance(payload, str):
        return Facts(prompt=None if is_cut_short(payload) else [Message(role="user", content=payload)])
    if not isinstance(payload, dict):
        # Langfuse lists the tools on offer among the messages.
        offered = (
            [entry["content"] for entry in payload if _is_offer(entry)] if isinstance(payload, list) else None
        )
        return Facts(prompt=_conversation(payload), tools=definitions(offered))
    settings = payload | (payload["config"] if isinstance(payload.get("config"), dict) else {})
    sent = first(payload, "messages", "contents", "input", "prompt")
    system = first(settings, "system", "instructions", "system_instruction", "systemInstruction")
    return Facts(
        prompt=request_facts(sent).prompt if isinstance(sent, str | list) else _conversation([payload]),
        system=system_messages(system),
        tools=definitions(settings.get("tools")),
        model=model if isinstance(model := payload.get("model"), str) else None,
    )


def reply_facts(payload: Any) -> Facts:
    """What a model answered."""
    text, payload = payload, decoded(payload)
    if isinstance(payload, dict) and (facts := _body_facts(payload)):
        return facts
    if isinstance(payload, list) and payload and all(is_message(dig(item, "message")) for item in payload):
        payload = [choice["message"] for choice in payload]
    if replies := _conversation(payload if isinstance(payload, list) else [payload]):
        return Facts(replies=replies, usage=replies[-1].usage)
    if payload in (None, "", {}, []) or (isinstance(payload, str) and _NOT_TEXT.match(payload)):
        return Facts()
    content = payload if isinstance(payload, list) else as_text(text)
    return Facts(replies=read_message({"role": "assistant", "content": content}))


def question_in(payload: Any) -> list[Message]:
    """What an agent or chain was asked, if that can be told."""
    payload = decoded(payload)
    if isinstance(payload, dict):
        inner = (
            first(payload, "messages", "inputs", *_QUESTIONS) or payload.get("args") or payload.get("kwargs")
        )
        return question_in(inner)
    if isinstance(payload, list):
        return _perhaps_conversation(payload) or question_in(payload[0] if len(payload) == 1 else None)
    return [Message(role="user", content=payload)] if _is_text(payload) else []


def answer_in(payload: Any) -> list[Message]:
    """What an agent or chain gave back, if that can be told."""
    payload = decoded(payload)
    if isinstance(payload, dict):
        if isinstance(dig(payload, "content", "parts"), list):
            return reply_facts(payload).replies or []
        return _perhaps_conversation([payload]) or answer_in(first(payload, "messages", *_ANSWERS))
    if isinstance(payload, list):
        return _perhaps_conversation(payload)
    return [Message(role="assistant", content=payload)] if _is_text(payload) else []


def definitions(tools: Any) -> tuple[dict[str, Any], ...] | None:
    """None unless all can be read: with some missing, a call to one of those would look invented."""
    tools = decoded(tools)
    if not isinstance(tools, list) or not all(isinstance(decoded(tool), dict) for tool in tools):
        return None
    return read_tools([decoded(tool) for tool in tools])


def is_cut_short(text: Any) -> bool:
    """Whether this began as JSON and met an exporter's limit on length."""
    return isinstance(text, str) and bool(re.match(r'\s*(\[\s*)*\{\s*"', text)) and decoded(text) is text


def python_value(text: str) -> Any:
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


def _perhaps_conversation(entries: list[Any]) -> list[Message]:
    """A chain takes and gives any JSON, even some that only looks like messages."""
    try:
        with expecting_shape():
            return _conversation(entries) or []
    except Misshapen:
        return []


def _is_offer(entry: Any) -> bool:
    return dig(entry, "role") == "tool" and bool(dig(entry, "content", "function", "name"))


def _body_facts(body: dict[str, Any]) -> Facts | None:
    if protocol := protocol_of_reply(body):
        try:
            reply = read_reply(protocol, body)
        except BadReply as error:
            return Facts(error=str(error))
        assert isinstance(reply, Reply)
        return Facts(
            replies=[*reply.hosted, reply], usage=reply.usage, model=reply.model, response_id=reply.id
        )
    if generations := body.get("generations"):
        generation = generations[0][0]
        message = generation.get("message") or {}
        fields = {"content": generation.get("text")} | message.get("kwargs", message) | {"role": "assistant"}
        replies = read_message(fields)
        return Facts(
            replies=replies, usage=replies[-1].usage or any_usage(dig(body, "llm_output", "token_usage"))
        )
    candidate = next(iter(objects(body.get("candidates"), "candidates")), body)
    if isinstance(dig(candidate, "content", "parts"), list):
        return Facts(
            replies=read_message(candidate["content"] | {"role": "assistant"}),
            usage=gemini_usage(first(body, "usage_metadata", "usageMetadata") or {}),
            finish_reason=finish_reason(first(candidate, "finish_reason", "finishReason")),
        )
    if is_message(message := body.get("message") or dig(body, "output", "message")):
        return Facts(replies=read_message(message), usage=any_usage(body.get("usage")))
    return None
