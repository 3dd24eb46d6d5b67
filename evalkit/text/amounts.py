"""Reads the amounts that a text states, with fractions, powers and groups of thousands read whole."""

import re
import unicodedata
from decimal import Context, Decimal
from math import gcd

from evalkit.text.non_amounts import (
    BLANK,
    blank_citations,
    blank_codes,
    blank_dates_and_times,
    blank_list_markers,
)
from evalkit.text.numbers import numbers_in, to_half_width
from evalkit.text.plain import drop_invisible, strip_markdown
from evalkit.text.regexes import lazy_regex

# An em dash is left alone: before a number it is a pause, and not a minus sign.
_SIGNS = str.maketrans("‒–﹣⁄∕", "---//")
# What Markdown would lose: LaTeX's spaces, a raised number, a link that is a citation, and a heading's mark.
_KEPT_FROM_MARKDOWN = [
    (lazy_regex(r"\\!"), ""),
    (lazy_regex(r"\{,\}"), ","),
    (lazy_regex(r"\\[,;: ]"), "\u2009"),
    (lazy_regex(r"<sup>\[?([-\d, ]{1,20})\]?</sup>"), r"^{\1}"),
    (lazy_regex(r"(\[\d{1,2}\])\]?\((?:https?:|#)[^()\s]*+\)"), r"\1"),
    (lazy_regex(r"^ {0,3}#{1,6} ", re.MULTILINE), "§"),
]
_LONE_DIGIT = "[零〇一二两三四五六七八九十]"
# Elsewhere these are mostly a pronoun, or part of a word.
_STATED_NUMERAL = lazy_regex(rf"(?:\A\W*+|[是为共:]|等于)({_LONE_DIGIT})(?=[。.!]|\W*+\Z)")
_STATED_ONE = lazy_regex(r"(?:\A\W*+|\b(?:is|exactly) |: )one(?=[.!]|\W*+\Z)", re.IGNORECASE)
_POSSIBLE_ONE = lazy_regex(
    r"(?<!no )(?<!the )(?<!this )(?<!that )(?<!which )(?<![\w-])one\b(?!-| of | moment| hundred| thousand)",
    re.IGNORECASE,
)

# As many digits as a float holds, so that 1/3 is the 0.3333333333333333 of a case.
_FLOAT = Context(prec=15)
_START = r"(?<![\w.])"

_LOOSE_GROUPS = lazy_regex(
    rf"{_START}(?<!\d,)[1-9]\d{{0,2}}(?P<mark>[ ，'])\d{{3}}(?:(?P=mark)\d{{3}})*(?!\d)", re.A
)
_LAKHS = lazy_regex(rf"{_START}(?<!,)\d\d?(?:,\d\d){{1,4}},\d{{3}}(?!,?\d)", re.A)
_DECIMAL_COMMA = lazy_regex(rf"{_START}(?<!,)(\d{{1,3}}(?:\.\d{{3}})++|\d++),(\d\d?)(?!,?\d)", re.A)
_MONEY_AFTER = lazy_regex(r"(?:\.\d+)? ?(?:[元块€]|[美欧日]元|euros?\b|EUR\b)")

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_EXPONENT = r"(?:\^[{(]?(?P<caret>[-+]?\d{1,3})(?![\d,])[})]?|(?P<raised>[⁻⁺]?[⁰¹²³⁴-⁹]{1,3}))"
_POWER = lazy_regex(
    rf"{_START}(?:(?P<factor>\d{{1,20}}(?:\.\d{{1,20}})?) ?(?:[×x*·⋅]|\\times|\\cdot) ?(?=10\D))?"
    rf"(?<!\d,)(?P<base>[1-9]\d{{0,2}}){_EXPONENT}",
    re.A,
)
_OTHER_SCRIPT = lazy_regex(r"[\^_]\{[-\d, ]{1,20}\}|\^-?\d++")

