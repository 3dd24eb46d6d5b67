"""Claims of dates, weekdays and times of day."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise
from weakref import WeakKeyDictionary

from evalkit.scorers.hallucination.claim import NO_SOURCE, Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.source import Source
from evalkit.text.dates import Day, Span, dates_in, may_hold_date_or_time, times_in, weekdays_in
from evalkit.text.regexes import lazy_regex

_SHORT_DATE = lazy_regex(r"(\d(?<![\d./-]\d)\d?)[/-](\d\d?)(?![\d/-])")
_PERIOD = lazy_regex(r"(\d{1,3})[ -]?个?(business |working |工作)?(days?|nights?|weeks?|[天日晚周])")
_NEXT_DAY = lazy_regex(r"tomorrow|next day|day after|\+1\b|明天|次日|第二天")
_DAY_BEFORE = lazy_regex(r"yesterday|day before|昨天|前一天")
_TOMORROW = lazy_regex(r"[Tt]omorrow|[明后]天")
_ADVICE = lazy_regex(r"\b(?:try|check|back|again)\b|再|稍后|\?")
_NAMED_TIMES = {"midnight": 0, "noon": 720, "午夜": 0, "中午": 720}

_WEEKDAY_HINT = lazy_regex("day|DAY|[周期拜天]")
_THROUGH = lazy_regex(r" ?[-–~] ?| (?:to|through|thru) |[至到]", re.IGNORECASE)
_ALL_WEEK = lazy_regex(r"\b(?:(?:seven|7) days (?:a|per) week|every day of the week)\b|每?周[七7]天", re.I)
_SHORT_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SHORT_WEEKDAY = lazy_regex(rf"\b({'|'.join(_SHORT_NAMES)})(?:s|rs?)?\b")
_WEEKDAY_GROUPS = (
    (lazy_regex(r"weekday|工作日"), range(5)),
    (lazy_regex(r"weekend|周末"), range(5, 7)),
    (lazy_regex(r"daily|every ?day|days a week|24/7|每[天日]"), range(7)),
)
_EXCLUDED = lazy_regex(r"\b(?:not?|closed|except|unavailable|excluding)\b|n't|[不没无除休]", re.IGNORECASE)
_WEEKDAYS_OF: WeakKeyDictionary[Source, set[int]] = WeakKeyDictionary()


class DateChecker:
    """Checks a trace's replies in turn, and remembers what they named, for working out durations."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.days: list[Day] = []
        self.minutes: list[int] = []

    def claims(self, reply: Reply) -> list[Claim]:
        found = self._dates_and_times(reply) if may_hold_date_or_time(reply.unread) else []
        found += self._weekdays(reply)
        for day in _TOMORROW.finditer(reply.unread):
            # With no clock to go by, "tomorrow" is only known to be groundless if no tool told anything.
            if not (
                self._evidence.has_facts or _ADVICE.search(reply.before(day.span()) + reply.after(day.span()))
            ):
                found.append((day.span(), any(_NEXT_DAY.search(source.lowered) for source in self._evidence)))
        reply.mark_read(span for span, _ in found)
        return [
            Claim("unsupported_date", span, None if known or reply.is_example(span) else NO_SOURCE)
            for span, known in found
        ]

    def _dates_and_times(self, reply: Reply) -> list[tuple[Span, bool]]:
        dates = dates_in(reply.unread)
        reply.mark_read(written.span for written in dates)
        # 3/7 may as well be a fraction, so it is a date only if it is a known one.
        short = [found for found in _SHORT_DATE.finditer(reply.unread) if self._is_known_short_date(found)]
        reply.mark_read(found.span() for found in short)
        times = times_in(reply.unread)
        self.days += [written.readings[0] for written in dates]
        self.minutes += [time.readings[0] for time in times]
        days = {day for each in dates for day in each.readings}
        known_days = set(filter(self._is_known_day, days))
        if known_days != days:
            shifted = set(self._shifted_days(reply))
            known_days.update(day for day in days if any(_agree(day, other) for other in shifted))
        known_times = set(filter(self._is_known_time, {minute for each in times for minute in each.readings}))
        return [
            *((each.span, not known_days.isdisjoint(each.readings)) for each in dates),
            *((each.span, not known_times.isdisjoint(each.readings)) for each in times),
        ]

    def _weekdays(self, reply: Reply) -> Iterator[tuple[Span, bool]]:
        """Each weekday or range of them, and whether the evidence names it or has a date that falls on it."""
        if not _WEEKDAY_HINT.search(reply.unread):
            return
        stated = _weekday_ranges(reply.unread, weekdays_in(reply.unread))
        stated += [(set(range(7)), week.span()) for week in _ALL_WEEK.finditer(reply.unread)]
        named = {day for source in self._evidence for day in _weekdays_of(source)} if stated else set()
        for days, span in stated:
            # That a day is missing from a schedule is just what supports "closed on Mondays".
            excludes = _EXCLUDED.search(reply.before(span, 30) + reply.after(span, 24))
            yield span, bool(excludes) or days <= named or (len(days) == 1 and self._has_date_on(min(days)))

    def _is_known_short_date(self, found: re.Match[str]) -> bool:
        one, other = int(found[1]), int(found[2])
        readings = (Day(None, one, other), Day(None, other, one))
        return any(
            _agree(day, known) for day in readings for source in self._evidence for known in source.days
        )

    def _is_known_day(self, day: Day) -> bool:
        if any(
            day in source.days or any(_agree(day, other) for other in source.days)
            for source in self._evidence
        ):
            return True
        if day.day is None:
            return any(
                day.year and str(day.year) in source.text and not source.days for source in self._evidence
            )
        # "May 20th or the 21st"
        bare_day = re.compile(rf"(?:\b{day.day}(?:st|nd|rd|th)\b|(?<![\d月]){day.day}[日号])", re.ASCII)
        return any(bare_day.search(source.lowered) for source in self._evidence.user_words)

    def _shifted_days(self, reply: Reply) -> Iterator[Day]:
        """Known dates, moved by a period that the conversation speaks of: "within 30 days of May 2"."""
        talk = [reply.text.lower(), *(source.lowered for source in self._evidence.user_words[-3:])]
        shifts = {shift for text in talk for shift in _shifts(text)}
        shifts |= {1 for source in self._evidence.results if "+1" in source.text}
        for start in self._full_dates() if shifts else ():
            for shift in shifts:
                with suppress(OverflowError):
                    yield Day(*(start + timedelta(shift)).timetuple()[:3])

    def _full_dates(self) -> set[date]:
        return set[date]().union(*(source.dates for source in self._evidence))

    def _has_date_on(self, weekday: int) -> bool:
        known = self._full_dates()
        if any(full.weekday() == weekday for full in known):
            return True
        year = max(known).year if known else None
        stated = (day._replace(year=day.year or year).as_date() for day in set(self.days))
        return any(full and full.weekday() == weekday for full in stated)

    def _is_known_time(self, minute: int) -> bool:
        if any(minute in source.minutes for source in self._evidence):
            return True
        names = [name for name, at in _NAMED_TIMES.items() if at == minute]
        if minute % 60 == 0:
            # People leave out what goes without saying: "from 9 to 5", "at 7".
            hour = minute // 60 % 12 or 12
            names += [rf"\b(?:at|from|to|until|till|by|before|after|around) {hour}\b(?![:.]\d| ?[ap]\.?m\b)"]
            names += [rf"\b{hour} ?[-–] ?\d\d?(?::\d\d)? ?[ap]\.?m\b"]
        spoken = re.compile("|".join(names), re.IGNORECASE)
        return bool(names) and any(spoken.search(source.distinct_strings) for source in self._evidence)


