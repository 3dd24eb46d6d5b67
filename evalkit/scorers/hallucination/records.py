"""Values that a result does hold, but for another record: one order's price given for another."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, pairwise
from typing import Any

from evalkit.scorers.hallucination.arithmetic import holds
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import Evidence
from evalkit.scorers.hallucination.source import Source
from evalkit.scorers.hallucination.terms import clause_spans
from evalkit.scorers.hallucination.units import is_unit, unit_at
from evalkit.text.dates import Span, dates_in, lowercase, times_in
from evalkit.text.jsontext import as_text
from evalkit.text.numbers import numbers_in
from evalkit.text.regexes import lazy_regex

_NAME_KEY = lazy_regex(
    r"(?i)(?:.*[_ ])?(?:id|number|no|sku|name|title|code|plan|product|item|city)|.*(?-i:Id|No|Name)"
    r"|.*[号名称]|商品|城市|套餐"
)
_STATUS_KEY = lazy_regex(r"(?i).*(?:status|state|carrier|状态|快递|物流公司)")
# The clause speaks of more than the one record that it names.
_OF_OTHERS = lazy_regex(
    r"\b(?:others?|another|respectively|both|than|instead|from|versus|vs|new|cheape\w+|together|combined|difference"
    r"|swap\w*|replac\w+|exchang\w+|once|will be|can be|like to|second|latter|former|rest|if|not|next"
    r"|previous|earlier|later|alternative\w*|options?)\b|n't|→|\b(?:your|the) [a-z]+ed [a-z]"
    r"|的那?[个笔]?订单(?![号A-Za-z#\d])"
    r"|分别|另|其[他余它]|比|一共|合计|如果|[未不没]",
)
# It turns to a record without naming it.
_BY_ORDER = lazy_regex(
    r"(?i)\b(?:latest|last|first|recent|newe(?:r|st)|olde(?:r|st))\b|最[近新早后]|较[早新]|上一|第[一二三]"
)
_JOINED = lazy_regex(r"[*` ]*+(?:,? ?(?:and|or|&)|[,，、和与及或/])[*` ]*+(?:\w{2,12} ?)??[*`#]*+")
_EDGE = lazy_regex(r"(?!(?<=[a-z\d])[a-z\d])")
_AMOUNT = lazy_regex(r"-?[$€£¥]?[\d,.]++(?: [A-Za-z]++|[%\u4e00-\u9fff]{1,3})?")
_VALUES = ("unsupported_number", "unsupported_date", "invented_identifier")
# Any further records are not searched.
_MOST_RECORDS = 2000


@dataclass(eq=False)
class Record:
    """An object of a result that has an id or a name."""

    names: list[str]
    fields: dict[str, Any]
    parent: "Record | None"

    @cached_property
    def whole(self) -> Source:
        return Source(self.fields)

    @property
    def inherited(self) -> list[Source]:
        """The own fields of the records that it lies in, as an item has its order's date."""
        return [*self.parent.scalars.values(), *self.parent.inherited] if self.parent else []

    @cached_property
    def scalars(self) -> dict[str, Source]:
        """Its own fields, and those of the objects in it that have no name."""
        return {path: Source(as_text(value)) for path, value in _scalars(self.fields)}


class RecordChecker:
    """Checks a trace's replies in turn, and reads each result's records once."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._read = 0
        self._records: list[Record] = []
        self._by_name: defaultdict[str, list[Record]] = defaultdict(list)
        self._statuses: set[str] = set()

    def claims(self, reply: Reply, others: list[Claim]) -> Iterator[Claim]:
        """`others` are the reply's other claims, among which are its values."""
        # Saves parsing where there is at most one object.
        if not self._read and sum(source.text.count("{") for source in self._evidence.results) < 2:
            return
        self._read_results()
        text = lowercase(reply.text)
        values = [(c.check, c.span) for c in others if c.span and c.check in _VALUES and not c.problem]
        values += [("status", span) for span, _ in _mentions(text, self._statuses)]
        values = [(check, span) for check, span in values if text[slice(*span)] not in self._by_name]
        if not values:
            return
        values.sort(key=lambda each: each[1])
        starts = [span[0] for _, span in values]
        named = _mentions(text, self._by_name)
        asked = [
            each
            for source in self._evidence.user_words[-1:]
            if not named
            for each in _mentions(source.lowered, self._by_name)
        ]
        for (start, end), name in _subjects(reply, named, asked):
            for check, span in values[bisect_left(starts, start) : bisect_left(starts, end)]:
                if _is_small_count(span, reply):
                    continue
                if owner := self._owner(check, text[slice(*span)], self._by_name[name]):
                    yield Claim("misattributed_value", span, f"is given for {name}, but it is {owner}")

    def _read_results(self) -> None:
        found = (
            record for source in self._evidence.results[self._read :] for record in _records_in(source.json)
        )
        for record in islice(found, _MOST_RECORDS - len(self._records)):
            self._records.append(record)
            for name in record.names:
                self._by_name[name].append(record)
            self._statuses.update(
                value.lower()
                for key, value in record.fields.items()
                if _key_kind(key) == "status" and isinstance(value, str) and not value.isdecimal()
            )
        self._read = len(self._evidence.results)

    def _owner(self, check: str, words: str, named: list[Record]) -> str | None:
        """The field of a like record that has the value, if nothing that belongs to the named one does."""
        own = [record.whole for record in named]
        if any(words in source.lowered for source in own if check != "unsupported_number"):
            return None
        own += (source for record in named for source in record.inherited)
        said = [*self._evidence.user_words, *(self._evidence.instructions if check != "status" else ())]
        has = _test_for(check, words)
        if any(map(has, (*own, *said))) or _is_total(words, own):
            return None
        shapes = {frozenset(each.fields) for each in named}
        for record in self._records:
            if any(2 * len(shape.intersection(record.fields)) > len(record.fields) for shape in shapes):
                for path, source in record.scalars.items():
                    if (
                        _is_one_value(source.text, check)
                        and any(path in each.scalars for each in named)
                        and has(source)
                    ):
                        return f"the {path} of {record.names[0]}"
        return None


