"""Finds the phone numbers of a log, by their shape and the words or keys beside them.

They are masked only in what is made from logs. Order ids and amounts look much the same, so the whole trace
decides: a number that is called a phone anywhere is one, and else one that is called an id or a sum is not.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import unquote

from evalkit.secrets.placeholders import unescape
from evalkit.text.regexes import lazy_regex

# Each way that a number is written, with the digits that stand for all of them.
Phones = dict[str, str]
_Evidence = Literal["phone", "other", "shape", "none"]

_FEWEST_DIGITS, _MOST_DIGITS = 7, 15
_LONGEST_LABEL = 48
_NARROW = str.maketrans("０１２３４５６７８９＋（）－–\u2011\u00a0\u2009\u202f\u3000", "0123456789+()---    ")
_MANY_DIGITS = lazy_regex(r"\d(?:\D{0,2}\d){6}")
_START = r"(?<![A-Za-z\d])(?:(?<![A-Za-z\d][-_])|(?<=(?i:tel|one|ile)[-_]))(?<!\d\.)"
_END = r"(?![A-Za-wyz\d]|[-.]\d)"
_SHAPE = lazy_regex(
    rf"""(?x)(?:{_START}|(?=\+)(?<!\d))(?:
      (?:(?:\(\+?86\)|(?:\+|00)?86)[ -]?)? 1[3-9]\d (?:[ -]?\d{{4}}[ -]?\d{{4}}|\d?[ -]\d{{3}}[ -]\d{{4,5}})
    | (?:\+?1[ .-]?)? (?:\(\d{{3}}\)[ -]?|[2-9]\d\d[ .-]) \d{{3}}[ .-]\d{{4}}
    | \+1[ -]?\d{{10}}
    | (?:\+[2-9]|\(\+[1-9]\d{{0,2}}\)) (?!\d+\.\d\d?\b(?!\.\d)) (?:[ .-]?(?:\d|\(\d{{1,4}}\))){{8,14}}
    | (?:0\d{{2,3}}-|\(0\d{{2,3}}\)[ ]?) \d{{7,8}}
    ){_END}""",
    re.ASCII,
)
_ANY_NUMBER = lazy_regex(
    rf"{_START}(?!\d{{4}}[-.]\d\d?[-.]\d\d?\b)"
    rf"\+?(?:\(\d{{1,5}}\) ?)?\d{{1,15}}(?:[ .-]\d{{2,8}}){{0,4}}{_END}",
    re.ASCII,
)
_WORD_BREAK = lazy_regex(r"_|(?<=[a-z]{2})(?=[A-Z])")
# What may stand between a label and its number.
_GAP = r"(?:numbers?|num|no|ids?|is|was|of|号码?|是|为|[\s.:：=#\"'\\*\[(（>|])*$"
_PHONE_LABEL = lazy_regex(
    r"(?:(?<![a-z])(?:(?:tele|cell)?phones?|tel|mobile|cell|fax|msisdn|whats ?app|caller|dial|call(?! id)"
    r"|(?:call|text|reach|contact) (?:me|us|him|her)(?: back)?|(?:my|contact|callback) number)"
    r"(?: (?:at|on|to))?"
    rf"|手机|电话|座机|联系方式|拨打|致电|回电){_GAP}"
)
_ID_LABEL = lazy_regex(
    r"(?:(?<![a-z])(?:orders?|invoice|tracking|ticket|booking|transaction|ref|reference|serial|sku|part|timestamp"
    r"|(?<!user )(?<!customer )(?<!account )(?<!member )(?<!contact )(?<!login )id)"
    rf"|[订运工]单|单号|编号|流水号|快递号|序列号|发票|时间戳){_GAP}"
)
_AMOUNT_LABEL = lazy_regex(
    rf"(?:(?<![a-z])(?:amount|total|price|balance|revenue|usd|cny|rmb)|[金余总]额|价格|[合总共]计|[$¥￥€£]){_GAP}"
)
_UNIT = lazy_regex(r"(?i) ?(?:[元円]|美元|(?:dollars|yuan|usd|cny|rmb|eur|bytes)\b)")
_ID_AFTER = lazy_regex(r"(?:这个|这笔|号)[订运工]单(?!号)")
_AND = lazy_regex(r" ?(?:[、和或/]|and|or) ?")


def find_phones(*values: Any) -> Phones:
    """The phone numbers of JSON values that belong together, such as a trace."""
    found = {each for key, text in _texts(values) for each in _numbers_in(text, key)}
    others = {_digits(spelled) for spelled, evidence in found if evidence == "other"}
    sure = {
        _digits(spelled)
        for spelled, evidence in found
        if evidence == "phone" or (evidence == "shape" and _digits(spelled) not in others)
    }
    # A number is the same with its country code and without.
    whole = {
        short: digits for digits in sorted(sure, key=lambda d: (len(d), d)) for short in _shorter(digits)
    }
    phones: Phones = {}
    for spelled, _ in sorted(found):
        digits = _digits(spelled)
        if same := whole.get(digits) or next((whole[d] for d in _shorter(digits) if d in sure), None):
            phones[spelled] = same
    return phones


def phones_within(phones: Phones, value: Any) -> Phones:
    """Those that this value holds, each with all its spellings."""
    held = {phones.get(spelled) for key, text in _texts(value) for spelled, _ in _numbers_in(text, key)}
    return {spelled: digits for spelled, digits in phones.items() if digits in held}


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text or whole number with enough digits, unescaped, after the key that it stands under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(name)
            yield from _texts(item, key if name in ("number", "value") and key else str(name))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, str) or type(value) is int:
        text = unescape(unescape(str(value)))
        if _MANY_DIGITS.search(text):
            yield key, unquote(text)


def _numbers_in(text: str, key: str) -> Iterator[tuple[str, _Evidence]]:
    """Each number that is long enough, as it is written, and what speaks for its being a phone."""
    narrow = text.translate(_NARROW)
    shaped = {found.span() for found in _SHAPE.finditer(narrow)}
    rest = _SHAPE.sub(lambda found: "\n" * len(found[0]), narrow)
    last, label = 0, f"{key}: "
    for start, end in sorted((*shaped, *(found.span() for found in _ANY_NUMBER.finditer(rest)))):
        if not _FEWEST_DIGITS <= len(_digits(text[start:end])) <= _MOST_DIGITS:
            continue
        if not (last and _AND.fullmatch(narrow, last, start)):
            label = ("" if last else f"{key}: ") + narrow[max(last, start - _LONGEST_LABEL) : start]
            label = _WORD_BREAK.sub(" ", label).lower()
        last = end
        evidence: _Evidence = "shape" if (start, end) in shaped else "none"
        if _UNIT.match(narrow, end) or _AMOUNT_LABEL.search(label):
            evidence = "other"
        elif _PHONE_LABEL.search(label) or (evidence == "shape" and narrow[start] in "+("):
            evidence = "phone"
        elif _ID_LABEL.search(label) or _ID_AFTER.match(narrow, end):
            evidence = "other"
        yield text[start:end], evidence


def _digits(spelled: str) -> str:
    return re.sub(r"\(0\)|\D", "", spelled.translate(_NARROW)).lstrip("0")


def _shorter(digits: str) -> list[str]:
    """The digits as they are, and without a country code of each length."""
    return [digits[cut:] for cut in range(4) if len(digits) - cut >= _FEWEST_DIGITS]
