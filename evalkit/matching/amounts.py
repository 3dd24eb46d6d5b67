"""The amounts that a text states: its numbers, each read whole, without those that only label something."""

import re
import unicodedata
from decimal import Decimal

from evalkit.matching.characters import drop_invisible
from evalkit.matching.markdown import strip_markdown
from evalkit.matching.non_amounts import blank_codes, blank_moments
from evalkit.matching.notation import as_decimals, join_groups
from evalkit.matching.numbering import blank_citations, blank_list_markers
from evalkit.matching.numbers import narrow, numbers_in

# An em dash is left alone: before a number it is a pause, and not a minus sign.
_SIGNS = str.maketrans("‒–﹣⁄∕", "---//")
# What Markdown would lose: LaTeX's spaces, a raised number, a link that is a citation, and a heading's mark.
_KEPT_FROM_MARKDOWN = [
    (re.compile(r"\\!"), ""),
    (re.compile(r"\{,\}"), ","),
    (re.compile(r"\\[,;: ]"), "\u2009"),
    (re.compile(r"<sup>\[?([-\d, ]{1,20})\]?</sup>"), r"^{\1}"),
    (re.compile(r"(\[\d{1,2}\])\]?\((?:https?:|#)[^()\s]*+\)"), r"\1"),
    (re.compile(r"^ {0,3}#{1,6} ", re.MULTILINE), "§"),
]
_LONE_DIGIT = "[零〇一二两三四五六七八九十]"
# Elsewhere these are mostly a pronoun, or part of a word.
_STATED_NUMERAL = re.compile(rf"(?:\A\W*+|[是为共:]|等于)({_LONE_DIGIT})(?=[。.!]|\W*+\Z)")
_STATED_ONE = re.compile(r"(?:\A\W*+|\b(?:is|exactly) |: )one(?=[.!]|\W*+\Z)", re.IGNORECASE)
_POSSIBLE_ONE = re.compile(
    r"(?<!no )(?<!the )(?<!this )(?<!that )(?<!which )(?<![\w-])one\b(?!-| of | moment| hundred| thousand)",
    re.IGNORECASE,
)


def amounts_in(text: str) -> list[Decimal]:
    """The amounts in the likeliest reading of the text."""
    return _read(_plain(text), doubtful=False)


def possible_amounts_in(text: str) -> set[Decimal]:
    """The amounts in any reading, where the text leaves it open: `12 500`, `5/20` or `3点`."""
    plain = _plain(text)
    return {*_read(plain, doubtful=False), *_read(plain, doubtful=True)}


def _plain(text: str) -> str:
    text = drop_invisible(text)
    for pattern, replacement in _KEPT_FROM_MARKDOWN:
        text = pattern.sub(replacement, text)
    return narrow(strip_markdown(text)).translate(_SIGNS).replace("\u2009", " ").strip()


def _read(text: str, *, doubtful: bool) -> list[Decimal]:
    """With `doubtful`, each step takes the less likely of two readings."""
    if len(text) == 1 and unicodedata.category(text) in ("No", "Nl"):
        return [Decimal(f"{unicodedata.numeric(text):.15g}")]
    unnumbered = blank_list_markers(blank_citations(text, doubtful), doubtful)
    # An answer that is nothing but `[2]` or `(3)` cites and lists nothing.
    if any(map(str.isalnum, unnumbered)):
        text = unnumbered
    text = blank_moments(blank_codes(text), doubtful)
    text = as_decimals(join_groups(text, doubtful), doubtful)
    amounts = [number.value for number in numbers_in(_STATED_NUMERAL.sub(r" \1个", text))]
    if _STATED_ONE.search(text) or (doubtful and _POSSIBLE_ONE.search(text)):
        amounts.append(Decimal(1))
    return amounts
