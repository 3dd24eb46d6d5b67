"""Finds numbers in digits or in words, in English or Chinese."""

import re
from decimal import Decimal
from typing import NamedTuple

from evalkit.text.regexes import lazy_regex


class Number(NamedTuple):
    value: Decimal
    span: tuple[int, int]
    # What the last digit is worth: 0.01 for `59.90`, 1000 for `1.2万`.
    unit: Decimal = Decimal(1)


# Thousands that are parted by a thin or no-break space, or by a full-width comma among full-width digits.
_WIDE_SEPARATOR = lazy_regex(
    r"(?<=\d)(?<!\d{4})(?:[\u00a0\u2007\u2009\u200a\u202f](?=\d{3}(?!\d))|，(?=[０-９]{3}(?!\d)))"
)
# Any other full-width comma stays as it is: between digits it mostly parts two clauses.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"} | {
    ord(wide): ord(plain) for wide, plain in zip("−‐‑’￥￡\u3000\u00a0\u202f", "---'¥£   ", strict=True)
}

_HAN_DIGITS = {
    digit: value
    for digits in ("零一二三四五六七八九", "〇壹贰叁肆伍陆柒捌玖")
    for value, digit in enumerate(digits)
} | {"两": 2, "兩": 2}
_HAN_POWERS = {
    power: 10**exponent
    for exponent, powers in ((1, "十拾"), (2, "百佰"), (3, "千仟"), (4, "万萬"), (8, "亿億"))
    for power in powers
}
_HAN_DIGIT = f"[{''.join(_HAN_DIGITS)}]"
# 千 also begins the names of units: 5千克 is five kilograms.
_HAN_POWER = f"(?!千[克米瓦卡]|百分)[{''.join(_HAN_POWERS)}]"
# Alone, a numeral is often part of a word (一下, 十分, 三明治). Before one of these it counts something.
_MEASURE = lazy_regex(
    "[个個件元块塊圆天日号年月周岁次人位名张張条條笔筆份台本只间家辆瓶杯箱包套双页倍折度米克斤吨秒晚票单项种%]"
    "|小时|分钟|公[里斤]|千[克米瓦卡]|美元|欧元"
)

_UNITS_IN_WORDS = "zero one two three four five six seven eight nine"
_TEENS_IN_WORDS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS_IN_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(f"{_UNITS_IN_WORDS} {_TEENS_IN_WORDS}".split())} | {
    word: 10 * value for value, word in enumerate(_TENS_IN_WORDS.split(), 2)
}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SHORT_SCALES = {"k": 10**3, "K": 10**3, "m": 10**6, "M": 10**6, "B": 10**9, "bn": 10**9}
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
_SCALE = "|".join(_SCALES)

# What parts thousands: a comma, or LaTeX's `{,}` and `\,`.
_SEPARATOR = r"\{,\}|\\{0,2},"
_DIGITS = rf"(?:\d{{1,3}}(?:(?:{_SEPARATOR})\d{{3}}(?!\d))++|\d++)(?:\.\d++)?+"
_NUMBER = lazy_regex(
    rf"""
    # Dates, times, versions and codes hold digits, but state no number.
      \d{{4}}[-/]\d\d?[-/]\d\d?(?!\d) | \d\d?/\d\d?/\d{{4}} | \d\d?(?::\d\d)++(?!\d) | \d++(?:\.\d++){{2,}}
    | (?P<minus>(?<![A-Za-z\d)-])(?<!\d[%\u4e00-\u9fff])-|负|零下)?
      (?: (?P<mixed>(?:{_DIGITS}\ ?(?:{_HAN_POWER}){{1,2}}零?){{1,6}}(?:\d++(?![.\d]))?)
        | (?P<currency>[$€£¥]|(?:USD|EUR|GBP|RMB|CNY|JPY)(?=\d))?
          (?P<digits>(?:{_DIGITS}|(?<![\w.])\.\d++)(?:[eE][-+]?\d\d?(?!\w))?)
          (?:\ (?P<scale>(?i:{_SCALE}))\b | (?P<short>bn|[kKmMB])\b)?
        | (?P<percent>百分之)?
          (?P<han>(?:{_HAN_DIGIT}|[十拾])(?:{_HAN_DIGIT}|{_HAN_POWER}){{0,24}}
                  (?:点{_HAN_DIGIT}{{1,8}}(?![十刻分])[万亿]?)?))
    | (?P<words>\b(?i:(?:{_WORD})(?:(?:[ -]|(?<=[dn])\ and\ )(?:{_WORD}|{_SCALE})\b){{0,12}})\b)
    | [A-Za-z]++(?:[-_]?\d[A-Za-z\d]*+(?:\.\d++)*+)*+
    """,
    re.VERBOSE | re.ASCII,
)
_HAN_TOKEN = lazy_regex(rf"{_DIGITS}|\S")
_FIELD_END = lazy_regex(r'"(?:: ?|, ?"|)|, "|[][{}\n]')
_PLAIN = lazy_regex(r"\d+(?:\.\d+)?", re.ASCII)
_TIGHT_LIST = lazy_regex(r"\[(\d++(?:\.\d++)?(?:,\d++(?:\.\d++)?)++)\]", re.ASCII)
_LETTERS = lazy_regex("[A-Za-z]+")


