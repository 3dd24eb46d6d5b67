"""Conversations and tool definitions in any provider's or framework's spelling, to OpenAI's chat form."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import Message
from evalkit.core.trace import Operation
from evalkit.traces.items import is_item, read_items
from evalkit.traces.parts import Content, holds_results, read_parts, result_text, split_thinking
from evalkit.traces.shapes import decoded, dig, first, objects
from evalkit.traces.usage import any_usage

_OWN_ROLES = ("system", "user", "assistant", "tool")
_PLAIN_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal", "annotations"}
_ROLES = {
    **{role: role for role in _OWN_ROLES},
    **dict.fromkeys(("ai", "aimessagechunk", "model", "agent", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("function", "tool-response"), "tool"),
    "developer": "system",
    "human": "user",
}
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed", "stop"), "stop"),
    **dict.fromkeys(("tool_use", "tool_call", "tool-calls", "function_call"), "tool_calls"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
}
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
# The provider's own tools are offered as `web_search_preview_2025_03_11` and called as `web_search`.
_TOOL_VERSION = re.compile(r"(_use)?(_preview)?(_\d+)*$")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    message = _unwrapped(value)
    has_body = not message.keys().isdisjoint(("content", "parts", "tool_calls", "function_call", "refusal"))
    return has_body and _role_of(message) in _ROLES


def is_conversation(value: Any) -> bool:
    """Whether this is a list of messages, and not some other list that an agent takes or gives."""
    return isinstance(value, list | tuple) and any(
        is_message(entry) or dig(entry, "type") == "function_call" for entry in value
    )


def read_conversation(entries: Any) -> tuple[list[Message], list[Operation]]:
    """The messages, and any Responses items of a kind that is not known."""
    messages: list[Message] = []
    unknown: list[Operation] = []
    for are_items, run in groupby(objects(entries, "messages"), is_item):
        if are_items:
            read, others = read_items(run)
            steps = sum(message.role == "assistant" for message in messages)
            unknown += (other.model_copy(update={"after_step": steps}) for other in others)
            messages += read
        else:
            for entry in run:
                messages += read_message(entry)
    return messages, unknown


def read_messages(entries: Any) -> list[Message]:
    return read_conversation(entries)[0]


def read_message(entry: dict[str, Any]) -> list[Message]:
    """One message may hold several of ours, such as a user message of tool results."""
    if _is_plain_chat(entry):
        return [Message.model_validate(entry)]
    entry = _unwrapped(entry)
    if (role := _ROLES.get(_role_of(entry))) is None:
        raise ValueError(f"a message's role is system, user, assistant or tool, not {entry.get('role')!r}")
    body = first(entry, "parts", "content")
    fields = entry | {"role": role}
    if role == "tool" and not holds_results(body):
        text = None if body is None else result_text(body)
        failed = entry.get("is_error") or entry.get("status") == "error"
        return [Message.model_validate(fields | {"content": text, "is_error": failed})]
    if isinstance(body, list) and ("parts" in entry or _are_parts(body)):
        content = read_parts(body)
    else:
        content = Content(texts=[] if body is None else [as_text(body)])
    if role == "assistant":
        return _reply(fields, content)
    texts = content.texts + [f"[{kind}]" for kind in content.others]
    if content.calls:
        raise ValueError(f"a {role} message cannot make a tool call")
    if role == "tool" or (content.results and not texts):
        return content.results
    return [*content.results, Message.model_validate(fields | {"content": "\n".join(texts)})]


def system_messages(instructions: Any) -> list[Message]:
    """A system prompt that travels beside the messages."""
    if is_conversation(instructions):
        return read_messages(instructions)
    if isinstance(instructions, dict) and "parts" in instructions:
        instructions = instructions["parts"]
    return read_message({"role": "system", "content": instructions}) if instructions else []


def read_tools(definitions: Any) -> tuple[dict[str, Any], ...]:
    return tuple(
        {"type": "function", "function": function}
        for function in _functions(objects(definitions, "tool definitions"))
    )


def finish_reason(reason: Any) -> str | None:
    """In Chat Completions' words where it has one. The set is open."""
    return _FINISH_REASONS.get(str(reason).lower(), str(reason)) if reason else None


