"""The graded scale of a rubric: numbered levels, each described, and perhaps a pass mark."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.errors import UsageError
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import shorten

_NUMBER = r"-?[0-9]{1,6}(?:\.[0-9]{1,6})?"
# "- 5: words", "5. words", "5分、words", "5 (good): words" or "| 5 | words |", but not "1-2: words".
_LEVEL = lazy_regex(
    rf" {{0,3}}(?:[-*+] +|\| *)?(?>({_NUMBER})) *(?:points?|分|级)? *(?:[:.)、|=(]|[-–—](?! *[0-9]))(.*)"
)
_PASS_MARK = lazy_regex(r" *(?:[-*+] +)?(?:pass(?:ing)?(?: mark| grade| score)?|及格[分线]?) *[:=](.*)", re.I)
_LIKE_A_LEVEL = lazy_regex(r"(?:[-*+] |(?:\| *)?[0-9])")
_EXAMPLE = "such as `- 5: Right and complete`"


@dataclass(frozen=True)
class Scale:
    # As the judge is to write them, the lowest first.
    grades: tuple[str, ...]
    # As written, but for the pass mark, which could sway the judge.
    text: str
    # The lowest grade that passes. With none, a grade is only a metric.
    pass_mark: str | None = None

    @property
    def passing(self) -> tuple[str, ...]:
        return self.grades[self.grades.index(self.pass_mark) :] if self.pass_mark else self.grades


def read_scale(lines: Sequence[str], where: str) -> Scale:
    """`lines` are those under its heading, and `where` names that heading in messages."""
    grades, kept, marks = [], [], []
    for line in lines:
        # Chinese keyboards give wide digits and colons.
        plain = unicodedata.normalize("NFKC", line).replace("**", "")
        if mark := _PASS_MARK.fullmatch(plain):
            marks.append(mark[1].strip(" .。分"))
            continue
        kept.append(line)
        if (level := _LEVEL.fullmatch(plain)) and any(map(str.isalnum, level[2])):
            grades.append(_label(level[1]))
        elif _LIKE_A_LEVEL.match(plain):
            raise UsageError(f"{where}: {shorten(line, 60)!r} is not one number and its words, {_EXAMPLE}")
    if len(set(grades)) < max(len(grades), 2):
        raise UsageError(f"{where}: list two levels or more, each with a number of its own, {_EXAMPLE}")
    grades.sort(key=float)
    marks = [_label(mark) if re.fullmatch(_NUMBER, mark) else mark for mark in marks]
    if len(marks) > 1 or not set(marks) <= set(grades):
        raise UsageError(f"{where}: give one pass mark, which is one of the levels {', '.join(grades)}")
    return Scale(tuple(grades), "\n".join(kept).strip(), next(iter(marks), None))


def _label(number: str) -> str:
    return str(float(number)).removesuffix(".0")
