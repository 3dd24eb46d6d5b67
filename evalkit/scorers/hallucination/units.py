"""What a number measures or counts, so that 60 dollars does not bear out 60 days."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evalkit.scorers.hallucination.terms import STOP_WORDS, stem
from evalkit.text.dates import Span
from evalkit.text.numbers import numbers_in
from evalkit.text.regexes import lazy_regex

# Each unit's spellings, its dimension, and its size in that dimension.
_UNITS = {
    "second": ("seconds?|secs?|秒", "time", 1 / 86400),
    "minute": ("minutes?|mins?|分钟", "time", 1 / 1440),
    "hour": ("hours?|hrs?|个?(?:小时|钟头)", "time", 1 / 24),
    "day": ("(?:(?:business|working|calendar|full) )?days?|nights?|个?(?:工作|自然)日|[天日晚]", "time", 1),
    "week": ("weeks?|个?(?:周(?![岁年])|星期)", "time", 7),
    "month": ("months?|个月", "time", 30.4),
    "year": ("years?|yrs?|周?[年岁]", "time", 365),
    "percent": ("%|per ?cent|个百分点", "share", 1),
    "dollar": (r"\$|dollars?|usd|美[元金]", "dollar", 1),
    "euro": ("€|euros?|eur|欧元", "euro", 1),
    "sterling": ("£|gbp|英镑", "sterling", 1),
    "yuan": ("¥|yuan|rmb|cny|jpy|yen|日?元|块钱", "yuan", 1),
    "gram": ("g|grams?|克", "mass", 1),
    "milligram": ("mg|milligrams?|毫克", "mass", 0.001),
    "kilogram": ("kgs?|kilo(?:gram)?s?|公斤|千克", "mass", 1000),
    "pound": ("lbs?|磅", "mass", 453.6),
    "millimetre": ("mm|毫米", "length", 0.001),
    "centimetre": ("cm|厘米", "length", 0.01),
    "metre": ("met(?:er|re)s?|米", "length", 1),
    "kilometre": ("km|kilomet(?:er|re)s?|公里|千米", "length", 1000),
    "mile": ("miles?|英里", "length", 1609),
    "megabyte": ("mb|megabytes?", "data", 1),
    "gigabyte": ("gb|gigabytes?", "data", 1012),
    "terabyte": ("tb|terabytes?", "data", 1012**2),
}
_UNIT = "|".join(f"(?P<{name}>{spellings})" for name, (spellings, _, _) in _UNITS.items())
# The first number of a range has the unit of the second.
_AFTER = lazy_regex(
    rf"(?: ?(?:[-–~至到]|to|or) ?[\d.,]++)?[+多余]?[* -]{{0,3}}"
    rf"(?:(?:{_UNIT})(?![a-z])|(?P<noun>[a-z]{{3,}}+|[个件次人位名张条笔份台本只间家辆倍折项种]))",
    re.IGNORECASE,
)
_BEFORE = lazy_regex(r"(?:(?P<dollar>\$|USD)|(?P<euro>€|EUR)|(?P<sterling>£|GBP)|(?P<yuan>¥|RMB|CNY)) ?\Z")


class Measure(NamedTuple):
    value: float
    # One of the known units, or else the noun that it counts, or nothing.
    unit: str
    span: Span


def measures_in(text: str) -> list[Measure]:
    return [Measure(abs(float(each.value)), unit_at(text, each.span), each.span) for each in numbers_in(text)]


def unit_at(text: str, span: Span) -> str:
    if text.startswith("百分之", span[0]):
        return "percent"
    found = _BEFORE.search(text, max(0, span[0] - 4), span[0]) or _AFTER.match(text, span[1])
    if found is None or (noun := found.groupdict().get("noun")) in STOP_WORDS:
        return ""
    return f"{stem(noun.lower())} (counted)" if noun else found.lastgroup or ""


def is_unit(unit: str) -> bool:
    return unit in _UNITS


def conversions(value: float, unit: str) -> Iterator[tuple[str, float]]:
    """The same amount in each other unit of its dimension, as 2 weeks are 14 days."""
    _, dimension, size = _UNITS.get(unit, ("", "", 0))
    for other, (_, other_dimension, other_size) in _UNITS.items():
        if other_dimension == dimension and other != unit:
            yield other, value * size / other_size
