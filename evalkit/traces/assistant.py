"""An assistant message, which may spell its calls in several ways at once and hold several steps."""

import re
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import MESSAGE_KEYS, Message
from evalkit.core.thinking import split_thinking
from evalkit.core.unread import Unread, is_tool_like, unread_keys, unread_values
from evalkit.core.usage import Usage
from evalkit.traces.calls import Listed, Made, merge_calls, pair_calls, read_listed
from evalkit.traces.items import with_unread
from evalkit.traces.parts import Content, read_parts, split_steps
from evalkit.traces.shapes import dig, first
from evalkit.traces.usage import any_usage

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed", "stop"), "stop"),
    **dict.fromkeys(("tool_use", "tool_call", "tool-calls", "function_call"), "tool_calls"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
}


def finish_reason(reason: Any) -> str | None:
    """In Chat Completions' words where it has one. The set is open."""
    return _FINISH_REASONS.get(str(reason).lower(), str(reason)) if reason else None


def own_fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: entry[key] for key in MESSAGE_KEYS - {"tool_calls", "function_call"} if key in entry}


def are_parts(body: list[Any]) -> bool:
    """Whether a list is content parts, and not a JSON answer that happens to be a list."""
    content = read_parts([part for part in body if isinstance(part, dict)])
    media = any(re.search("image|audio|file|document", kind) for kind in content.others)
    known = content.texts or content.thoughts or content.calls or content.hosted or content.results
    return not body or media or bool(known)


def read_assistant_message(entry: dict[str, Any]) -> list[Message]:
    listed = _listed_calls(entry)
    parts, unread = _parts_of(entry)
    steps = [read_parts(step) for step in split_steps(parts)]
    _add_listed(steps, listed.made)
    unread += listed.unread + unread_keys(entry, {*MESSAGE_KEYS, *listed.keys, "parts"})
    unread += _as_a_call(entry)
    unread += [each for step in steps for each in step.unread]
    if len(steps) > 1 and not (steps[-1].texts or steps[-1].thoughts or steps[-1].calls or steps[-1].hosted):
        steps[-2].results += steps.pop().results
    usage = any_usage(first(entry, "usage", "usage_metadata"))
    reason = finish_reason(first(entry, "finish_reason", "stop_reason"))
    measured = own_fields(entry) | {"usage": usage, "finish_reason": reason}
    # What was measured is of the whole message, so it stands once, on the last step.
    shared: dict[str, Any] = {key: entry.get(key) for key in ("name", "given", "by_code", "model")}
    if usage and len(steps) > 1:
        shared["usage"] = Usage(input_tokens=0, output_tokens=0, cost=usage.cost and 0)
    earlier = [message for step in steps[:-1] for message in _step_messages(shared, step)]
    return with_unread([*earlier, *_step_messages(measured, steps[-1])], unread)


def _as_a_call(entry: dict[str, Any]) -> list[Unread]:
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


def _listed_calls(entry: dict[str, Any]) -> Listed:
    """LangChain keeps the provider's own spelling of the calls beside its own."""
    listed = read_listed(entry)
    if isinstance(raw := entry.get("additional_kwargs"), dict):
        listed.made = merge_calls(listed.made, read_listed(raw).made)
    return listed


def _parts_of(entry: dict[str, Any]) -> tuple[list[Any], list[Unread]]:
    """A reply's parts. Where it has both, `content` mostly repeats the text of `parts`."""
    content, parts, unread = entry.get("content"), entry.get("parts"), []
    if isinstance(content, dict) and isinstance(content.get("parts"), list):
        unread = unread_keys(content, ("parts", "content"))
        content = content["parts"]
    elif isinstance(content, dict) and "type" in content and are_parts([content]):
        content = [content]
    elif isinstance(content, dict | list) and not (isinstance(content, list) and are_parts(content)):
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
    known = [made.call for made in (*whole.calls, *whole.hosted)]
    for part in said:
        read = read_parts([part])
        repeats = any(index is not None for index in pair_calls(known, [*read.calls, *read.hosted]))
        if not (repeats or (read.texts and any(whole.texts)) or part in parts):
            parts = [*parts, part]
        elif read.texts and read.texts != whole.texts:
            unread += unread_values("the key `content`", read.texts)
    return parts, unread


def _add_listed(steps: list[Content], listed: list[Made]) -> None:
    """Calls that are listed and are no part too. Words beside a call's result came after it."""
    in_parts = [made for step in steps for made in (*step.hosted, *step.calls)]
    merged = iter(merge_calls(in_parts, listed))
    for step in steps:
        step.hosted, step.calls = ([next(merged) for _ in calls] for calls in (step.hosted, step.calls))
    new = list(merged)
    if any(made.result for made in new) and any(steps[-1].texts):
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
            "tool_calls": [made.call for made in content.calls],
        }
    )
    own_ids = {made.call.id for made in content.calls}
    before = [made.result for made in content.hosted if made.result]
    after = [made.result for made in content.calls if made.result]
    for result in content.results:
        (after if result.tool_call_id in own_ids else before).append(result)
    if content.hosted:
        hosted = tuple(made.call for made in content.hosted)
        before.insert(0, Message(role="assistant", tool_calls=hosted, by_code=True))
    return [*before, reply, *after]
