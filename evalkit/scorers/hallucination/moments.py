"""Dates, weekdays and times of day."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

from evalkit.matching.dates import Day, Span, dates_in, times_in
from evalkit.scorers.hallucination.claim import NO_SOURCE, Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.weekdays import weekday_findings

_DIGIT_OR_NUMERAL = re.compile(r"[\d月点]")
_PERIOD = re.compile(r"(\d{1,3})[ -]?个?(business |working |工作)?(days?|nights?|weeks?|[天日晚周])")
_NEXT_DAY = re.compile(r"tomorrow|next day|day after|\+1\b|明天|次日|第二天")
_DAY_BEFORE = re.compile(r"yesterday|day before|昨天|前一天")
_TOMORROW = re.compile(r"[Tt]omorrow|[明后]天")
_ADVICE = re.compile(r"\b(?:try|check|back|again)\b|再|稍后|\?")
_NAMED_TIMES = {"midnight": 0, "noon": 720, "午夜": 0, "中午": 720}


class Moments:
    """Checks a trace's replies in turn, and remembers what they named, for working out durations."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.days: list[Day] = []
        self.minutes: list[int] = []

    def claims(self, reply: Reply) -> list[Claim]:
        found = self._dates_and_times(reply) if _DIGIT_OR_NUMERAL.search(reply.unread) else []
        found += weekday_findings(reply, self._evidence, self._has_date_on)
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
        times = times_in(reply.unread)
        self.days += [written.readings[0] for written in dates]
        self.minutes += [time.readings[0] for time in times]
        return [
            *((each.span, any(self._knows_day(day, reply) for day in each.readings)) for each in dates),
            *((each.span, any(map(self._knows_time, each.readings))) for each in times),
        ]

    def _knows_day(self, day: Day, reply: Reply) -> bool:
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
        if any(bare_day.search(source.lowered) for source in self._evidence.user_words):
            return True
        return any(_agree(day, Day(each.year, each.month, each.day)) for each in self._reckoned_days(reply))

    def _reckoned_days(self, reply: Reply) -> Iterator[date]:
        """Known dates, moved by a period that the conversation speaks of: "within 30 days of May 2"."""
        talk = [reply.text.lower(), *(source.lowered for source in self._evidence.user_words[-3:])]
        shifts = {shift for text in talk for shift in _shifts(text)}
        shifts |= {1 for source in self._evidence.results if "+1" in source.text}
        for start in self._full_dates() if shifts else ():
            for shift in shifts:
                with suppress(OverflowError):
                    yield start + timedelta(shift)

    def _full_dates(self) -> set[date]:
        return {full for source in self._evidence for day in source.days if (full := as_date(day))}

    def _has_date_on(self, weekday: int) -> bool:
        year = max((full.year for full in self._full_dates()), default=None)
        stated = {full for day in self.days if (full := as_date(day._replace(year=day.year or year)))}
        return any(full.weekday() == weekday for full in stated | self._full_dates())

    def _knows_time(self, minute: int) -> bool:
        if any(minute in source.minutes for source in self._evidence):
            return True
        names = [name for name, at in _NAMED_TIMES.items() if at == minute]
        if minute % 60 == 0:
            # People leave out what goes without saying: "from 9 to 5", "at 7".
            hour = minute // 60 % 12 or 12
            names += [rf"\b(?:at|from|to|until|till|by|before|after|around) {hour}\b(?![:.]\d| ?[ap]\.?m\b)"]
            names += [rf"\b{hour} ?[-–] ?\d\d?(?::\d\d)? ?[ap]\.?m\b"]
        return any(
            re.search(name, source.distinct_strings.lower()) for name in names for source in self._evidence
        )


def as_date(day: Day) -> date | None:
    with suppress(ValueError):
        return date(day.year or 0, day.month, day.day or 0)
    return None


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
