"""A prompt as the rules that can be left out one at a time: list items, paragraphs and code blocks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_NUMERAL = "[0-9０-９一二三四五六七八九十]+"
_ITEM = re.compile(
    rf"\s*(?:[-*+]\s|[•·●]|\d+[.)](?!\d)|{_NUMERAL}[、．）]|[(（]{_NUMERAL}[)）]|[①-⑳]|第{_NUMERAL}条)"
)
# Headings, rulers and lone tags give a prompt its shape, and say nothing by themselves.
_FRAME = re.compile(r"\s*(?:#{1,6}\s.*|[-*_=]{3,}|</?[\w-]+>|【[^】]*】|\*\*[^*]*[^*.。]\*\*)\s*")
_FENCE = re.compile(r"\s*(```+|~~~+)")
_SENTENCE_END = re.compile(r"[.!?;。！？；][\"'”’)）」*]*\s*$")
_LEAD_IN = re.compile(r"[^.!?。！？]*[:：]\**\s*")


@dataclass(frozen=True)
class Rule:
    # Counted from 1.
    line: int
    text: str
    # The whole prompt, less this rule.
    without: str


def rules_in(prompt: str) -> list[Rule]:
    lines = prompt.split("\n")
    return [
        Rule(start + 1, "\n".join(lines[start:end]).strip(), _without(lines, start, end))
        for start, end in _spans(lines)
        if not (end == start + 1 and _LEAD_IN.fullmatch(lines[start]) and not _ITEM.match(lines[start]))
    ]


def _spans(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(lines):
        end = start + 1
        if fence := _FENCE.match(lines[start]):
            closing = (at for at in range(end, len(lines)) if lines[at].strip().startswith(fence[1]))
            yield start, (end := next(closing, len(lines) - 1) + 1)
        elif _is_gap(lines[start]):
            pass
        elif _ITEM.match(lines[start]):
            yield start, (end := _end_of_item(lines, start))
        else:
            while end < len(lines) and _is_prose(lines[end]):
                end += 1
            # Lines that each end a sentence are a list without bullets, and not one wrapped paragraph.
            if all(_SENTENCE_END.search(line) or _LEAD_IN.fullmatch(line) for line in lines[start:end]):
                yield from ((at, at + 1) for at in range(start, end))
            else:
                yield start, end
        start = end


def _end_of_item(lines: Sequence[str], start: int) -> int:
    """An item takes with it what is indented under it, and the lines that its sentence wraps onto."""
    end = start + 1
    for at in range(end, len(lines)):
        if not lines[at].strip():
            continue
        wraps = at == end and _is_prose(lines[at]) and lines[at][0].islower()
        if not wraps and _indent(lines[at]) <= _indent(lines[start]):
            break
        end = at + 1
    return end


def _without(lines: Sequence[str], start: int, end: int) -> str:
    leaves_two_blanks = 0 < start < end < len(lines) and not (lines[start - 1] + lines[end]).strip()
    return "\n".join([*lines[:start], *lines[end + leaves_two_blanks :]])


def _is_gap(line: str) -> bool:
    return not line.strip() or bool(_FRAME.fullmatch(line))


def _is_prose(line: str) -> bool:
    return not (_is_gap(line) or _ITEM.match(line) or _FENCE.match(line))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
