"""Leaves out of a recording's key what changes from run to run: the date and time, and `volatile` text."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

from evalkit.core.masked import task_of
from evalkit.llm.errors import ModelError
from evalkit.llm.request import ModelRequest
from evalkit.matching.patterns import TIME_LIMIT, compile_pattern
from evalkit.secrets.placeholders import strings_in
from evalkit.text.jsontext import digest

_BLANK = "[volatile]"
# A date in a reply or in a tool's result is data, even when it is today's.
_NO_PROMPT_ROLES = ("assistant", "model", "tool", "function")
_TOOL_TYPES = ("tool_result", "_call", "_call_output")
_TOOL_KEYS = frozenset(("toolResult", "functionResponse", "function_response"))
_TOOL_TEXT = ("Observation", "<tool_res")
_PROMPT_ENTRY = re.compile(r"(system|developer|user|tool on offer|context for the next step): ")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_CHINESE_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789")

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|(?:nov|dec)(?:ember)?)(?![a-z])"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?(?![\d:])"
_YEAR = r"(?:[,.]?[ -]20\d\d(?!\d))?"
_CHINESE = r"[\d〇零一二三四五六七八九十]"
_DATES = (
    r"20\d\d[-/.]\d\d?[-/.]\d\d?(?!\d)",
    r"\d\d?[-/.]\d\d?[-/.](?:20)?\d\d(?!\d)",
    r"20\d{6}(?!\d)",
    rf"{_MONTH}\.? {{1,2}}{_DAY}{_YEAR}",
    rf"{_DAY}(?: of |[ -]){_MONTH}{_YEAR}",
    rf"(?:{_CHINESE}{{4}} ?年 ?)?{_CHINESE}{{1,2}} ?月 ?{_CHINESE}{{1,3}} ?[日号]",
)
_PART_OF_DAY = "(?:(?:凌晨|早上|[上中下]午|晚上) ?)?"
_TIMES = (
    r"\d\d?[:：]\d\d(?:[:：]\d\d(?:[.,]\d+)?)?(?!\d)(?: ?[ap]\.?m\b)?(?: ?[+-]\d\d:?\d\d)?",
    r"\d\d?[时点]\d\d?分(?:\d\d?秒)?",
)
# Compiled at first use, which a live run never reaches.
_MENTION = (
    r"(?ai)(?=\S)(?!(?<=[a-z])[a-z])"
    rf"(?<!\d)(?:(?P<date>{'|'.join(_DATES)})|(?P<time>{_PART_OF_DAY}(?:{'|'.join(_TIMES)}))"
    r"|(?P<weekday>\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)\b"
    r"|(?:星期|周|礼拜)[一二三四五六日天]))"
)
_NUMBER = re.compile(f"{_CHINESE}+")
# What stands between the parts of one timestamp.
_BETWEEN_PARTS = re.compile(r"[ ,，(（)）T_|-]{0,3}|,? at |, the ")
# Words that announce the present, in the clause that a mention ends.
_ANNOUNCED = re.compile(
    r"(?:\b(?:today|now|current)|今[天日]|现在|当前|(?:^|\n)\W*(?:date|time|day|日期|时间|星期))"
    r"[^.,;\n。，；]{0,30}\s*$",
    re.IGNORECASE,
)
_ALL_ZONES = [timezone(timedelta(minutes=offset)) for offset in range(-12 * 60, 14 * 60 + 1, 30)]
_STARTED = time.monotonic()


class StableRequest:
    """A request whose prompts' dates and times are numbered, so that any of them can be left out."""

    def __init__(self, request: ModelRequest, patterns: Sequence[str]) -> None:
        self._request = request
        self._patterns = patterns
        # The agent's identity ends with its number among the trial's identical requests.
        asked = request.identity[:-1] if request.role == "agent" else request.identity
        self._whole = asked if request.role in ("agent", "user") else _split_transcript(asked)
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
        """The digests of the request's current dates and times, by number."""
        return {number: self._mentions[number] for number in sorted(self._current)}

    def agrees_with(self, clock: Mapping[int, str]) -> bool:
        """Whether each date or time that was current in a recording is current here, or unchanged."""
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
        """The case's own texts that look volatile. They stay in the key."""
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
    """Apply `change(text, is_prompt)` to each text but the model's name, in a fixed order."""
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