def to_half_width(text: str) -> str:
    """Full-width letters, digits and signs as ASCII. Offsets into the result hold for `text` too."""
    return text if text.isascii() else _WIDE_SEPARATOR.sub(",", text).translate(_NARROW)


def numbers_in(text: str) -> list[Number]:
    """Each number whole and with its sign: `120`, `-12` and `3.12` do not hold 12, and `共12元` does."""
    numbers: list[Number] = []
    for match in _NUMBER.finditer(to_half_width(text)):
        if match.lastgroup is None:
            continue
        if match["words"]:
            numbers += _in_words(match)
        elif number := _in_digits(match) if match["digits"] else _in_chinese(match):
            numbers.append(number._replace(value=number.value.copy_negate()) if match["minus"] else number)
    return numbers


def values_in(text: str) -> set[float]:
    """The size of every number, without its sign or place. Quick on a long text that repeats itself."""
    distinct = set(_FIELD_END.split(to_half_width(text).replace("{,}", ",")))
    plain = set(filter(_PLAIN.fullmatch, distinct))
    # A JSON list written without spaces reads as thousands too: [120,350].
    plain.update(item for items in _TIGHT_LIST.findall(text) for item in items.split(","))
    rest = numbers_in("\n".join(distinct - plain))
    return {float(item) for item in plain} | {abs(float(number.value)) for number in rest}


def _in_digits(match: re.Match[str]) -> Number:
    value = _decimal(match["digits"])
    start, end = match.span("digits")
    scale = 1
    if match["scale"]:
        scale, end = _SCALES[match["scale"].lower()], match.end()
    elif match["short"] and (match["currency"] or match["short"] == "k"):
        # Without a currency, 5m is a length and 12B a seat.
        scale, end = _SHORT_SCALES[match["short"]], match.end()
    span = (match.start() if match["minus"] else start, end)
    return Number(value if scale == 1 else value * scale, span, _last_place(value) * scale)


def _decimal(digits: str) -> Decimal:
    return Decimal(re.sub(_SEPARATOR, "", digits) if "," in digits else digits)


def _last_place(value: Decimal) -> Decimal:
    return Decimal((0, (1,), int(value.as_tuple().exponent)))


def _in_chinese(match: re.Match[str]) -> Number | None:
    written = match["mixed"] or match["han"]
    is_compound = len(written) > 1 and ("点" in written or not _HAN_POWERS.keys().isdisjoint(written))
    if not (is_compound or match["percent"] or _MEASURE.match(match.string, match.end())):
        return None
    whole, _, fraction = written.partition("点")
    if len(whole) == 2 and _HAN_POWERS.keys().isdisjoint(whole):
        return None  # 两三天 is "two or three days"
    value, unit = _chinese_whole(whole)
    if fraction:
        places = "".join(str(_HAN_DIGITS[digit]) for digit in fraction if digit in _HAN_DIGITS)
        scale = _HAN_POWERS.get(fraction[-1], 1)
        value, unit = (value + Decimal(f"0.{places}")) * scale, Decimal(scale).scaleb(-len(places))
    return Number(value, match.span(), unit)


def _chinese_whole(written: str) -> tuple[Decimal, Decimal]:
    """The value and unit of `一万二千`, `1.2万`, `三百五` or `二〇二四`."""
    terms: list[Decimal] = []
    pending = Decimal(0)
    power = 1
    tokens = _HAN_TOKEN.findall(written)
    for token in tokens:
        if token in _HAN_POWERS:
            power = _HAN_POWERS[token]
            # A power multiplies all the smaller terms before it: 三千五百万.
            while terms and terms[-1] < power:
                pending += terms.pop()
            terms.append((pending or Decimal(1)) * power)
            pending = Decimal(0)
        else:
            pending = pending * 10 + (_HAN_DIGITS[token] if token in _HAN_DIGITS else _decimal(token))
    if tokens[-1] in _HAN_POWERS:
        last_digits = next((token for token in reversed(tokens) if token[0].isdecimal()), "1")
        return sum(terms, pending), _last_place(_decimal(last_digits)) * power
    # A lone digit straight after a power stands one place below it: 三百五 is 350.
    unit = Decimal(power // 10 if len(tokens) > 1 and tokens[-2] in _HAN_POWERS and pending < 10 else 1)
    return sum(terms, pending * unit), unit


def _in_words(match: re.Match[str]) -> list[Number]:
    """A run of number words, which may be several numbers: `two three-night stays`."""
    numbers: list[Number] = []
    terms: list[int] = []
    start = 0
    for found in _LETTERS.finditer(match.string, *match.span()):
        word = found[0].lower()
        if word == "and":
            continue
        if word in _SCALES:
            smaller = sum(term for term in terms if term < _SCALES[word])
            terms = [*(term for term in terms if term >= _SCALES[word]), (smaller or 1) * _SCALES[word]]
            numbers.pop()
        elif terms and (terms[-1] >= 100 or (terms[-1] >= 20 and _WORDS[word] < 10)):
            terms.append(_WORDS[word])
            numbers.pop()
        else:
            terms, start = [_WORDS[word]], found.start()
        numbers.append(Number(Decimal(sum(terms)), (start, found.end()), Decimal(_SCALES.get(word, 1))))
    # Alone, "one" is mostly a pronoun.
    return [number for number in numbers if number.value != 1]