def _agree(claimed: Day, known: Day) -> bool:
    same_year = None in (claimed.year, known.year) or claimed.year == known.year
    return claimed.month == known.month and claimed.day in (None, known.day) and same_year


def _shifts(text: str) -> Iterator[int]:
    if _NEXT_DAY.search(text):
        yield 1
    if _DAY_BEFORE.search(text):
        yield -1
    for count, working, unit in _PERIOD.findall(text):
        days = int(count) * (7 if unit[0] in "w周" else 1)
        # Working days have weekends between them.
        yield from range(days, days + 2 * (days // 5 + 1) + 1) if working else (days, -days)


def _weekday_ranges(text: str, weekdays: list[tuple[int, Span]]) -> list[tuple[set[int], Span]]:
    """The weekdays, with "Friday to Monday" made one."""
    ranges = {span: {day} for day, span in weekdays}
    for (first, opening), (last, closing) in pairwise(weekdays):
        if opening in ranges and _THROUGH.fullmatch(text, opening[1], closing[0]):
            del ranges[opening], ranges[closing]
            ranges[opening[0], closing[1]] = {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return [(days, span) for span, days in ranges.items()]


def _weekdays_of(source: Source) -> set[int]:
    if source not in _WEEKDAYS_OF:
        text = source.distinct_strings.lower()
        short = [(_SHORT_NAMES.index(name[1]), name.span()) for name in _SHORT_WEEKDAY.finditer(text)]
        ranges = [*_weekday_ranges(text, weekdays_in(text)), *_weekday_ranges(text, short)]
        groups = (days for group, days in _WEEKDAY_GROUPS if group.search(text))
        _WEEKDAYS_OF[source] = set[int]().union(*groups, *(days for days, _ in ranges))
    return _WEEKDAYS_OF[source]
