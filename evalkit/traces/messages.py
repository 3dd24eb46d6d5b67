"""Reads conversations in any provider's or framework's spelling, into OpenAI's chat form."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from evalkit.core.message import MESSAGE_KEYS, Message, Usage
from evalkit.core.trace import Operation
from evalkit.core.unread import Unread, is_tool_like, unread_keys, unread_values
from evalkit.text.jsontext import as_text
from evalkit.text.thinking import split_thinking
from evalkit.text.words import shorten
from evalkit.traces.calls import CallList, ParsedCall, merge_calls, pair_calls, read_call_lists, result_text
from evalkit.traces.parts import (
    Content,
    Items,
    attach_unread,
    holds_results,
    is_item,
    read_items,
    read_parts,
    split_steps,
)
from evalkit.traces.shapes import dig, first, object_list
from evalkit.traces.usage import any_usage

# Reads a list of entries, as `read_messages` does.
MessageReader = Callable[[Any], list[Message]]

_OWN_ROLES = ("system", "user", "assistant", "tool")
_PLAIN_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal", "annotations"}
_PLAIN_CALL_KEYS = {"id", "type", "function", "index"}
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

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed", "stop"), "stop"),
    **dict.fromkeys(("tool_use", "tool_call", "tool-calls", "function_call"), "tool_calls"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
}


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    message = _unwrap(value)
    return _role_of(message) in _ROLES and bool(message.keys() & _BODY_KEYS or read_call_lists(message).keys)


def is_conversation(value: Any) -> bool:
    """Whether this is a list of messages, and not some other list that an agent takes or gives."""
    return isinstance(value, (list, tuple)) and any(
        is_message(entry) or dig(entry, "type") == "function_call" for entry in value
    )


def has_known_role(entry: dict[str, Any]) -> bool:
    return entry.get("role") in _OWN_ROLES or _role_of(_unwrap(entry)) in _ROLES


def read_message(entry: dict[str, Any]) -> list[Message]:
    """Read one entry. It may give several messages, as a user message of tool results does."""
    if _is_plain_chat(entry):
        return [Message.model_validate(entry)]
    entry = _unwrap(entry)
    if (role := _ROLES.get(_role_of(entry))) is None:
        raise _unknown_role(entry)
    if role == "assistant":
        return _read_assistant(entry)
    body = entry.get("parts") or entry.get("content")
    body = first(entry, "parts", "content") if body is None else body
    if entry.get("kind") == "request" and isinstance(body, list):
        return [message for part in object_list(body, "parts") for message in read_message(_as_message(part))]
    # Only a reply's calls are read, so any on this message are left over.
    unread = unread_keys(entry, (MESSAGE_KEYS - {"tool_calls", "function_call"}) | {"parts", "artifact"})
    unread += unread_values("the key `artifact`", entry.get("artifact"))
    fields = _own_fields(entry) | {"role": role, "usage": None}
    if role == "tool" and not holds_results(body):
        text = None if body is None else result_text(body)
        failed = entry.get("is_error") or entry.get("status") == "error"
        named = {"name": first(entry, "name", "tool_name", "toolName")}
        named["tool_call_id"] = first(entry, "tool_call_id", "toolCallId")
        return attach_unread(
            [Message.model_validate(fields | named | {"content": text, "is_error": failed})], unread
        )
    if isinstance(body, list) and ("parts" in entry or _are_parts(body)):
        content = read_parts(body, by_agent=False)
    else:
        content = Content(texts=[] if body is None else [as_text(body)])
    texts = content.texts + [f"[{kind}]" for kind in content.others]
    if content.calls or content.hosted:
        raise ValueError(f"a {role} message cannot make a tool call")
    said = (
        [] if role == "tool" or (content.results and not texts) else [fields | {"content": "\n".join(texts)}]
    )
    return attach_unread([*content.results, *map(Message.model_validate, said)], unread + content.unread)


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
    unknown_entry: dict[str, Any] | None = None
    for are_items, run in groupby(object_list(entries, "messages"), is_item):
        if are_items:
            read, others, left = read_run(run)
            steps = sum(message.role == "assistant" for message in messages) if others else 0
            unknown += (other.model_copy(update={"after_step": steps}) for other in others)
            messages += read
            unread += left
            unknown_entry = None if _has_reply(read) else unknown_entry
            continue
        for entry in run:
            if has_known_role(entry):
                messages += (read := read_entry(entry))
                unknown_entry = None if unknown_entry is None or _has_reply(read) else unknown_entry
            else:
                unread.append(Unread(place=f"the role `{shorten(_role_of(_unwrap(entry)), 60)}`"))
                unknown_entry = entry
    if unknown_entry is not None:
        raise _unknown_role(unknown_entry)
    return attach_unread(messages, unread), unknown


def read_messages(entries: Any) -> list[Message]:
    return read_conversation(entries)[0]


def system_messages(instructions: Any) -> list[Message]:
    """Read a system prompt that is sent beside the messages."""
    if not instructions:
        return []
    if is_conversation(instructions):
        return read_messages(instructions)
    if isinstance(instructions, dict) and "parts" in instructions:
        instructions = instructions["parts"]
    return read_message({"role": "system", "content": instructions})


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
    return (
        isinstance(call, dict) and isinstance(call.get("function"), dict) and call.keys() <= _PLAIN_CALL_KEYS
    )


def _role_of(message: dict[str, Any]) -> str:
    return str(first(message, "role", "type")).lower().removeprefix("messagerole.")


def _unwrap(entry: dict[str, Any]) -> dict[str, Any]:
    """Take a message out of the envelope that LangChain or Pydantic AI serialises it in."""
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


def finish_reason(reason: Any) -> str | None:
    """The reason in Chat Completions' words where it has one, and else as it is."""
    return _FINISH_REASONS.get(str(reason).lower(), str(reason)) if reason else None


