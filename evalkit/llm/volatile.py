"""Leaves out of a recording's key what changes from run to run: the clock's reading, and `volatile` text."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

from evalkit.core.jsontext import digest
from evalkit.core.secrets.origins import task_of
from evalkit.core.secrets.placeholders import strings_in
from evalkit.llm.clock import find_current, find_mentions
from evalkit.llm.errors import ModelError
from evalkit.llm.request import ModelRequest
from evalkit.matching.patterns import TIME_LIMIT, compile_pattern

_BLANK = "[volatile]"
# A date in a reply or in a tool's result is data, even when it is today's.
_NO_PROMPT_ROLES = ("assistant", "model", "tool", "function")
_TOOL_TYPES = ("tool_result", "_call", "_call_output")
_TOOL_KEYS = frozenset(("toolResult", "functionResponse", "function_response"))
_TOOL_TEXT = ("Observation", "<tool_res")
_PROMPT_ENTRY = re.compile(r"(system|developer|user|tool on offer|context for the next step): ")


class StableRequest:
    """A request whose prompts' dates and times are numbered, so that any of them can be left out."""

    def __init__(self, request: ModelRequest, patterns: Sequence[str]) -> None:
        self._request = request
        self._patterns = patterns
        # The agent's identity ends with its number among the trial's identical requests.
        asked = request.identity[:-1] if request.role == "agent" else request.identity
        self._whole = asked if request.role in ("agent", "user") else _with_entries_apart(asked)
        self._blanked = (
            _map_texts(self._whole, lambda text, _: self._blank(text)) if patterns else self._whole
        )
        # A digest of each date, weekday and time in the prompts, and the numbers of those that are current.
        self._mentions: list[str] = []
        self._current: set[int] = set()
        if request.role != "user":
            _map_texts(self._blanked, self._note_mentions)

    @property
    def clock(self) -> dict[int, str]:
        """What the request has read off the clock, by number."""
        return {number: self._mentions[number] for number in sorted(self._current)}

    def agrees_with(self, clock: Mapping[int, str]) -> bool:
        """Whether it reads the clock wherever a recorded request did, or else says just what that said."""
        return all(n in self._current or self._mentions[n : n + 1] == [then] for n, then in clock.items())

    def without(self, numbers: Collection[int]) -> Any:
        """The request without its volatile text and these mentions. None if that leaves nothing out."""
        if max(numbers, default=-1) >= len(self._mentions) or not (numbers or self._blanked != self._whole):
            return None
        rest = _map_texts(self._blanked, partial(_drop_mentions, numbers, count()))
        return [rest, list(self._said_by_case())]

    def _note_mentions(self, text: str, is_prompt: bool) -> str:
        if is_prompt and (mentions := find_mentions(text)):
            current = set(find_current(text, mentions))
            self._current |= {n for n, each in enumerate(mentions, len(self._mentions)) if each in current}
            self._mentions += (digest(each.text)[:8] for each in mentions)
        return text

    def _said_by_case(self) -> Iterator[str]:
        """A text that the case spells out matters, whatever it looks like."""
        if case := self._request.case:
            is_judged = self._request.role not in ("agent", "user")
            expects = [
                each.model_dump(mode="json", exclude_defaults=True) for each in case.expects if is_judged
            ]
            for text in sorted(strings_in([task_of(case), expects])):
                if find_mentions(text) or self._blank(text) != text:
                    yield text

    def _blank(self, text: str) -> str:
        for pattern in self._patterns:
            seconds = TIME_LIMIT.seconds_for(pattern)
            try:
                text = compile_pattern(pattern).sub(_BLANK, text, timeout=seconds)
            except (TimeoutError, MemoryError):
                TIME_LIMIT.note_overrun(pattern)
                raise ModelError(
                    f"the `volatile` pattern {pattern!r} ran for over {seconds:g} s; "
                    "rewrite it without nested or overlapping repeats"
                ) from None
        return text


def _drop_mentions(numbers: Collection[int], counter: Iterator[int], text: str, is_prompt: bool) -> str:
    pieces, at = [], 0
    for mention in find_mentions(text) if is_prompt and numbers else ():
        if next(counter) in numbers:
            pieces += [text[at : mention.start], f"[{mention.kind}]"]
            at = mention.end
    return "".join(pieces) + text[at:]


def _map_texts(value: Any, change: Callable[[str, bool], str], is_prompt: bool = True) -> Any:
    """`change` gets each text but the model's name, in a fixed order, and whether it is part of a prompt."""
    if isinstance(value, str):
        return change(value, is_prompt and not value.startswith(_TOOL_TEXT))
    if isinstance(value, list):
        return [_map_texts(item, change, is_prompt) for item in value]
    if not isinstance(value, dict):
        return value
    is_tools = str(value.get("type")).endswith(_TOOL_TYPES) or not _TOOL_KEYS.isdisjoint(value)
    is_prompt &= not is_tools and value.get("role") not in _NO_PROMPT_ROLES
    return {
        key: item if key == "model" else _map_texts(item, change, is_prompt)
        for key, item in sorted(value.items())
    }


def _with_entries_apart(identity: Any) -> Any:
    """A judge's request, with each entry of its transcript as the message that it stands for."""
    asked, *rest = identity
    entries = [
        {"role": "user" if _PROMPT_ENTRY.match(entry) else "assistant", "content": _unindent(entry)}
        for message in asked["messages"]
        # The tags may hold a digest of the entries.
        for entry in re.split(r"\n(?=\S)", re.sub(r"(?m)^(</?transcript)-\w+>$", r"\1>", message["content"]))
    ]
    return [asked | {"messages": entries}, *rest]


def _unindent(entry: str) -> list[str]:
    """The speaker, and the text as it was said."""
    return entry.replace("\n  ", "\n").split(": ", 1)
