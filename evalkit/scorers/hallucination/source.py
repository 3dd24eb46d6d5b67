"""One piece of evidence, such as a tool's result. Each view of it is computed when a claim first needs it."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, NamedTuple

from evalkit.scorers.documents.document import read_value
from evalkit.scorers.hallucination.terms import terms_in
from evalkit.text.dates import Day, dates_in, times_in
from evalkit.text.jsontext import as_text
from evalkit.text.numbers import to_half_width, values_in
from evalkit.text.regexes import lazy_regex

MONEY_WORDS = (
    '[$€£¥价额费款]|price|amount|cost|total"|fee|balance|charge|refund|shipping|tax|discount|credit|fare'
)

_AMOUNT = lazy_regex(rf'(?:{MONEY_WORDS})[a-z_]*+["\' :]*+-?(\d++(?:,\d{{3}})*+(?:\.\d+)?)')
_ESCAPE = lazy_regex(r"\\(?:u([0-9a-fA-F]{4})|[nrt]|(?=[\"/]))")
_UNIX_TIME = lazy_regex(r"(1(?<![\w.]1)\d{9})(?:\d{3})?\b")
_CAPITALS = lazy_regex(r"[A-Z\d][A-Z\d-]{2,}")
_FLAG = lazy_regex(r"""["'](\w{2,60})["']: ?([Tt]rue|[Ff]alse|null|None|["'](?:yes|no)["'])""")
_FLAG_VALUES = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}
_NO_FLAG = lazy_regex(
    r"(?i)(?:id|number|date|time|_at|name|note|url|code|reason|message|error|address|email|phone)s?$"
)
_WITHOUT_SEPARATORS = str.maketrans("", "", " -_./#()+")


class Column(NamedTuple):
    """The numbers at one path in the records of one list, which are worth adding up."""

    table: int
    path: str
    values: list[float]


def squash(text: str) -> str:
    """An identifier without its punctuation."""
    return text.translate(_WITHOUT_SEPARATORS)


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
        self.content = content

    def read(self) -> str:
        return as_text(self.content)

    @cached_property
    def text(self) -> str:
        text = self.read()
        if "\\" in text:
            text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
        return to_half_width(text)

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def squashed(self) -> str:
        return squash(self.lowered)

    @cached_property
    def terms(self) -> set[str]:
        return terms_in(self.text)

    @cached_property
    def prose(self) -> str:
        """The text, or the strings of a JSON value with one to a line."""
        if self.json is None:
            return self.text
        return to_half_width("\n".join(value for _, value in leaves(self.json) if isinstance(value, str)))

    @cached_property
    def flags(self) -> set[tuple[str, bool | None]]:
        """Each field that says yes or no. Among several such, a null one means that it is not known."""
        if "true" not in self.lowered and "false" not in self.lowered:
            return set()
        found: set[tuple[str, bool | None]] = {
            (key, _FLAG_VALUES[value.strip("'\"").lower()]) for key, value in _FLAG.findall(self.text)
        }
        # A null id, date or note is just absent.
        has_unknowns = sum(value is not None for _, value in found) >= 3
        return {
            (key, value)
            for key, value in found
            if value is not None or (has_unknowns and not _NO_FLAG.search(key))
        }

    @cached_property
    def capitals(self) -> set[str]:
        return set(_CAPITALS.findall(self.text))

    @cached_property
    def values(self) -> list[float]:
        """The size of each number, in order of size."""
        return sorted(values_in(self.text))

    @cached_property
    def numeric_fields(self) -> list[float]:
        """Those that are numbers in its JSON, and not part of a text."""
        return sorted(abs(value) for _, value in leaves(self.json) if type(value) in (int, float))

    @cached_property
    def amounts(self) -> list[float]:
        """The numbers that are written as money, in their order."""
        return [float(amount.replace(",", "")) for amount in dict.fromkeys(_AMOUNT.findall(self.lowered))]

    @cached_property
    def days(self) -> set[Day]:
        written = {day for date in dates_in(self.distinct_strings) for day in date.readings}
        return written | {Day(moment.year, moment.month, moment.day) for moment in self._unix_times}

    @cached_property
    def dates(self) -> set[date]:
        return set(filter(None, map(Day.as_date, self.days)))

    @cached_property
    def minutes(self) -> set[int]:
        """The times of day. Records keep a 24-hour clock, so there `9:00` is not the evening."""
        readings = 1 if self.is_json else 2
        written = {at for time in times_in(self.distinct_strings) for at in time.readings[:readings]}
        return written | {moment.hour * 60 + moment.minute for moment in self._unix_times}

    @cached_property
    def distinct_strings(self) -> str:
        """The text without the keys and values that it repeats, which in a large result is most of it."""
        return "\n".join(dict.fromkeys(self.text.split('"')))

    @cached_property
    def _unix_times(self) -> list[datetime]:
        return [datetime.fromtimestamp(int(stamp), UTC) for stamp in set(_UNIX_TIME.findall(self.text))]

    @property
    def is_json(self) -> bool:
        return self.text.lstrip().startswith(("{", "["))

    @cached_property
    def json(self) -> Any:
        return read_value(self.content) if isinstance(self.content, str) else self.content

    def records_of(self, code: str | None) -> list[str]:
        """The text of each listed record that has `code` as a value, or else all the text."""
        if code is None:
            return [self.lowered]
        if code not in self.lowered:
            return []
        return [as_text(record).lower() for record in self._records.get(code, ())] or [self.lowered]

    def fields_of(self, code: str) -> dict[str, float]:
        """The numbers, by their paths, of the listed record that has `code` as a value."""
        code = code.lower()
        records = self._records.get(code, ()) if code in self.lowered else ()
        return dict(_numbers_of(records[0])) if records else {}

    @cached_property
    def _records(self) -> dict[str, list[dict[str, Any]]]:
        by_value = defaultdict(list)
        for record in (item for items in self._collections for item in items if isinstance(item, dict)):
            for value in record.values():
                if isinstance(value, str | int):
                    by_value[str(value).lower().lstrip("#")].append(record)
        return by_value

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
    def columns(self) -> list[Column]:
        found: list[Column] = []
        for records in self._collections:
            by_path: defaultdict[str, list[float]] = defaultdict(list)
            for record in records:
                for path, value in _numbers_of(record):
                    by_path[path].append(value)
            found += [Column(id(records), path, values) for path, values in by_path.items()]
        return found

    @cached_property
    def summary(self) -> dict[str, float]:
        """A single record's own numbers, and the totals of the lists that it holds."""
        if not isinstance(self.json, dict):
            return {}
        totals = {f"[]{column.path}": sum(column.values) for column in self.columns}
        return totals | dict(_numbers_of(self.json))


def _numbers_of(record: Any, path: str = "", depth: int = 3) -> Iterator[tuple[str, float]]:
    if type(record) in (int, float) and abs(record) < 1e15:
        yield path, record
    elif isinstance(record, dict) and depth:
        for key, value in record.items():
            if not isinstance(value, str):
                yield from _numbers_of(value, f"{path}.{key}", depth - 1)