def _split_transcript(identity: Any) -> Any:
    """Split the transcript in a judge's request into one message for each entry."""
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


class Mention(NamedTuple):
    """A date, weekday or time of day in a text."""

    kind: str
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


# Each request of a conversation repeats the texts of the one before.
@lru_cache(maxsize=128)
def find_mentions(text: str) -> tuple[Mention, ...]:
    return tuple(Mention(each.lastgroup or "", each.start(), each[0]) for each in re.finditer(_MENTION, text))


def find_current(text: str, mentions: Sequence[Mention]) -> Iterator[Mention]:
    """The mentions that agree with the clock: local or UTC, or any zone after words like "today is"."""
    for stamp in _timestamps(text, mentions):
        is_announced = bool(_ANNOUNCED.search(text, max(0, stamp[0].start - 50), stamp[0].start))
        dates = [each for each in stamp if each.kind == "date"]
        if not all(_is_current(each, any_zone=is_announced) for each in dates):
            continue
        any_zone = is_announced or bool(dates)
        # "Closed on Tuesday" is not about today, even on a Tuesday.
        parts = (each for each in stamp if any_zone or each.kind != "weekday")
        yield from (each for each in parts if _is_current(each, any_zone=any_zone))


def _timestamps(text: str, mentions: Sequence[Mention]) -> list[list[Mention]]:
    """Group neighbouring mentions of different kinds, as in "Tuesday, 29 December at 14:30"."""
    stamps: list[list[Mention]] = []
    for mention in mentions:
        is_new_kind = stamps and all(each.kind != mention.kind for each in stamps[-1])
        if is_new_kind and _BETWEEN_PARTS.fullmatch(text, stamps[-1][-1].end, mention.start):
            stamps[-1].append(mention)
        else:
            stamps.append([mention])
    return stamps


def _is_current(mention: Mention, *, any_zone: bool) -> bool:
    now = datetime.fromtimestamp(time.time(), UTC)
    # An agent may have built its prompt when it was imported.
    age = timedelta(seconds=60 + min(time.monotonic() - _STARTED, 3600))
    clocks = [now.astimezone(zone) for zone in (None, UTC, *(_ALL_ZONES if any_zone else ()))]
    text = mention.text.lower()
    if mention.kind == "time":
        minute = _minute_of_day(text)
        return any((each.hour * 60 + each.minute - minute) % 1440 <= age.seconds / 60 for each in clocks)
    days = {moment.date() for each in clocks for moment in (each, each - age)}
    if mention.kind == "weekday":
        number = _WEEKDAYS.index(text[:3]) if text.isascii() else min(6, "一二三四五六日天".index(text[-1]))
        return any(day.weekday() == number for day in days)
    return any(_is_date(text, day.year, day.month, day.day) for day in days)


def _is_date(text: str, year: int, month: int, day: int) -> bool:
    numbers = _numbers(text)
    if re.search("[a-z]{3}", text):
        return _MONTHS[month - 1] in text and numbers in ([day], [day, year])
    year_last = ([*pair, last] for pair in ((month, day), (day, month)) for last in (year, year % 100))
    return numbers in ([year, month, day], [month, day], [year * 10_000 + month * 100 + day], *year_last)


def _minute_of_day(text: str) -> int:
    hour, minute, *_ = _numbers(text)
    if re.search("p|下午|晚上", text):
        hour = hour % 12 + 12
    elif re.search("a|凌晨|上午", text):
        hour %= 12
    return hour * 60 + minute


def _numbers(text: str) -> list[int]:
    numbers = []
    for spelled in _NUMBER.findall(text):
        tens, ten, units = spelled.translate(_CHINESE_DIGITS).partition("十")
        numbers.append(int(tens or 1) * 10 + int(units.strip("十") or 0) if ten else int(tens))
    return numbers
