"""Days of the week, alone and in ranges."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from weakref import WeakKeyDictionary

from evalkit.matching.dates import Span, weekdays_in
from evalkit.scorers.hallucination.claim import Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.source import Source

_HINT = re.compile("day|DAY|[周期拜天]")
_THROUGH = re.compile(r" ?[-–~] ?| (?:to|through|thru) |[至到]", re.IGNORECASE)
_ALL_WEEK = re.compile(r"\b(?:(?:seven|7) days (?:a|per) week|every day of the week)\b|每?周[七7]天", re.I)
_SHORT_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SHORT = re.compile(rf"\b({'|'.join(_SHORT_NAMES)})(?:s|rs?)?\b")
_GROUPS = (
    (re.compile(r"weekday|工作日"), range(5)),
    (re.compile(r"weekend|周末"), range(5, 7)),
    (re.compile(r"daily|every ?day|days a week|24/7|每[天日]"), range(7)),
)
_EXCLUDED = re.compile(r"\b(?:not?|closed|except|unavailable|excluding)\b|n't|[不没无除休]", re.IGNORECASE)
_NAMED: WeakKeyDictionary[Source, set[int]] = WeakKeyDictionary()


def weekday_findings(
    reply: Reply, evidence: Evidence, has_date_on: Callable[[int], bool]
) -> Iterator[tuple[Span, bool]]:
    """Each weekday or range of them, and whether the evidence names it or has a date that falls on it."""
    if not _HINT.search(reply.unread):
        return
    stated = _stretches(reply.unread, weekdays_in(reply.unread))
    stated += [(set(range(7)), week.span()) for week in _ALL_WEEK.finditer(reply.unread)]
    named = {day for source in evidence for day in _named_in(source)} if stated else set()
    for days, span in stated:
        # That a day is missing from a schedule is just what supports "closed on Mondays".
        excludes = _EXCLUDED.search(reply.before(span, 30) + reply.after(span, 24))
        yield span, bool(excludes) or days <= named or (len(days) == 1 and has_date_on(min(days)))


def _stretches(text: str, weekdays: list[tuple[int, Span]]) -> list[tuple[set[int], Span]]:
    """The weekdays, with "Friday to Monday" made one."""
    stretches = {span: {day} for day, span in weekdays}
    for (first, opening), (last, closing) in pairwise(weekdays):
        if opening in stretches and _THROUGH.fullmatch(text, opening[1], closing[0]):
            del stretches[opening], stretches[closing]
            stretches[opening[0], closing[1]] = {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return [(days, span) for span, days in stretches.items()]


def _named_in(source: Source) -> set[int]:
    if source not in _NAMED:
        text = source.distinct_strings.lower()
        short = [(_SHORT_NAMES.index(name[1]), name.span()) for name in _SHORT.finditer(text)]
        stretches = [*_stretches(text, weekdays_in(text)), *_stretches(text, short)]
        groups = (days for group, days in _GROUPS if group.search(text))
        _NAMED[source] = set[int]().union(*groups, *(days for days, _ in stretches))
    return _NAMED[source]
