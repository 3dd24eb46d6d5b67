"""ShareGPT's conversations as training tools write them, and any list of messages under a like key."""

from typing import Any

from evalkit.core.trace import Trace
from evalkit.text.jsontext import as_text
from evalkit.text.thinking import split_thinking
from evalkit.text.written_calls import find_written_calls
from evalkit.traces.calls import read_call
from evalkit.traces.formats.conversation import Conversation, Entry, tool_call
from evalkit.traces.formats.format import Format, has, has_all
from evalkit.traces.messages import is_message
from evalkit.traces.shapes import decode_json, dig, first, object_list

_KEYS = ("messages", "conversations", "conversation", "trajectory", "traj")
_CALLS = ("function_call", "tool_call")
_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "function-response", "tool_response"), "tool"),
}


def _key_of(record: Any) -> str | None:
    """The key of the conversation. Ordinary `messages` are left to the reader of recorded traces."""
    for key in _KEYS if has(record, *_KEYS) else ():
        if isinstance(turns := decode_json(record.get(key)), list):
            if any(has_all(turn, "from", "value") or dig(turn, "role") in _CALLS for turn in turns):
                return key
            if any(map(is_message, turns)):
                return None if record.get("messages") is turns else key
    return None


def _read(record: Entry) -> list[Trace]:
    key = _key_of(record) or ""
    log = Conversation(fields={name: value for name, value in record.items() if name != key})
    waiting: list[str] = []
    turns = [_as_message(turn) for turn in object_list(decode_json(record[key]), key)]
    for turn, following in zip(turns, [*turns[1:], {}], strict=True):
        if turn.get("role") in _CALLS:
            waiting += _add_calls(log, turn, follows_a_call=bool(waiting))
        elif turn.get("role") == "tool" and len(waiting) > 1 and following.get("role") != "tool":
            # One observation answers all the calls before it, often as a list.
            results = decode_json(turn.get("content"))
            is_split = isinstance(results, list) and len(results) == len(waiting)
            log.add_results(waiting, list(map(as_text, results)) if is_split else [turn.get("content")])
            waiting = []
        else:
            log.entries.append(turn)
            waiting = waiting[1:] if turn.get("role") == "tool" else []
    return [log.trace()]


def _as_message(turn: Entry) -> Entry:
    if (role := first(turn, "from", "role")) is None:
        return turn
    rest = {key: value for key, value in turn.items() if key not in ("from", "value")}
    role = str(role).lower()
    return rest | {"role": _ROLES.get(role, role), "content": first(turn, "value", "content")}


def _add_calls(log: Conversation, turn: Entry, *, follows_a_call: bool) -> list[str]:
    """Returns the ids that the calls were given."""
    thought, text = split_thinking(as_text(turn["content"]))
    value = decode_json(text)
    parsed = [read_call(each) if has(each, "name", "function") else None for each in _as_list(value)]
    found = [(each.call.function.name, each.call.function.arguments) for each in parsed if each]
    if not (parsed and all(parsed)):
        found = [(call.name, call.arguments) for call in find_written_calls(text) if call.name]
        if not found or value is not text:
            log.note_unread(f"a `{turn['role']}` that names no tool")
    last = log.entries[-1] if log.entries else {}
    if last.get("role") != "assistant" or (last.get("tool_calls") and not follows_a_call):
        last = log.add("assistant", None, reasoning=thought or None)
    earlier = last.get("tool_calls") or []
    calls = [tool_call(f"call_{len(log.entries)}_{n}", *call) for n, call in enumerate(found, len(earlier))]
    last["tool_calls"] = [*earlier, *calls]
    return [call["id"] for call in calls]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


SHAREGPT = Format("ShareGPT", lambda record: _key_of(record) is not None, _read)
