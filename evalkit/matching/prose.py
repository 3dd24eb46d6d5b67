"""Compares and searches text as a person reads it, ignoring Markdown, character widths and spacing."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from evalkit.matching.patterns import has_match
from evalkit.text.plain import (
    CHINESE,
    close_up_chinese,
    drop_invisible,
    fold,
    normalize,
    single_spaces,
    strip_emphasis,
    strip_markdown,
    unify_characters,
)
from evalkit.text.regexes import lazy_regex

_CODE = r"\\(?:[nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
_MEMBER = lazy_regex(rf"{_CODE}|\\?.", re.DOTALL)
_MULTILINE = lazy_regex(r"\(\?[a-z]*m")
_PART = lazy_regex(
    rf"""
      (?P<set>\[\^?+\]?+(?:\\.|[^\]\\])*+\])
    | {_CODE}
    | (?P<syntax>\\N\{{[^}}]*+\}} | \\[A-Za-z0-9] | \{{[\d,]++\}} | [.^$*+?|)]
        | \((?:\?(?:P<\w++>|P=\w++|<?[=!]|[a-zA-Z-]*+[:)]|>))? )
    | \\?(?P<literal>.)
    """,
    re.VERBOSE | re.DOTALL,
)
# A line break inside a paragraph, and not before an item, a heading or a table's row.
_WRAP = lazy_regex(r"(?<=[^\n])\n(?![\n#|]|[-*+•] |\d{1,3}[.)、])")

# A letter or digit of a script that puts spaces between words.
_LETTER = rf"(?:(?!{CHINESE}|[\u0e00-\u0eff\uac00-\ud7af])[^\W_])"
_NUMERAL = "[零一二两三四五六七八九十百千万亿]"
_INSIDE_WORD = rf"(?<={_LETTER}){_LETTER}|(?<={_NUMERAL}){_NUMERAL}"
# Places where what comes before, or after, changes the words: `1.7`, `-7`, `不支持`.
_JOINED_BEFORE = lazy_regex(
    rf"{_INSIDE_WORD}|(?:(?<=\d[.,])|(?<=^-)|(?<=[ (]-))\d|(?:(?<=[不没未无非])|(?<=不是|没有)){CHINESE}"
)
_JOINED_AFTER = lazy_regex(rf"{_INSIDE_WORD}|(?<=\d)[.,]\d")


class _Pattern(NamedTuple):
    # With plain quotes, hyphens and spaces in its words.
    plain: str
    # It says what the text must lack, with a negative lookahead or lookbehind.
    denies: bool
    # The marks that it may be there to rule out, so no reading may take them from the text.
    kept: frozenset[str]


def equals(wanted: str, text: str, *, ignore_case: bool = False) -> bool:
    forms = {form.casefold() if ignore_case else form for form in _wanted_forms(wanted)}
    return any((form.casefold() if ignore_case else form) in forms for form in _forms(text))


def contains(wanted: str, text: str) -> bool:
    if fold(wanted) in fold(text):
        return True
    # Marks alone are meant as they are written: `**`, a dash, a zero-width space.
    meant = _wanted_forms(wanted) if any(map(str.isalnum, drop_invisible(wanted))) else {fold(wanted)}
    needles = {form.casefold() for form in meant}
    return any(needle in form for form in map(str.casefold, _forms(text)) for needle in needles)


def has_words(wanted: str, text: str) -> bool:
    """Like `contains`, but not as part of a longer word or number."""
    needles = [form.casefold() for form in _wanted_forms(wanted) if form]
    return any(_stands_whole(needle, form.casefold()) for form in _forms(text) for needle in needles)


def _stands_whole(words: str, text: str) -> bool:
    start = -1
    while (start := text.find(words, start + 1)) >= 0:
        if not (_JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, start + len(words))):
            return True
    return False


def _wanted_forms(wanted: str) -> set[str]:
    return {normalize(wanted), normalize(strip_emphasis(drop_invisible(wanted)))}


def _forms(text: str) -> Iterator[str]:
    """The text with its Markdown, with only its links and names such as `__init__`, and with none."""
    visible = drop_invisible(text)
    yield normalize(visible)
    for stripped in {strip_emphasis(visible), strip_markdown(visible)} - {visible}:
        yield normalize(stripped)


def search(pattern: str, text: str) -> bool:
    """Whether the pattern is found in the text as written, or in a plainer form of it."""
    read = _read_pattern(pattern)
    if read.denies:
        # Any form that hid the denied words would satisfy it, so only the plainest counts.
        # That keeps links, whose address may be denied, and for `\b` the spaces beside Chinese.
        steps = _STEPS[:-1] if r"\b" in pattern else _STEPS
        return has_match(read.plain, _simplify(text, (strip_emphasis, *steps), read.kept)[-1])
    if has_match(pattern, text):
        return True
    forms = dict.fromkeys(
        form
        for start in dict.fromkeys(_simplify(text, [strip], read.kept)[-1] for strip in _MARKUP_STEPS)
        for form in _simplify(start, _STEPS, read.kept)
    )
    return any(has_match(read.plain, form) for form in forms if (read.plain, form) != (pattern, text))


def _simplify(text: str, steps: Iterable[Callable[[str], str]], kept: frozenset[str]) -> list[str]:
    """The text, and then each plainer form of it."""
    forms = [text]
    for step in (drop_invisible, *steps):
        form = step(forms[-1])
        if all(form.count(mark) >= forms[-1].count(mark) for mark in kept):
            forms.append(form)
    return forms


def _join_wraps(text: str) -> str:
    return _WRAP.sub(" ", text)


# Markdown kept, kept only in links and names, and taken out.
_MARKUP_STEPS = (drop_invisible, strip_emphasis, strip_markdown)
_STEPS = (unify_characters, single_spaces, _join_wraps, close_up_chinese)


@lru_cache(maxsize=1024)
def _read_pattern(pattern: str) -> _Pattern:
    parts = list(_PART.finditer(pattern))
    plain = pattern
    # Marks alone are meant as they are written.
    if any((part["literal"] or "").isalnum() for part in parts):
        plain = "".join(map(_plain_part, parts))
        try:
            re.compile(plain)
        except re.error:
            plain = pattern
    denies = any(part[0] in ("(?!", "(?<!") for part in parts)
    if denies:
        kept = set(_marks_in(plain)) | ({"\n"} if _MULTILINE.search(pattern) else set())
    else:
        kept = {mark for part in parts if part[0].startswith("[^") for mark in _marks_in(part[0])}
    return _Pattern(plain, denies, frozenset(kept))


def _plain_part(part: re.Match[str]) -> str:
    if (character := part["literal"]) is None:
        return part[0]
    plain = unify_characters(character)
    before, after = part.string[: part.start()][-1:], part.string[part.end() : part.end() + 1]
    if after in ("*", "+", "?", "{"):
        return part[0] if plain == character else f"(?:{re.escape(plain)})"
    if plain == " " and re.search(CHINESE, before + after):
        return ""
    return part[0] if plain == character else re.escape(plain)


def _marks_in(pattern: str) -> Iterator[str]:
    """The characters that a pattern names, but for letters, digits and the space."""
    for part in _PART.finditer(pattern):
        if part["set"]:
            members = _MEMBER.findall(part[0][1:-1].removeprefix("^"))
        else:
            members = [] if part["syntax"] else [part[0]]
        for member in members:
            character = (
                member.encode().decode("unicode_escape") if re.fullmatch(_CODE, member) else member[-1]
            )
            if not character.isalnum() and character != " ":
                yield character
