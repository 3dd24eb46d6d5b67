"""One piece of evidence, read in whichever ways a claim comes to need."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.matching.dates import Day, dates_in, times_in
from evalkit.matching.numbers import narrow, values_in

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt]|(?=[\"/]))")
_UNIX_TIME = re.compile(r"\b(1\d{9})(?:\d{3})?\b")
_CAPITALS = re.compile(r"[A-Z\d][A-Z\d-]{2,}")
_NOT_WORD = re.compile(r"[\W_]+")
_WITHOUT_SEPARATORS = str.maketrans("", "", " -_./#()+")


def squash(text: str) -> str:
    """An identifier without its punctuation."""
    return text.translate(_WITHOUT_SEPARATORS)


def bare_words(text: str) -> str:
    """Letters and digits alone, so that a quotation may differ in spacing and punctuation."""
    return _NOT_WORD.sub("", text)


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar of a JSON value, with the nearest key above it."""
    waiting = [(key, value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += reversed(value.items())
        elif isinstance(value, list | tuple):
            waiting += [(key, item) for item in reversed(value)]
        else:
            yield key, value


class Source:
    def __init__(self, content: Any) -> None:
        self._content = content

    @cached_property
    def text(self) -> str:
        text = as_text(self._content)
        if "\\" in text:
            text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
        return narrow(text)

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def squashed(self) -> str:
        return squash(self.lowered)

    @cached_property
    def words(self) -> str:
        return bare_words(self.lowered)

    @cached_property
    def capitals(self) -> set[str]:
        return set(_CAPITALS.findall(self.text))

    @cached_property
    def values(self) -> list[float]:
        """The size of each number, in order of size."""
        return sorted(values_in(self.text))

    @cached_property
    def days(self) -> set[Day]:
        written = {day for date in dates_in(self._distinct_strings) for day in date.readings}
        return written | {Day(moment.year, moment.month, moment.day) for moment in self._unix_times}

    @cached_property
    def minutes(self) -> set[int]:
        """The times of day. Records keep a 24-hour clock, so there `9:00` is not the evening."""
        readings = 1 if self.json is not None else 2
        written = {at for time in times_in(self._distinct_strings) for at in time.readings[:readings]}
        return written | {moment.hour * 60 + moment.minute for moment in self._unix_times}

    @cached_property
    def _distinct_strings(self) -> str:
        """Large results repeat their keys and most of their values."""
        return "\n".join(dict.fromkeys(self.text.split('"')))

    @cached_property
    def _unix_times(self) -> list[datetime]:
        return [datetime.fromtimestamp(int(stamp), UTC) for stamp in set(_UNIX_TIME.findall(self.text))]

    @cached_property
    def json(self) -> Any:
        if not isinstance(self._content, str):
            return self._content
        with suppress(ValueError, RecursionError):
            return json.loads(self._content)

    @cached_property
    def _collections(self) -> list[list[Any]]:
        """Each list, and each object that holds like records by their ids."""
        found, waiting = [], [self.json]
        while waiting:
            value = waiting.pop()
            items = list(value.values()) if isinstance(value, dict) else value
            if isinstance(items, list):
                nested = [item for item in items if isinstance(item, dict | list)]
                waiting += nested
                if items is value or len(nested) == len(items):
                    found.append(items)
        return found

    @cached_property
    def counts(self) -> set[int]:
        """How many things it lists."""
        if self.json is None:
            return {sum(map(bool, self.text.splitlines()))}
        return {len(items) for items in self._collections}

    @cached_property
    def columns(self) -> list[list[float]]:
        """The numbers that are worth adding up: those under one key in the records of one list."""
        found: list[list[float]] = []
        for records in self._collections:
            by_key: defaultdict[str, list[float]] = defaultdict(list)
            for record in records:
                for key, value in record.items() if isinstance(record, dict) else [("", record)]:
                    if type(value) in (int, float) and abs(value) < 1e15:
                        by_key[key].append(value)
            found += by_key.values()
        return found
