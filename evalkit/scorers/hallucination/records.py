"""Values that a result does hold, but for another record: one order's price given for another."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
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
_JOINED = lazy_regex(r"[*` ]*+(?:,? ?(?:and|or|&)|[,，、和与及或/])[*` ]*+(?:\w{2,12} ?)??[*`#]*+")
_EDGE = r"(?!(?<=[a-z\d])[a-z\d])"
_AMOUNT = lazy_regex(r"-?[$€£¥]?[\d,.]++(?: [A-Za-z]++|[%\u4e00-\u9fff]{1,3})?")
_VALUES = ("unsupported_number", "unsupported_date", "invented_identifier")
# More records than these are not searched.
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

    @cached_property
    def scalars(self) -> dict[str, Source]:
        """Its own fields, and those of the objects in it that have no name."""
        return {path: Source(as_text(value)) for path, value in _scalars(self.fields)}


def record_claims(claims: list[Claim], reply: Reply, evidence: Evidence) -> Iterator[Claim]:
    """`claims` are the reply's others, among which are its values."""
    # Saves parsing where there is at most one object.
    results = evidence.results[-50:]
    if sum(source.text.count("{") for source in results) < 2:
        return
    found = (record for source in results for record in _records_in(source.json))
    records = list(islice(found, _MOST_RECORDS + 1))
    if not 2 <= len(records) <= _MOST_RECORDS:
        return
    by_name = defaultdict(list)
    for record in records:
        for name in record.names:
            by_name[name].append(record)
    text = lowercase(reply.text)
    values = [
        (claim.check, claim.span)
        for claim in claims
        if claim.span and claim.check in _VALUES and not claim.problem and not _is_small_count(claim, reply)
    ]
    fields = (field for record in records for field in record.scalars.items())
    statuses = {each.lowered for path, each in fields if _STATUS_KEY.fullmatch(path)}
    values += [("status", span) for span, word in _mentions(text, statuses) if not word.isdecimal()]
    question = evidence.user_words[-1].lowered if evidence.user_words else ""
    for (start, end), name in _subjects(
        reply, _mentions(text, set(by_name)), _mentions(question, set(by_name))
    ):
        for check, span in values:
            words = text[slice(*span)]
            if (
                start <= span[0] < end
                and words not in by_name
                and (owner := _owner(check, words, by_name[name], records, evidence))
            ):
                yield Claim("misattributed_value", span, f"is given for {name}, but it is {owner}")


def _is_small_count(claim: Claim, reply: Reply) -> bool:
    """Such a number is in many records by chance."""
    span = claim.span or (0, 0)
    words = reply.text[slice(*span)]
    return words.isdecimal() and len(words) < 2 and not is_unit(unit_at(reply.text, span))


def _records_in(value: Any) -> Iterator[Record]:
    waiting: list[tuple[Any, str | None, Record | None]] = [(value, None, None)]
    while waiting:
        value, key, parent = waiting.pop()
        if isinstance(value, list):
            waiting += ((item, None, parent) for item in value)
        elif isinstance(value, dict):
            names = _names_of(value) + ([key.lower()] if key else [])
            if names:
                yield (parent := Record(names, value, parent))
            # Like objects under their ids or names: {"basic": {…}, "pro": {…}}
            shapes = {tuple(each) if isinstance(each, dict) else None for each in value.values()}
            is_table = len(value) > 1 and len(shapes) == 1
            waiting += ((item, name if is_table else None, parent) for name, item in value.items())


def _names_of(fields: dict[str, Any]) -> list[str]:
    names = (
        str(value).lower().lstrip("#")
        for key, value in fields.items()
        if type(value) in (str, int) and _NAME_KEY.fullmatch(key)
    )
    return [name for name in names if len(name) >= (3 if name.isascii() else 2)]


def _scalars(fields: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict) and path.count(".") < 2 and not _names_of(value):
            yield from _scalars(value, f"{path}{key}.")
        elif type(value) in (str, int, float):
            yield path + key, value


def _mentions(text: str, names: set[str]) -> list[tuple[Span, str]]:
    present = sorted((name for name in names if name and name in text), key=len, reverse=True)
    pattern = rf"{_EDGE}(?:{'|'.join(map(re.escape, present))}){_EDGE}"
    return [(found.span(), found[0]) for found in re.finditer(pattern, text)] if present else []


def _subjects(
    reply: Reply, named: list[tuple[Span, str]], asked: list[tuple[Span, str]]
) -> Iterator[tuple[Span, str]]:
    """Each clause that is about one record, with the record's name."""
    everywhere = {name for _, name in named or asked}
    subject, last_end = None, 0
    for sentence in reply.sentences if everywhere else ():
        if "\n\n" in reply.text[last_end : sentence[0]] or not last_end:
            subject = next(iter(everywhere)) if len(everywhere) == 1 and not last_end else None
        last_end = sentence[1]
        if _OF_OTHERS.search(reply.text[slice(*sentence)].lower()):
            subject = None
            continue
        within = [span for span, _ in named if sentence[0] <= span[0] < sentence[1]]
        if any(_JOINED.fullmatch(reply.text, one[1], other[0]) for one, other in pairwise(within)):
            subject = None
            continue
        for start, end in clause_spans(reply.text, sentence):
            if names := {name for span, name in named if start <= span[0] < end}:
                subject = names.pop() if len(names) == 1 else None
            elif start == sentence[0] and within:
                subject = None  # "At $59, order A-1002 is the larger"
            if subject:
                yield (start, end), subject


def _owner(
    check: str, words: str, named: list[Record], records: list[Record], evidence: Evidence
) -> str | None:
    """The field of a like record that has the value, if nothing that belongs to the named one does."""
    own = [record.whole for record in named]
    for record in named:
        parent = record.parent
        while parent:
            own += parent.scalars.values()
            parent = parent.parent
    if any(_has(source, check, words) for source in (*own, *evidence.user_words)) or _is_total(words, own):
        return None
    if check != "status" and any(_has(source, check, words) for source in evidence.instructions):
        return None
    for record in records:
        for path, source in record.scalars.items():
            is_alike = any(
                path in each.scalars
                and 2 * len(each.fields.keys() & record.fields.keys()) > len(record.fields)
                for each in named
            )
            if is_alike and _is_one_value(source.text, check) and _has(source, check, words):
                return f"the {path} of {record.names[0]}"
    return None


def _is_one_value(field: str, check: str) -> bool:
    """Whether the field is the value, and not a text or a code that happens to have it inside."""
    return _AMOUNT.fullmatch(field) is not None if check == "unsupported_number" else len(field) < 40


def _has(source: Source, check: str, words: str) -> bool:
    if check == "unsupported_date":
        days = [day for date in dates_in(words) for day in date.readings]
        if any(day[1:] == known[1:] for day in days for known in source.days):
            return True
        return any(minute in source.minutes for time in times_in(words) for minute in time.readings)
    if check == "unsupported_number":
        with suppress(IndexError):
            number = numbers_in(words)[0]
            return holds(source.values, abs(float(number.value)), float(number.unit) / 2)
    return words in source.lowered


def _is_total(words: str, own: list[Source]) -> bool:
    """Whether it counts or adds up something in the record."""
    value = next((float(number.value) for number in numbers_in(words)), None)
    totals = (total for source in own for total in (*source.counts, *source.summary.values()))
    return value is not None and any(abs(total - value) < 0.005 for total in totals)
