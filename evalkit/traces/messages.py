"""Conversations in any provider's or framework's spelling, to OpenAI's chat form."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import MESSAGE_KEYS, Message
from evalkit.core.trace import Operation
from evalkit.core.unread import Unread, unread_keys, unread_values
from evalkit.core.words import shorten
from evalkit.traces.assistant import are_parts, own_fields, read_assistant_message
from evalkit.traces.calls import read_listed, result_text
from evalkit.traces.items import Items, is_item, read_items, with_unread
from evalkit.traces.parts import Content, holds_results, read_parts
from evalkit.traces.shapes import dig, first, objects

# Reads a list of entries, as `read_messages` does.
MessageReader = Callable[[Any], list[Message]]

_OWN_ROLES = ("system", "user", "assistant", "tool")
_PLAIN_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal", "annotations"}
_ROLES = {
    **{role: role for role in _OWN_ROLES},
    **dict.fromkeys(("ai", "aimessagechunk", "model", "agent", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("function", "tool-response", "ipython", "observation"), "tool"),
    "developer": "system",
    "human": "user",
}
_BODY_KEYS = frozenset(("content", "parts", "tool_calls", "function_call", "refusal"))
# Pydantic AI's requests hold the prompt, the user's words and tool results, each as a part.
_PART_ROLES = {"system-prompt": "system", "user-prompt": "user", "retry-prompt": "user"}


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    message = _unwrapped(value)
    return _role_of(message) in _ROLES and bool(message.keys() & _BODY_KEYS or read_listed(message).keys)


def is_conversation(value: Any) -> bool:
    """Whether this is a list of messages, and not some other list that an agent takes or gives."""
    return isinstance(value, list | tuple) and any(
        is_message(entry) or dig(entry, "type") == "function_call" for entry in value
    )


def has_known_role(entry: dict[str, Any]) -> bool:
    return entry.get("role") in _OWN_ROLES or _role_of(_unwrapped(entry)) in _ROLES


def read_message(entry: dict[str, Any]) -> list[Message]:
    """One message may hold several of ours, such as a user message of tool results."""
    if _is_plain_chat(entry):
        return [Message.model_validate(entry)]
    entry = _unwrapped(entry)
    if (role := _ROLES.get(_role_of(entry))) is None:
        raise _unknown_role(entry)
    if role == "assistant":
        return read_assistant_message(entry)
    body = entry.get("parts") or entry.get("content")
    body = first(entry, "parts", "content") if body is None else body
    if entry.get("kind") == "request" and isinstance(body, list):
        return [message for part in objects(body, "parts") for message in read_message(_as_message(part))]
    # Only a reply's calls are read, so any on this message are left over.
    unread = unread_keys(entry, (MESSAGE_KEYS - {"tool_calls", "function_call"}) | {"parts", "artifact"})
    unread += unread_values("the key `artifact`", entry.get("artifact"))
    fields = own_fields(entry) | {"role": role, "usage": None}
    if role == "tool" and not holds_results(body):
        text = None if body is None else result_text(body)
        failed = entry.get("is_error") or entry.get("status") == "error"
        named = {"name": first(entry, "name", "tool_name", "toolName")}
        named["tool_call_id"] = first(entry, "tool_call_id", "toolCallId")
        return with_unread(
            [Message.model_validate(fields | named | {"content": text, "is_error": failed})], unread
        )
    if isinstance(body, list) and ("parts" in entry or are_parts(body)):
        content = read_parts(body, by_agent=False)
    else:
        content = Content(texts=[] if body is None else [as_text(body)])
    texts = content.texts + [f"[{kind}]" for kind in content.others]
    if content.calls or content.hosted:
        raise ValueError(f"a {role} message cannot make a tool call")
    said = (
        [] if role == "tool" or (content.results and not texts) else [fields | {"content": "\n".join(texts)}]
    )
    return with_unread([*content.results, *map(Message.model_validate, said)], unread + content.unread)


def read_conversation(
    entries: Any,
    read_entry: Callable[[dict[str, Any]], list[Message]] = read_message,
    read_run: Callable[[Iterable[dict[str, Any]]], Items] = read_items,
) -> tuple[list[Message], list[Operation]]:
    """The messages, and any Responses items of a kind that is not known."""
    messages: list[Message] = []
    unknown: list[Operation] = []
    unread: list[Unread] = []
    # An entry of an unknown role that no reply follows. It could be the answer, so nothing can be scored.
    stranger: dict[str, Any] | None = None
    for are_items, run in groupby(objects(entries, "messages"), is_item):
        if are_items:
            read, others, left = read_run(run)
            steps = sum(message.role == "assistant" for message in messages) if others else 0
            unknown += (other.model_copy(update={"after_step": steps}) for other in others)
            messages += read
            unread += left
            stranger = None if _has_reply(read) else stranger
            continue
        for entry in run:
            if has_known_role(entry):
                messages += (read := read_entry(entry))
                stranger = None if stranger is None or _has_reply(read) else stranger
            else:
                unread.append(Unread(place=f"the role `{shorten(_role_of(_unwrapped(entry)), 60)}`"))
                stranger = entry
    if stranger is not None:
        raise _unknown_role(stranger)
    return with_unread(messages, unread), unknown


def read_messages(entries: Any) -> list[Message]:
    return read_conversation(entries)[0]


def system_messages(instructions: Any) -> list[Message]:
    """A system prompt that travels beside the messages."""
    if is_conversation(instructions):
        return read_messages(instructions)
    if isinstance(instructions, dict) and "parts" in instructions:
        instructions = instructions["parts"]
    return read_message({"role": "system", "content": instructions}) if instructions else []


def _is_plain_chat(entry: dict[str, Any]) -> bool:
    """Whether there is nothing to convert, as in most messages."""
    role, content, calls = entry.get("role"), entry.get("content"), entry.get("tool_calls")
    if role not in _OWN_ROLES or not entry.keys() <= _PLAIN_KEYS:
        return False
    if calls is not None:
        if not (role == "assistant" and isinstance(calls, list) and all(map(_is_plain_call, calls))):
            return False
        if content is None:
            return True
    return isinstance(content, str) and "think" not in content


def _is_plain_call(call: Any) -> bool:
    return isinstance(dig(call, "function"), dict) and call.keys() <= {"id", "type", "function", "index"}


def _role_of(message: dict[str, Any]) -> str:
    return str(first(message, "role", "type")).lower().removeprefix("messagerole.")


def _unwrapped(entry: dict[str, Any]) -> dict[str, Any]:
    """LangChain serialises a message inside an envelope."""
    if "role" in entry:
        return entry
    if entry.get("kind") in ("request", "response") and isinstance(entry.get("parts"), list):  # Pydantic AI
        return entry | {"role": "user" if entry["kind"] == "request" else "assistant"}
    if isinstance(inner := entry.get("kwargs"), dict):
        path = entry.get("id")
        return {
            "type": str(path[-1]).removesuffix("Message") if isinstance(path, list) and path else None
        } | inner
    if isinstance(inner := entry.get("data"), dict) and "type" in entry:
        return {key: value for key, value in entry.items() if key != "data"} | inner
    return entry


def _has_reply(messages: list[Message]) -> bool:
    return any(message.role == "assistant" and message.text for message in messages)


def _unknown_role(entry: dict[str, Any]) -> ValueError:
    return ValueError(f"a message's role is system, user, assistant or tool, not {entry.get('role')!r}")


def _as_message(part: dict[str, Any]) -> dict[str, Any]:
    if (role := _PART_ROLES.get(str(part.get("part_kind")))) and not part.get("tool_name"):
        return {"role": role, "content": part.get("content")}
    return {"role": "tool", "parts": [part]} if holds_results([part]) else {"role": "user", "parts": [part]}
