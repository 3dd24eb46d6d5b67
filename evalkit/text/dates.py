"""Finds dates, weekdays and times of day. Each function takes text that has been through `to_half_width`."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from evalkit.text.numbers import numbers_in
from evalkit.text.regexes import lazy_regex

Span = tuple[int, int]


class Day(NamedTuple):
    """A date, with None for a part that was left out."""

    year: int | None
    month: int
    day: int | None

    def as_date(self) -> date | None:
        """None if a part is missing, or there is no such day."""
        with suppress(ValueError):
            return date(self.year or 0, self.month, self.day or 0)
        return None


class Date(NamedTuple):
    # Several where the spelling leaves it open: 03/04/2024.
    readings: tuple[Day, ...]
    span: Span


class Time(NamedTuple):
    # Minutes after midnight. Two where it is open whether the morning or the evening is meant.
    readings: tuple[int, ...]
    span: Span


_MONTHS = "January February March April May June July August September October November December"
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(_MONTHS.split(), 1)}
_MONTH = rf"(?i:{'|'.join([*_MONTHS.split(), 'Sept', *_MONTH_NUMBERS])})\b"
_HAN = "[一二两三四五六七八九十]{1,3}"
_YEAR = r"(?:19|20)\d\d(?!\d)"
_DAY = r"\d\d?(?![\d%]|[:.,]\d(?!\d{3}\b))"
# The end of a range, unless it is an hour, or the day before another month's name.
_LAST = (
    r"(?:(?: ?[-–/&] ?| (?:to|and|or|through) )(?P<last>\d\d?)(?:st|nd|rd|th)?\b"
    r"(?![:.%]\d| ?[ap]\.?m| [A-Z]| (?:day|night|hour|week|month)))?"
)
# Each group of spellings has a quick test, which a text must pass before the slower search.
_SPELLINGS = {
    lazy_regex(hint): [lazy_regex(spelling, re.ASCII) for spelling in spellings]
    for hint, *spellings in (
        (
            r"[-/.]\d\d?[-/.]\d",
            r"(?P<year>\d(?<![\w-]\d)\d{3})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?![\d-])",
            r"(?P<either>\d(?<![\w./-]\d)\d?)[-/.](?P<other>\d\d?)[-/.](?P<year>\d{4}|(?<=/)\d\d)(?![\d/])",
        ),
        (
            "月",
            rf"(?:(?P<year>\d{{4}}|[〇零一二三四五六七八九]{{4}}) ?年 ?)?(?P<month>\d\d?|{_HAN}) ?月"
            rf"(?: ?(?P<day>\d\d?|{_HAN})(?: ?[日号]?[-~至到](?P<last>\d\d?))? ?[日号])?",
        ),
        (
            "|".join(_MONTH_NUMBERS),
            rf"\b(?P<month>{_MONTH})\.? (?:the )?(?P<day>{_DAY})(?:st|nd|rd|th)?\b{_LAST}"
            rf"(?:,? ?(?P<year>{_YEAR}))?",
            rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)?(?:[-–](?P<last>\d\d?))?(?: of | |-)"
            rf"(?P<month>(?!may){_MONTH})(?:,?[ -](?P<year>{_YEAR}))?",
            rf"\b(?P<month>{_MONTH})\.?,? (?:of )?(?P<year>{_YEAR})",
        ),
    )
}

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = lazy_regex(
    r"\b((?:mon|tues|wednes|thurs|fri|satur|sun)(?=days?\b))days?|(?:星期|周|礼拜)([一二三四五六日天])(?![次直起些般])",
    re.ASCII,
)

_CLOCK = lazy_regex(
    r"""(?P<hour>\d(?<![\d:.+$]\d)\d?)
        (?: :(?P<minute>\d\d?)(?::\d\d(?:\.\d+)?)?(?!\d) | (?:\.(?P<dotted>\d\d))?(?=\ ?[ap]\.?m\b) )
        (?:\ ?(?P<half>[ap])\.?m\b)?""",
    re.VERBOSE | re.ASCII,
)
_CHINESE_CLOCK = lazy_regex(
    rf"(?<![\d.])(?P<hour>\d\d?|{_HAN}) ?(?:点|时(?=\d))"
    rf"(?P<rest>半|钟|整|(?P<minute>\d\d?|零?{_HAN})分|\d\d)?"
)
_PART_OF_DAY = lazy_regex(r"(?:(凌晨|早上|早晨|上午|早)|中午|下午|傍晚|晚上|晚|夜里) ?\Z")
_NOON = 12 * 60
_SIGN_OF_A_MOMENT = lazy_regex(rf"\d[-/.:]\d|\d ?[ap]\.?m|[月点时]|{'|'.join(_MONTH_NUMBERS)}")


def may_hold_date_or_time(text: str) -> bool:
    """A quick test, before the far slower search for dates and times."""
    return _SIGN_OF_A_MOMENT.search(text.lower()) is not None


def dates_in(text: str) -> list[Date]:
    """A range such as "May 26-27" gives both its ends, with one span."""
    lowered = text.lower()
    dates: list[Date] = []
    taken = bytearray(len(text))
    for hint, spellings in _SPELLINGS.items():
        for spelling in spellings if hint.search(lowered) else ():
            for match in spelling.finditer(text):
                start, end = match.span()
                numbers = {name: _number(part) for name, part in match.groupdict().items() if part}
                if not any(taken[start:end]) and (readings := _readings(numbers)):
                    taken[start:end] = b"\1" * (end - start)
                    dates.append(Date(readings, (start, end)))
                    if "last" in numbers and (last := _readings(numbers | {"day": numbers["last"]})):
                        dates.append(Date(last, (start, end)))
    return sorted(dates, key=lambda found: found.span)


def _readings(numbers: dict[str, int]) -> tuple[Day, ...]:
    year = numbers.get("year")
    if year is not None and year < 100:
        year += 2000
    if "either" in numbers:
        days = [
            Day(year, numbers["either"], numbers["other"]),
            Day(year, numbers["other"], numbers["either"]),
        ]
    else:
        days = [Day(year, numbers["month"], numbers.get("day"))]
    return tuple(day for day in days if 1 <= day.month <= 12 and (day.day is None or 1 <= day.day <= 31))


def _number(part: str) -> int:
    if part.isdecimal():
        return int(part)
    if part.isascii():
        return _MONTH_NUMBERS[part[:3].lower()]
    return next((int(number.value) for number in numbers_in(part.lstrip("零") + "号")), 0)


def weekdays_in(text: str) -> list[tuple[int, Span]]:
    """Monday is 0."""
    return [
        (
            _WEEKDAYS.index(match[1][:3]) if match[1] else min("一二三四五六日天".index(match[2]), 6),
            match.span(),
        )
        for match in _WEEKDAY.finditer(lowercase(text))
    ]


def times_in(text: str) -> list[Time]:
    matches = list(_CLOCK.finditer(lowercase(text)))
    if "点" in text or "时" in text:
        # 一点 alone means "a little", and 三点 may be three points.
        matches += [
            match
            for match in _CHINESE_CLOCK.finditer(text)
            if match["rest"] or match["hour"].isdecimal() or _part_of_day(text, match.start())
        ]
    times = [Time(_minutes(text, match), match.span()) for match in matches]
    return [time for time in times if time.readings]


def _part_of_day(text: str, start: int) -> str | None:
    part = None if text.isascii() else _PART_OF_DAY.search(text, max(0, start - 3), start)
    return part and ("a" if part[1] else "p")


def _minutes(text: str, match: re.Match[str]) -> tuple[int, ...]:
    parts = match.groupdict()
    hour = _number(parts["hour"])
    rest = parts.get("rest") or ""
    minute = _number(parts["minute"] or parts.get("dotted") or (rest if rest.isdecimal() else "0"))
    minute += 30 * (rest == "半")
    if hour > 24 or minute > 59:
        return ()
    if hour > 12 or hour == 0:
        return (hour % 24 * 60 + minute,)
    morning = hour % 12 * 60 + minute
    if half := parts.get("half") or _part_of_day(text, match.start()):
        return (morning + _NOON * (half == "p"),)
    as_written = hour * 60 + minute
    return (as_written,) if parts["hour"][0] == "0" else (as_written, (as_written + _NOON) % (2 * _NOON))


def lowercase(text: str) -> str:
    """`str.lower`, with the offsets kept: İ is the one letter that would become two."""
    return text.replace("İ", "i").lower()
