"""Finds the dates, weekdays and times of day in a text, and tells which were read off the clock."""

import re
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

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
_MENTION = re.compile(
    r"(?=\S)(?!(?<=[a-z])[a-z])"
    rf"(?<!\d)(?:(?P<date>{'|'.join(_DATES)})|(?P<time>{_PART_OF_DAY}(?:{'|'.join(_TIMES)}))"
    r"|(?P<weekday>\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun)\b"
    r"|(?:星期|周|礼拜)[一二三四五六日天]))",
    re.IGNORECASE | re.ASCII,
)
_NUMBER = re.compile(f"{_CHINESE}+")
# What stands between the parts of one timestamp.
_JOINT = re.compile(r"[ ,，(（)）T_|-]{0,3}|,? at |, the ")
# Words that announce the present, in the clause that a mention ends.
_ANNOUNCED = re.compile(
    r"(?:\b(?:today|now|current)|今[天日]|现在|当前|(?:^|\n)\W*(?:date|time|day|日期|时间|星期))"
    r"[^.,;\n。，；]{0,30}\s*$",
    re.IGNORECASE,
)
_ALL_ZONES = [timezone(timedelta(minutes=offset)) for offset in range(-12 * 60, 14 * 60 + 1, 30)]
_STARTED = time.monotonic()


class Mention(NamedTuple):
    kind: str
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


# Each request of a conversation repeats the texts of the one before.
@lru_cache(maxsize=128)
def find_mentions(text: str) -> tuple[Mention, ...]:
    return tuple(Mention(found.lastgroup or "", found.start(), found[0]) for found in _MENTION.finditer(text))


def find_current(text: str, mentions: Sequence[Mention]) -> Iterator[Mention]:
    """Those that say what the clock does: here or in UTC, or in any zone after words such as "today is"."""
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
    """Neighbours of different kinds belong together, as in "Tuesday, 29 December at 14:30"."""
    stamps: list[list[Mention]] = []
    for mention in mentions:
        is_new_kind = stamps and all(each.kind != mention.kind for each in stamps[-1])
        if is_new_kind and _JOINT.fullmatch(text, stamps[-1][-1].end, mention.start):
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
    return any(_spells(text, day.year, day.month, day.day) for day in days)


def _spells(text: str, year: int, month: int, day: int) -> bool:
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
