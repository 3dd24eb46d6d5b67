"""Differences between characters, and between spaces, that a reader does not notice."""

import re
import unicodedata

# Zero-width characters, the soft hyphen, direction marks, fillers, variation selectors and tags.
_INVISIBLE_RANGES = (
    r"\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef"
)
_INVISIBLE = re.compile(f"[{_INVISIBLE_RANGES}]+")
_BLANK = re.compile(rf"[\s{_INVISIBLE_RANGES}]*+")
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
_POWER = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁹])")
_FRACTION = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞])")

# Han, kana and their punctuation: scripts that put no space between words.
CHINESE = r"[\u2e80-\u2fdf\u3001-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
_MARK = r"""[,;:!?()"']"""
_SPACE_BESIDE_CHINESE = re.compile(rf" (?:(?<={CHINESE} )|(?<={CHINESE}{_MARK} )|(?={_MARK}?{CHINESE}))")
_SPACES = re.compile(r"[^\S\n]+")


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def fold(text: str) -> str:
    """Without differences of case, character width and runs of space."""
    return " ".join(_plain_width(text).casefold().split())


def normalize(text: str) -> str:
    """With one kind of each character, single spaces, and no space beside Chinese. Case is kept."""
    return close_up_chinese(" ".join(unify_characters(text).split()))


def drop_invisible(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)


def unify_characters(text: str) -> str:
    """Without invisible characters, and with plain quotes, hyphens, spaces and character widths."""
    if text.isascii():
        return text
    return _plain_width(drop_invisible(text).translate(_PUNCTUATION)).translate(_PUNCTUATION)


def single_spaces(text: str) -> str:
    """With no run of spaces, and no space at the end of a line or around the text."""
    return "\n".join(_SPACES.sub(" ", line).strip() for line in text.strip().split("\n"))


def close_up_chinese(text: str) -> str:
    """Without the single spaces beside Chinese."""
    return text if text.isascii() else _SPACE_BESIDE_CHINESE.sub("", text)


def _plain_width(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", _FRACTION.sub(" ", _POWER.sub("^", text)))
