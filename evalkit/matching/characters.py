"""Removes differences that a reader does not notice: character widths, kinds of quote, invisible marks."""

import unicodedata

from evalkit.text.regexes import lazy_regex

# Zero-width characters, the soft hyphen, direction marks, fillers, variation selectors and tags.
_INVISIBLE_RANGES = (
    r"\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef"
)
_INVISIBLE = lazy_regex(f"[{_INVISIBLE_RANGES}]+")
_BLANK = lazy_regex(rf"[\s{_INVISIBLE_RANGES}]*+")
_PUNCTUATION = {
    ord(variant): plain
    for plain, variants in (
        ("'", "‘’‚‛ʼ′´‹›"),
        ('"', "“”„‟″«»「」『』｢｣〝〞〟"),
        ("-", "‐‑‒–—―−⁃﹘"),
        ("/", "⁄∕"),
        ("\n", "\u0085\u2028\u2029"),
    )
    for variant in variants
}
# NFKC alone would make 102 of 10², and 11/2 of 1½.
_POWER = lazy_regex("(?<=[0-9])(?=[⁰¹²³⁴-⁹])")
_FRACTION = lazy_regex("(?<=[0-9])(?=[¼-¾⅐-⅞])")

# Han, kana and their punctuation: scripts that put no space between words.
CHINESE = r"[\u2e80-\u2fdf\u3001-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
_MARK = r"""[,;:!?()"']"""
_SPACE_BESIDE_CHINESE = lazy_regex(rf" (?:(?<={CHINESE} )|(?<={CHINESE}{_MARK} )|(?={_MARK}?{CHINESE}))")
_SPACES = lazy_regex(r"[^\S\n]+")


def is_blank(text: str) -> bool:
    return not text.strip() if text.isascii() else _BLANK.fullmatch(text) is not None


def fold(text: str) -> str:
    """Remove differences of case, character width and spacing."""
    return " ".join(_plain_width(text).casefold().split())


def normalize(text: str) -> str:
    """Unify characters and spacing, and drop the spaces beside Chinese. Case is kept."""
    return close_up_chinese(" ".join(unify_characters(text).split()))


def drop_invisible(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)


def unify_characters(text: str) -> str:
    """Drop invisible characters, and make quotes, hyphens, spaces and character widths plain."""
    if text.isascii():
        return text
    return _plain_width(drop_invisible(text).translate(_PUNCTUATION)).translate(_PUNCTUATION)


def single_spaces(text: str) -> str:
    """Collapse runs of spaces, and strip each line and the whole text."""
    return "\n".join(_SPACES.sub(" ", line).strip() for line in text.strip().split("\n"))


def close_up_chinese(text: str) -> str:
    """Drop the single spaces beside Chinese."""
    return text if text.isascii() else _SPACE_BESIDE_CHINESE.sub("", text)


def _plain_width(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", _FRACTION.sub(" ", _POWER.sub("^", text)))