def _own_fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: entry[key] for key in MESSAGE_KEYS - {"tool_calls", "function_call"} if key in entry}


def _are_parts(body: list[Any]) -> bool:
    """Whether a list is content parts, and not a JSON answer that happens to be a list."""
    content = read_parts([part for part in body if isinstance(part, dict)])
    media = any(re.search("image|audio|file|document", kind) for kind in content.others)
    known = content.texts or content.thoughts or content.calls or content.hosted or content.results
    return not body or media or bool(known)


def _read_assistant(entry: dict[str, Any]) -> list[Message]:
    """Read an assistant message, which may spell its calls in several ways and hold several steps."""
    listed = _listed_calls(entry)
    parts, unread = _parts_of(entry)
    steps = [read_parts(step) for step in split_steps(parts)]
    _add_listed_calls(steps, listed.calls)
    unread += listed.unread + unread_keys(entry, {*MESSAGE_KEYS, *listed.keys, "parts"})
    unread += _unread_if_a_call(entry)
    unread += [each for step in steps for each in step.unread]
    if len(steps) > 1 and not (steps[-1].texts or steps[-1].thoughts or steps[-1].calls or steps[-1].hosted):
        steps[-2].results += steps.pop().results
    usage = any_usage(first(entry, "usage", "usage_metadata"))
    reason = finish_reason(first(entry, "finish_reason", "stop_reason"))
    measured = _own_fields(entry) | {"usage": usage, "finish_reason": reason}
    # What was measured is of the whole message, so it stands once, on the last step.
    shared: dict[str, Any] = {key: entry.get(key) for key in ("name", "given", "by_code", "model")}
    if usage and len(steps) > 1:
        shared["usage"] = Usage(input_tokens=0, output_tokens=0, cost=usage.cost and 0)
    earlier = [message for step in steps[:-1] for message in _step_messages(shared, step)]
    return attach_unread([*earlier, *_step_messages(measured, steps[-1])], unread)


