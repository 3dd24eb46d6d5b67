"""Makes text plain: without Markdown, invisible characters, or differences of width, quotes and spacing."""

import html
import re
import unicodedata
from dataclasses import dataclass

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

_MARKDOWN_TOKEN = lazy_regex(
    r"""
      ^[ ]{0,3}```[\w+-]*+[ ]*+\r?\n (?P<block>(?s:.*?)) (?:^[ ]{0,3}```|\Z)
    | (?<!`)(?: `(?P<code>[^`]++)` | ```(?P<fenced>[^`]++)```
             | ``[ ]?(?P<long_code>(?:[^`\n]|`(?!`))+?)[ ]?`` )(?!`)
    | \\(?P<escaped>[!-/:-@\[-`{-~]) | \\(?=\n)
    | (?P<run>\*++|_++|~~++)
    | (?P<paragraph>\n[ ]*+\r?\n)
    """,
    re.VERBOSE | re.MULTILINE,
)
# Marks that expected text has only if it means them: a link's address, HTML, a heading, a block quote.
_LINK = lazy_regex(r"!?\[([^\[\]\n]++)\]\([^()\s]++(?: \"[^\"\n]{0,200}\")?\)")
_TAG = lazy_regex(
    r"</?(?:b|i|u|em|strong|code|mark|span|p|answer|response)(?: [^<>\n]{0,200})?>", re.IGNORECASE
)
_LINE_BREAK = lazy_regex(r"<br ?/?>", re.IGNORECASE)
_ENTITY = lazy_regex(r"&#?\w{2,8};")
_LINE_MARK = lazy_regex(r"^ {0,3}(?:(?:> ?)++(?![\d=$])|#{1,6} )", re.MULTILINE)
_SPECIAL_NAME = lazy_regex(r"__[a-z][a-z\d_]{0,40}__")
_ANY_MARK = lazy_regex(r"[*_`~\\]")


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


@dataclass(slots=True)
class _Run:
    """A run of `*`, `_` or `~`, and what is left of it as emphasis takes its marks."""

    marks: str
    # It stands between two operands, as in `a*b` or `2**8`.
    tight: bool = False

    def __str__(self) -> str:
        return self.marks


def strip_markdown(text: str) -> str:
    """The text that a reader is shown.

    A CommonMark parser will not do: it reads `2*3*4` as emphasis, and `**“七天”**内` as none.
    """
    text = strip_emphasis(_LINE_MARK.sub("", text), keep_names=False)
    text = _TAG.sub("", _LINE_BREAK.sub("\n", _LINK.sub(r"\1", text)))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def strip_emphasis(text: str, *, keep_names: bool = True) -> str:
    """Remove emphasis, backticks and escapes. With `keep_names`, `__init__` is a name and not bold."""
    if not _ANY_MARK.search(text):
        return text
    pieces: list[str | _Run] = []
    waiting: dict[str, list[_Run]] = {}
    at = 0
    for token in _MARKDOWN_TOKEN.finditer(text):
        pieces.append(text[at : token.start()])
        at = token.end()
        if token.lastgroup == "paragraph":
            waiting = {}
        if token.lastgroup != "run":
            pieces.append(token[token.lastgroup] if token.lastgroup else "")
        elif _opens_name(text, token.start(), keep_names):
            pieces.append(token[0])
        else:
            pieces.append(_pair(token, waiting.setdefault(token[0][0], [])))
    return "".join(map(str, pieces)) + text[at:]


def _opens_name(text: str, start: int, keep_names: bool) -> bool:
    name = _SPECIAL_NAME.match(text, start)
    return name is not None and (keep_names or text.startswith(("(", ".py"), name.end()))


def _pair(token: re.Match[str], waiting: list[_Run]) -> _Run:
    """Close the emphasis that waits for this run, or else let the run wait."""
    text, (start, end) = token.string, token.span()
    before, after = text[start - 1] if start else " ", text[end : end + 1] or " "
    run = _Run(token[0])
    if len(run.marks) > 3 or _is_symbol(before, run.marks, after):
        return run
    can_open, can_close = not after.isspace(), not before.isspace()
    if run.marks[0] == "_":
        can_open &= not _is_in_word(before)
        can_close &= not _is_in_word(after)
    elif (_is_in_word(before) or before == ")") and (_is_in_word(after) or after == "("):
        run.tight = len(run.marks) == 1 or not (before + after).isalpha()
    while can_close and run.marks and waiting and not (run.tight and waiting[-1].tight):
        opener = waiting[-1]
        if can_open and len(opener.marks) + len(run.marks) == 3:
            break  # other emphasis starts inside this one: `**a*b*c**`
        used = min(len(opener.marks), len(run.marks))
        opener.marks, run.marks = opener.marks[used:], run.marks[used:]
        if not opener.marks:
            waiting.pop()
    if can_open and run.marks and not (run.tight and waiting):
        waiting.append(run)
    return run


def _is_symbol(before: str, marks: str, after: str) -> bool:
    """Whether one star is a product of numbers, a wildcard or `count(*)`."""
    return marks == "*" and ((before + after).isdecimal() or before == "/" or before + after == "()")


def _is_in_word(character: str) -> bool:
    """Chinese does not count, since it has no spaces to set emphasis off."""
    return character.isalnum() and character < "\u2e80"