_LATEX_FRACTION = lazy_regex(
    r"\\[dtc]?frac ?(?:\{ ?(-?\d{1,15}) ?\}|(\d)) ?(?:\{ ?(\d{1,15}) ?\}|(\d))", re.A
)
_LATEX_COMMAND = lazy_regex(r"\\[A-Za-z]++")
_VULGAR_FRACTION = lazy_regex("[¼-¾⅐-⅞]")
_RAISED_FRACTION = lazy_regex("([⁰¹²³⁴-⁹]{1,3})/([₀-₉]{1,3})")
_NUMERAL = r"(?:\d{1,9}|[零一二两三四五六七八九十百千万]{1,9})"
_CHINESE_FRACTION = lazy_regex(rf"(?:({_NUMERAL})又)?(?!百分)({_NUMERAL})分之({_NUMERAL})", re.A)
_FRACTION = lazy_regex(
    rf"{_START}(?<!/)(?<!\d,)(?:(?P<whole>\d{{1,9}})(?: and |[ 又-]))?"
    r"(?P<top>\d{1,9})(?P<slash>[/⁄]| / )(?P<bottom>[1-9]\d{0,8})(?![\d/]|[.,]\d)",
    re.A,
)
_SCORE_BEFORE = lazy_regex(r"(?:\b(?:rat(?:ed|ing)|scored?)|[评得]分)\D{0,8}\Z", re.IGNORECASE)
_SCORE_AFTER = lazy_regex(r" ?(?:stars?\b|points\b|星|分(?!钟))")

_COUNT = r"(?:\d{1,3}|one|two|three|four|five|six|seven|eight|nine|ten)"
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_FRACTION_IN_WORDS = lazy_regex(
    rf"\b(?:({_COUNT}) and an? (half|quarter)"
    rf"|({_COUNT})(?:-| (?=\w++ of\b|half\b|thirds\b))({'|'.join(_PARTS)})s?)\b(?!-)",
    re.IGNORECASE | re.A,
)
_AND_A_HALF = lazy_regex(rf"({_NUMERAL})(?:个半|[天年岁斤倍]半(?![天年]))", re.A)
_YUAN_AND_JIAO = lazy_regex(
    rf"{_START}({_NUMERAL})[块元]([\d一二两三四五六七八九])(?:[毛角]|(?=[。，!]|\Z))", re.A
)


def amounts_in(text: str) -> list[Decimal]:
    """The amounts in the likeliest reading of the text."""
    return _read(_to_plain_text(text), unlikely=False)


def possible_amounts_in(text: str) -> set[Decimal]:
    """The amounts in any reading, where the text leaves it open: `12 500`, `5/20` or `3点`."""
    plain = _to_plain_text(text)
    return {*_read(plain, unlikely=False), *_read(plain, unlikely=True)}


def _to_plain_text(text: str) -> str:
    text = drop_invisible(text)
    for pattern, replacement in _KEPT_FROM_MARKDOWN:
        text = pattern.sub(replacement, text)
    return to_half_width(strip_markdown(text)).translate(_SIGNS).replace("\u2009", " ").strip()


def _read(text: str, *, unlikely: bool) -> list[Decimal]:
    """With `unlikely`, each step takes the less likely of two readings."""
    if len(text) == 1 and unicodedata.category(text) in ("No", "Nl"):
        return [Decimal(f"{unicodedata.numeric(text):.15g}")]
    unnumbered = blank_list_markers(blank_citations(text, unlikely), unlikely)
    # An answer that is nothing but `[2]` or `(3)` cites and lists nothing.
    if any(map(str.isalnum, unnumbered)):
        text = unnumbered
    text = blank_dates_and_times(blank_codes(text), unlikely)
    text = _to_decimals(_join_groups(text, unlikely), unlikely)
    amounts = [number.value for number in numbers_in(_STATED_NUMERAL.sub(r" \1个", text))]
    if _STATED_ONE.search(text) or (unlikely and _POSSIBLE_ONE.search(text)):
        amounts.append(Decimal(1))
    return amounts


def _join_groups(text: str, unlikely: bool) -> str:
    """`4，360元` and `12 000` are one number each. `12，345` and `59,90` are likelier two."""

    def join_loose(found: re.Match[str]) -> str:
        mark = found["mark"]
        is_likely = (
            mark == "'"
            or f"{mark}0" in found[0]
            or _MONEY_AFTER.match(text, found.end()) is not None
            or (mark == "，" and text.endswith(("¥", "$"), 0, found.start()))
        )
        return found[0].replace(mark, "") if is_likely or unlikely else found[0]

    def read_comma(found: re.Match[str]) -> str:
        is_likely = "." in found[1] or found.string.startswith(("€", " €"), found.end())
        return f"{found[1].replace('.', '')}.{found[2]}" if is_likely or unlikely else found[0]

    joined = _LOOSE_GROUPS.sub(join_loose, text)
    return _DECIMAL_COMMA.sub(read_comma, _LAKHS.sub(lambda found: found[0].replace(",", ""), joined))