def _functions(definitions: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    for tool in definitions:
        if group := first(tool, "function_declarations", "functionDeclarations", "tools"):
            yield from _functions(objects(group, "tool definitions"))
            continue
        spec = first(tool, "function", "custom", "toolSpec") or tool
        name = spec.get("name") or _TOOL_VERSION.sub("", tool.get("type") or next(iter(tool), ""), count=1)
        if not isinstance(name, str) or not name or (name == "function" and "name" not in spec):
            raise ValueError("a tool definition needs a `name`")
        schema = decoded(first(spec, *_SCHEMA_KEYS))
        schema = _json_schema(dig(schema, "json") or schema)
        described = {
            "description": spec.get("description"),
            "parameters": schema,
            "strict": spec.get("strict"),
        }
        yield {"name": name} | {key: value for key, value in described.items() if value is not None}


def _json_schema(schema: Any) -> Any:
    """Gemini writes types in capitals, which JSON Schema does not allow."""
    if not (isinstance(schema, dict) and isinstance(kind := schema.get("type"), str) and kind.isupper()):
        return schema
    lowered = schema | {"type": [kind.lower(), "null"] if schema.get("nullable") else kind.lower()}
    if "properties" in schema:
        lowered["properties"] = {name: _json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        lowered["items"] = _json_schema(schema["items"])
    return lowered


def _is_plain_chat(entry: dict[str, Any]) -> bool:
    """Whether there is nothing to convert, as in most messages."""
    role, content, calls = entry.get("role"), entry.get("content"), entry.get("tool_calls")
    if role not in _OWN_ROLES or not entry.keys() <= _PLAIN_KEYS:
        return False
    if role == "assistant" and calls is not None:
        if not (isinstance(calls, list) and all(isinstance(c, dict) and "toolName" not in c for c in calls)):
            return False
        if content is None:
            return True
    return isinstance(content, str) and "think" not in content


def _role_of(message: dict[str, Any]) -> str:
    return str(first(message, "role", "type")).lower().removeprefix("messagerole.")


def _unwrapped(entry: dict[str, Any]) -> dict[str, Any]:
    """LangChain serialises a message inside an envelope."""
    if "role" in entry:
        return entry
    if isinstance(inner := entry.get("kwargs"), dict):
        path = entry.get("id")
        return {
            "type": str(path[-1]).removesuffix("Message") if isinstance(path, list) and path else None
        } | inner
    if isinstance(inner := entry.get("data"), dict) and "type" in entry:
        return {"type": entry["type"]} | inner
    return entry


def _are_parts(body: list[Any]) -> bool:
    """Whether a list is content parts, and not a JSON answer that happens to be a list."""
    content = read_parts([part for part in body if isinstance(part, dict)])
    media = any(re.search("image|audio|file|document", kind) for kind in content.others)
    known = content.texts or content.thoughts or content.calls or content.hosted or content.results
    return not body or media or bool(known)


def _reply(fields: dict[str, Any], content: Content) -> list[Message]:
    # Anthropic cuts one sentence into several parts at each citation, so nothing goes between them.
    thought, text = split_thinking("".join(content.texts).removesuffix("\n\n" if content.hosted else ""))
    said = first(fields, "reasoning", "reasoning_content")
    listed = [
        *objects(first(fields, "tool_calls", "toolCalls"), "tool_calls"),
        *objects(fields.get("invalid_tool_calls"), "invalid_tool_calls"),
    ] or dig(fields, "additional_kwargs", "tool_calls")
    reply = Message.model_validate(
        fields
        | {
            "content": text if content.texts else None,
            "reasoning": said or "\n".join(filter(None, (*content.thoughts, thought))) or None,
            # LangChain gives each call twice, in the list and as a part.
            "tool_calls": [_listed_call(call) for call in listed] if listed else content.calls,
            "usage": any_usage(first(fields, "usage", "usage_metadata")),
            "finish_reason": finish_reason(first(fields, "finish_reason", "stop_reason")),
        }
    )
    if not content.hosted:
        return [*content.results, reply]
    return [
        Message(role="assistant", tool_calls=tuple(content.hosted), by_code=True),
        *content.results,
        reply,
    ]


def _listed_call(call: dict[str, Any]) -> Any:
    return read_parts([call | {"type": "tool_call"}]).calls[0] if "toolName" in call else call