def _unread_if_a_call(entry: dict[str, Any]) -> list[Unread]:
    """The message may itself be a call: addressed to a tool, as in harmony, or with arguments of its own."""
    if isinstance(to := entry.get("recipient"), str) and (
        "." in to or is_tool_like(to) or "channel" in entry
    ):
        return (
            [] if to == "all" else [Unread(place="the key `recipient`", tool=to.removeprefix("functions."))]
        )
    if "arguments" not in entry and "args" not in entry:
        return []
    return unread_values(
        "the key `arguments`", {key: entry.get(key) for key in ("name", "arguments", "args")}
    )


def _listed_calls(entry: dict[str, Any]) -> CallList:
    """LangChain keeps the provider's own spelling of the calls beside its own."""
    listed = read_call_lists(entry)
    if isinstance(raw := entry.get("additional_kwargs"), dict):
        listed.calls = merge_calls(listed.calls, read_call_lists(raw).calls)
    return listed


def _parts_of(entry: dict[str, Any]) -> tuple[list[Any], list[Unread]]:
    """A reply's parts. Where it has both, `content` mostly repeats the text of `parts`."""
    content, parts, unread = entry.get("content"), entry.get("parts"), []
    if isinstance(content, dict) and isinstance(content.get("parts"), list):
        unread = unread_keys(content, ("parts", "content"))
        content = content["parts"]
    elif isinstance(content, dict) and "type" in content and _are_parts([content]):
        content = [content]
    elif isinstance(content, dict | list) and not (isinstance(content, list) and _are_parts(content)):
        are_typed = isinstance(content, list) and all(dig(part, "type") for part in content)
        unread = (
            unread_keys({"content": content}, ())
            if are_typed
            else unread_values("the key `content`", content)
        )
        content = as_text(content)
    said = content if isinstance(content, list) else [] if content is None else [as_text(content)]
    if not parts:
        return said, unread
    parts = parts if isinstance(parts, list) else [parts]
    whole = read_parts(parts)
    # Whatever `content` holds beyond that is read too. A call that stands in both is one.
    known = [parsed.call for parsed in (*whole.calls, *whole.hosted)]
    for part in said:
        read = read_parts([part])
        repeats = any(index is not None for index in pair_calls(known, [*read.calls, *read.hosted]))
        if not (repeats or (read.texts and any(whole.texts)) or part in parts):
            parts = [*parts, part]
        elif read.texts and read.texts != whole.texts:
            unread += unread_values("the key `content`", read.texts)
    return parts, unread


def _add_listed_calls(steps: list[Content], listed: list[ParsedCall]) -> None:
    """Add the listed calls that are not among the parts. Text beside a call's result came after it."""
    in_parts = [parsed for step in steps for parsed in (*step.hosted, *step.calls)]
    merged = iter(merge_calls(in_parts, listed))
    for step in steps:
        step.hosted, step.calls = ([next(merged) for _ in calls] for calls in (step.hosted, step.calls))
    new = list(merged)
    if any(parsed.result for parsed in new) and any(steps[-1].texts):
        steps.insert(-1, Content(calls=new))
    else:
        steps[-1].calls += new


def _step_messages(fields: dict[str, Any], content: Content) -> list[Message]:
    # Anthropic cuts one sentence into several parts at each citation, so nothing goes between them.
    thought, text = split_thinking("".join(content.texts).removesuffix("\n\n" if content.hosted else ""))
    said = first(fields, "reasoning", "reasoning_content")
    reply = Message.model_validate(
        fields
        | {
            "role": "assistant",
            "content": text if content.texts else None,
            "reasoning": said or "\n".join(filter(None, (*content.thoughts, thought))) or None,
            "tool_calls": [parsed.call for parsed in content.calls],
        }
    )
    own_ids = {parsed.call.id for parsed in content.calls}
    before = [parsed.result for parsed in content.hosted if parsed.result]
    after = [parsed.result for parsed in content.calls if parsed.result]
    for result in content.results:
        (after if result.tool_call_id in own_ids else before).append(result)
    if content.hosted:
        hosted = tuple(parsed.call for parsed in content.hosted)
        before.insert(0, Message(role="assistant", tool_calls=hosted, by_code=True))
    return [*before, reply, *after]
