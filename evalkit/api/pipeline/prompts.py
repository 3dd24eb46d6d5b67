"""Splits a prompt into rules, and swaps one prompt for another in an agent's requests."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from evalkit.errors import Undecided, UsageError
from evalkit.files.disk import display_path, read_text
from evalkit.secrets import MASK, unnumber
from evalkit.store import StoredRun

_NUMERAL = "[0-9０-９一二三四五六七八九十]+"
_ITEM = re.compile(
    rf"\s*(?:[-*+]\s|[•·●]|\d+[.)](?!\d)|{_NUMERAL}[、．）]|[(（]{_NUMERAL}[)）]|[①-⑳]|第{_NUMERAL}条)"
)
# Headings, rulers and lone tags give a prompt its shape, and say nothing by themselves.
_LAYOUT = re.compile(r"\s*(?:#{1,6}\s.*|[-*_=]{3,}|</?[\w-]+>|【[^】]*】|\*\*[^*]*[^*.。]\*\*)\s*")
_FENCE = re.compile(r"\s*(```+|~~~+)")
_SENTENCE_END = re.compile(r"[.!?;。！？；][\"'”’)）」*]*\s*$")
_LEAD_IN = re.compile(r"[^.!?。！？]*[:：]\**\s*")

# A text to find in each request, and the text to put in its place.
Swap = tuple[str, str]

UNSEEN = (
    "was in no request that evalkit saw. It must be the prompt that the agent sends, by the built-in loop, "
    "ctx.client or a client that evalkit traces"
)
# What a template engine would have filled in or unescaped.
_TEMPLATE_SYNTAX = re.compile(r"[{}]|\$[A-Za-z_]|%\(")


@dataclass(frozen=True)
class Rule:
    """A part of a prompt that can be left out: a list item, a paragraph or a code block."""

    # Counted from 1.
    line: int
    text: str
    # The whole prompt, less this rule.
    without: str


def read_prompt(path: Path) -> str:
    text = read_text(path).replace("\r\n", "\n")
    if not text.strip():
        raise UsageError(f"{display_path(path)}: holds no prompt")
    return text


def split_rules(prompt: str) -> list[Rule]:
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
    return not line.strip() or bool(_LAYOUT.fullmatch(line))


def _is_prose(line: str) -> bool:
    return not (_is_gap(line) or _ITEM.match(line) or _FENCE.match(line))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def texts_sent(stored: StoredRun) -> set[str]:
    """The text of every system and user message in a run."""
    traces = (stored.trace(result.case, result.trial) for result in stored.run.results)
    return {
        message.text
        for trace in filter(None, traces)
        for said in trace.messages
        for message in (said, *(said.request or ()))
        if message.role in ("system", "user")
    }


def unmask_lines(sent: str, *prompts: str) -> str:
    """Replace each masked line of a stored text with the line of a prompt that it fits."""
    sent = unnumber(sent)
    if MASK not in sent:
        return sent
    written = [line.strip() for prompt in reversed(prompts) for line in prompt.split("\n")]

    def unmask(line: str) -> str:
        pattern = ".+".join(map(re.escape, line.strip().split(MASK)))
        return line.replace(
            line.strip(), next((w for w in written if re.fullmatch(pattern, w)), line.strip())
        )

    return "\n".join(unmask(line) if MASK in line else line for line in sent.split("\n"))


def find_uses(prompt: str, sent: Collection[str]) -> list[str]:
    """Find the texts made from the prompt: those that hold the most of its lines, if half or more."""
    lines = [line for line in map(str.strip, prompt.split("\n")) if line]
    held = {text: sum(line in text for line in lines) for text in sent}
    plain = [line for line in lines if not _TEMPLATE_SYNTAX.search(line)]
    most = max(held.values(), default=0)
    return [text for text in sent if held[text] == most] if most and 2 * most >= len(plain) else []


def make_swap(old: str, new: str, uses: Sequence[str]) -> Swap:
    """Work out what to replace, spelled as the agent sends it, with either kind of line end."""
    old, new = old.strip(), new.strip()
    for before, after in _candidates(old, new, uses):
        for line_end in ("\n", "\r\n"):
            spelled = before.replace("\n", line_end)
            if spelled and all(spelled in text for text in uses):
                return spelled, after.replace("\n", line_end)
    raise Undecided(
        "The prompt could not be swapped: the agent fills in or rewrites the lines that differ "
        "before it sends them."
    )


def took_effect(swap: Swap, sent: Collection[str]) -> bool:
    old, new = swap
    rest = [text.replace(new, "") for text in sent] if old in new else sent
    return any(new in text for text in sent) and not any(old in text for text in rest)


def _candidates(old: str, new: str, uses: Sequence[str]) -> Iterator[Swap]:
    """The whole prompt or, of a template, the lines that differ and the plain lines around them."""
    yield old, new
    before, after = old.split("\n"), new.split("\n")
    head = _common_start(before, after)
    tail = _common_start(before[head:][::-1], after[head:][::-1])
    if _TEMPLATE_SYNTAX.search("\n".join(after[head : len(after) - tail])):
        return

    def is_plain(line: str) -> bool:
        return not _TEMPLATE_SYNTAX.search(line) and all(line.strip() in text for text in uses)

    start = head - len(list(takewhile(is_plain, before[:head][::-1])))
    left = tail - len(list(takewhile(is_plain, before[len(before) - tail :])))
    part, replacement = ("\n".join(lines[start : len(lines) - left]).strip() for lines in (before, after))
    if old.count(part) == 1:
        yield part, replacement


def _common_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many lines both begin with."""
    return len(list(takewhile(lambda both: both[0] == both[1], zip(one, other, strict=False))))