def _to_decimals(text: str, unlikely: bool) -> str:
    text = _RAISED_FRACTION.sub(
        lambda found: _with_fraction_slash(found, unicodedata.normalize("NFKC", found[0])), text
    )
    text = _VULGAR_FRACTION.sub(
        lambda found: _with_fraction_slash(found, unicodedata.normalize("NFKC", found[0])), text
    )
    text = _LATEX_FRACTION.sub(
        lambda found: _with_fraction_slash(found, "⁄".join(filter(None, found.groups()))), text
    )
    text = _POWER.sub(lambda found: _power(found, unlikely), text)
    text = _LATEX_COMMAND.sub(" ", _OTHER_SCRIPT.sub(BLANK, text))
    text = _FRACTION.sub(lambda found: _fraction(found, unlikely), text)
    text = _CHINESE_FRACTION.sub(lambda found: _mixed(*map(_value, (found[1], found[3], found[2]))), text)
    text = _FRACTION_IN_WORDS.sub(_fraction_in_words, text)
    text = _AND_A_HALF.sub(lambda found: _mixed(_value(found[1]), 1, 2), text)
    return _YUAN_AND_JIAO.sub(lambda found: _mixed(_value(found[1]), _value(found[2]), 10), text)


def _with_fraction_slash(found: re.Match[str], fraction: str) -> str:
    """A fraction with the fraction slash, set apart from any word or whole number before it."""
    follows_word = found.string[found.start() - 1 : found.start()].isalnum()
    return " " * follows_word + fraction.replace("/", "⁄")


def _power(found: re.Match[str], unlikely: bool) -> str:
    base, exponent = Decimal(found["base"]), int(found["caret"] or found["raised"].translate(_RAISED))
    power = f"{Decimal(found['factor'] or 1) * base**exponent:f}"
    # A raised digit after a number may be a footnote.
    if found["raised"] and not found["factor"]:
        return power if (base == 10) != unlikely else found["base"]
    return power


def _fraction(found: re.Match[str], unlikely: bool) -> str:
    whole, top, bottom = int(found["whole"] or 0), int(found["top"]), int(found["bottom"])
    if found["slash"] != "⁄":
        is_common = top < bottom and bottom in (2, 3, 4, 8, 16) and gcd(top, bottom) == 1
        if _is_pair(found, top, bottom) or (found["slash"] == " / " and not is_common):
            return f"{found[0]} {_mixed(0, top, bottom)}" if unlikely else found[0]
        if unlikely and not is_common:
            return found[0]  # 12/20 may be twelve of twenty
    if found["whole"] and top >= bottom:
        return f"{whole} {_mixed(0, top, bottom)}"
    return _mixed(whole, top, bottom)


def _is_pair(found: re.Match[str], top: int, bottom: int) -> bool:
    """Whether the slash parts two numbers: a score and its scale, a price and its count, or two years."""
    text, (start, end) = found.string, found.span()
    is_score = _SCORE_BEFORE.search(text, max(0, start - 16), start) or _SCORE_AFTER.match(text, end)
    is_price = text.endswith(tuple("$€£¥"), 0, start) and not text.startswith("$", end)
    return bool(is_score) or is_price or min(top, bottom) > 1000


def _fraction_in_words(found: re.Match[str]) -> str:
    whole, top = (_value(found[1]), 1) if found[1] else (0, _value(found[3]))
    return _mixed(whole, top, _PARTS[(found[2] or found[4]).lower()])


def _mixed(whole: int, top: int, bottom: int) -> str:
    return f"{_FLOAT.divide(whole * bottom + top, bottom):f}" if bottom else BLANK


def _value(numeral: str | None) -> int:
    """A whole number in digits, in Chinese or in one English word. None is 0."""
    if numeral and numeral.lower() == "one":
        return 1
    written = f"一{numeral}" if numeral in ("百", "千", "万") else numeral or "0"
    return next((int(number.value) for number in numbers_in(f"{written}个")), 0)
