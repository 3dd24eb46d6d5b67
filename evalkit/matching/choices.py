"""Finds which options a reply to a multiple-choice question picks."""

import re

from evalkit.text.plain import strip_markdown, unify_characters
from evalkit.text.regexes import lazy_regex

# "A" and "I" are also English words, which another word follows.
_LETTER = (
    r"(?<![A-Za-z0-9])(?![AI] (?!(?:and|or|is|are|because|since)\b)[a-z]|I')[A-J]{1,10}(?![A-Za-z0-9+#])"
)
_JOIN = r"\)? ?(?:, ?and|, ?or|[,、/&和与及或]|或者|还是|and|or| ) ?\(?"
_LETTERS = rf"({_LETTER}(?:{_JOIN}{_LETTER}){{0,9}})"

_ALONE = lazy_regex(r"[\s(\[]*([a-j]|[A-J](?:[ ,、]{0,2}[A-J]){0,9})[\s)\].。]*")
_DECLARED = lazy_regex(
    r"(?:(?i:answers?|(?:correct|right|best) (?:option|choice)s?)\"?(?: is| are| would be| should be)?"
    r"|(?i:\bI(?:'d| would)? (?:choose|pick|select))|\\boxed"
    r"|(?:答案|正确的?选项|正确的)(?:应该?)?[是为]?|(?<![不别])(?<!不[能该应要])(?<!不应该)选择?)"
    rf"(?:[\s:(\[{{【\"'$]|(?i:option)|选项|\\text){{0,12}}{_LETTERS}"
    r"(?!\)? ?(?:is wrong|is incorrect|是?错|是?不[对正]))"
    rf"|{_LETTERS}\)? ?(?:(?:is|are) (?:the )?(?:correct|right|answer)|选?项?是?正确)"
)
_AT_START = lazy_regex(rf"\A[\s(\[]*(?i:option |选项 ?)?{_LETTERS}(?:[.。):\],、]|\s*$|\n| - )")
_AT_END = lazy_regex(
    rf"(?:\bis|\bbe|'s|\bwith|[是为:\n]) ?(?:option |选项 ?)?\(?{_LETTERS}(?:\).{{0,80}}|[.。!]?)\Z"
)
_LABEL = lazy_regex(rf"({_LETTER})[.):、]")
_DOUBT = lazy_regex(r"\bor\b|[/或]|还是")
_DENIAL = lazy_regex(r"(?:(?:\bnot|n't|cannot)(?: be)? |不(?:可能|会)?[是为] ?)\(?[A-J](?![A-Za-z])")


def chosen_letters(reply: str) -> set[str]:
    """The letters that the reply picks. Empty where it picks none, or hedges between several."""
    text = _DENIAL.sub(" ", unify_characters(strip_markdown(reply))).strip()
    if alone := _ALONE.fullmatch(text):
        return _letters(alone[1].upper())
    if declared := _DECLARED.findall(text):
        return _letters("".join(declared[-1]))
    found = _AT_START.search(text) or _AT_END.search(text)
    letters = _letters(found[1]) if found else set()
    return letters if letters.issuperset(_LABEL.findall(text)) else set()


def _letters(written: str) -> set[str]:
    return set() if _DOUBT.search(written) else set(re.findall("[A-J]", written))
