"""Collects the messages of one conversation, for the formats that spell them in ways of their own."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from re import Pattern
from typing import Any

from evalkit.core.trace import Ending, Trace
from evalkit.core.unread import Unread, unread_keys
from evalkit.text.words import shorten
from evalkit.traces.calls import result_text
from evalkit.traces.formats.logs import read_log
from evalkit.traces.other_calls import read_other_keys, resolve_calls
from evalkit.traces.parts import is_item

Entry = dict[str, Any]


@dataclass
class Conversation:
    # Messages, in any spelling that `read_conversation` takes.
    entries: list[Entry] = field(default_factory=list)
    # Keys of a recorded trace, such as `tools` and `usage`.
    fields: dict[str, Any] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)

    def add(self, role: str, content: Any, **more: Any) -> Entry:
        self.entries.append(entry := {"role": role, "content": content, **more})
        return entry

    def add_context(self, content: Any) -> None:
        """Add what the program told its model. That is evidence, but no turn of the user's."""
        if content:
            self.add("system", content)

    def add_user_parts(self, parts: Sequence[Any], injected: Pattern[str]) -> None:
        """Add a user message, less the text parts that the program put there."""
        own = []
        for part in parts:
            text = part.get("text") if isinstance(part, dict) else part
            if isinstance(text, str) and injected.fullmatch(text.strip()):
                self.add_context(text)
            else:
                own.append(part if isinstance(part, dict) else {"type": "text", "text": part})
        if own:
            self.add("user", own)

    def add_results(self, call_ids: Sequence[Any], results: Sequence[Any]) -> None:
        """Add results that name no call: one for each call in order, or else all of them for each."""
        if len(results) != len(call_ids):
            results = ["\n".join(map(result_text, results))] * len(call_ids)
        for call_id, result in zip(call_ids, results, strict=True):
            self.add("tool", result, tool_call_id=call_id)

    def note_unread(self, place: str, call_id: Any = None) -> None:
        """Note a place that could hold a call. With `call_id`, it is harmless if that call was read."""
        self.unread.append(Unread(place=shorten(place, 120), call_id=call_id and str(call_id)))

    def look_through(self, record: Mapping[str, Any], read: Container[str] = (), what: str = "key") -> None:
        """Note whatever could be a call under the keys that were not read."""
        self.unread += unread_keys(record, read, what)

    def end(self, ending: Ending, detail: Any = None) -> None:
        self.fields |= {"ending": ending, "ending_detail": shorten(str(detail or ""), 300)}

    @property
    def has_begun(self) -> bool:
        return any(entry.get("role") != "system" for entry in self.entries)

    def trace(self, other_keys: Mapping[str, Any] | None = None) -> Trace:
        """`other_keys` may list further calls."""
        known = {key: value for key, value in self.fields.items() if value is not None}
        trace = read_other_keys(
            read_log(known | {"messages": list(map(_with_parts, self.entries))}), other_keys or {}, ()
        )
        return resolve_calls(trace, self.unread)


def _with_parts(entry: Entry) -> Entry:
    """In these formats a list in a reply is its parts, even if none is of a known kind, and never JSON."""
    is_listed = entry.get("role") == "assistant" and isinstance(entry.get("content"), list)
    if not is_listed or is_item(entry) or "parts" in entry:
        return entry
    return entry | {"content": None, "parts": entry["content"]}


def tool_call(id: Any, name: Any, arguments: Any) -> Entry:
    if not isinstance(name, str) or not name:
        raise ValueError("a tool call has no name")
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