@lru_cache(maxsize=1024)
def _key_kind(key: str) -> str | None:
    return "name" if _NAME_KEY.fullmatch(key) else "status" if _STATUS_KEY.fullmatch(key) else None


def _is_small_count(span: Span, reply: Reply) -> bool:
    """Such a number is in many records by chance."""
    return span[1] - span[0] == 1 and not is_unit(unit_at(reply.text, span))


def _records_in(value: Any) -> Iterator[Record]:
    waiting: list[tuple[Any, str | None, Record | None]] = [(value, None, None)]
    while waiting:
        value, key, parent = waiting.pop()
        if isinstance(value, list):
            waiting += ((item, None, parent) for item in value if isinstance(item, dict | list))
        elif isinstance(value, dict):
            names = _names_of(value) + ([key.lower()] if key else [])
            if names:
                yield (parent := Record(names, value, parent))
            # Like objects under their ids or names: {"basic": {…}, "pro": {…}}
            shapes = {tuple(each) if isinstance(each, dict) else None for each in value.values()}
            is_table = len(value) > 1 and len(shapes) == 1
            waiting += (
                (item, name if is_table else None, parent)
                for name, item in value.items()
                if isinstance(item, dict | list)
            )


def _names_of(fields: dict[str, Any]) -> list[str]:
    names = (
        str(value).lower().lstrip("#")
        for key, value in fields.items()
        if _key_kind(key) == "name" and type(value) in (str, int)
    )
    return [name for name in names if len(name) >= (3 if name.isascii() else 2)]


def _scalars(fields: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict) and path.count(".") < 2 and not _names_of(value):
            yield from _scalars(value, f"{path}{key}.")
        elif type(value) in (str, int, float):
            yield path + key, value


def _mentions(text: str, names: Iterable[str]) -> list[tuple[Span, str]]:
    """Where each name stands whole, and not within a longer one."""
    found = []
    for name in names:
        start = text.find(name) if name else -1
        while start >= 0:
            end = start + len(name)
            if _EDGE.match(text, start) and _EDGE.match(text, end):
                found.append(((start, end), name))
            start = text.find(name, end)
    whole: list[tuple[Span, str]] = []
    for span, name in sorted(found, key=lambda each: (each[0][0], -each[0][1])):
        if not whole or span[0] >= whole[-1][0][1]:
            whole.append((span, name))
    return whole


def _subjects(
    reply: Reply, named: list[tuple[Span, str]], asked: list[tuple[Span, str]]
) -> Iterator[tuple[Span, str]]:
    """Each clause that is about one record, with the record's name."""
    everywhere = {name for _, name in named or asked}
    starts = [span[0] for span, _ in named]
    subject, last_end = None, 0
    for sentence in reply.sentences if everywhere else ():
        if "\n\n" in reply.text[last_end : sentence[0]] or not last_end:
            subject = next(iter(everywhere)) if len(everywhere) == 1 and not last_end else None
        last_end = sentence[1]
        if _OF_OTHERS.search(reply.text[slice(*sentence)].lower()):
            subject = None
            continue
        here = named[bisect_left(starts, sentence[0]) : bisect_left(starts, sentence[1])]
        within = [span for span, _ in here]
        if any(_JOINED.fullmatch(reply.text, one[1], other[0]) for one, other in pairwise(within)):
            subject = None
            continue
        for start, end in clause_spans(reply.text, sentence):
            if names := {name for span, name in here if start <= span[0] < end}:
                subject = names.pop() if len(names) == 1 else None
            elif start == sentence[0] and within:
                subject = None  # "At $59, order A-1002 is the larger"
            elif _BY_ORDER.search(reply.text, start, end):
                subject = None
            if subject:
                yield (start, end), subject


def _is_one_value(field: str, check: str) -> bool:
    """Whether the field is the value, and not a text or a code that happens to have it inside."""
    return _AMOUNT.fullmatch(field) is not None if check == "unsupported_number" else len(field) < 40


def _test_for(check: str, words: str) -> Callable[[Source], bool]:
    """A test of whether a source has the value that these words give."""
    if check == "unsupported_date":
        days = {day[1:] for date in dates_in(words) for day in date.readings}
        minutes = {minute for time in times_in(words) for minute in time.readings}
        return lambda source: (
            any(day[1:] in days for day in source.days) or bool(minutes and minutes & source.minutes)
        )
    if check == "unsupported_number" and (numbers := numbers_in(words)):
        value, tolerance = abs(float(numbers[0].value)), float(numbers[0].unit) / 2
        return lambda source: holds(source.values, value, tolerance)
    return lambda source: words in source.lowered


def _is_total(words: str, own: list[Source]) -> bool:
    """Whether it counts or adds up something in the record."""
    value = next((float(number.value) for number in numbers_in(words)), None)
    totals = (total for source in own for total in (*source.counts, *source.summary.values()))
    return value is not None and any(abs(total - value) < 0.005 for total in totals)
