"""Marks the words in which two texts differ, and cuts the texts so that those words stay in view."""

from difflib import SequenceMatcher
from itertools import takewhile
from string import ascii_letters
from typing import Literal

from evalkit.text.regexes import lazy_regex
from evalkit.text.words import clip

# A text in pieces. A cut's text says how much was left out.
Excerpt = list[tuple[Literal["text", "mark", "cut"], str]]

# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = lazy_regex(r"[^\W\u3040-\u9fff]+|\s+|.")
# In characters: what is kept on each side of a change, and of each end of a long change.
_CONTEXT = 30
_CHANGE_END = 200
# Past these, all from the first difference to the last is one change.
_MOST_WORDS = 4_000
_MOST_CHANGES = 20


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def mark_changes(before: str, now: str, *, whole: bool = False) -> tuple[Excerpt, Excerpt]:
    """Both texts with their changed words marked. Unless `whole`, long stretches without a change are cut."""
    old, new = words_of(before), words_of(now)
    changes = _changes(old, new)
    context = len(before) if whole else _CONTEXT
    return (
        _excerpt(old, [change[:2] for change in changes], context),
        _excerpt(new, [change[2:] for change in changes], context),
    )


def shorten_pair(before: str, now: str, limit: int = 300) -> tuple[str, str]:
    """Two texts of at most `limit` characters, which still show where they first differ."""
    if max(len(before), len(now)) <= limit:
        return before, now
    old, new = (clip(join_excerpt(side), limit) for side in mark_changes(before, now))
    return old, new


def join_excerpt(pieces: Excerpt, mark: str = "{}") -> str:
    """As plain text, with each mark spelled by the format `mark`."""
    shapes = {"text": "{}", "mark": mark, "cut": "…"}
    return "".join(shapes[kind].format(text) for kind, text in pieces)


def _changes(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    """Where each change starts and ends in `old`, and in `new`."""
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    whole = [(start, len(old) - end, start, len(new) - end)]
    if max(len(old), len(new)) - start - end > _MOST_WORDS:
        return whole
    matcher = SequenceMatcher(None, old[start : len(old) - end], new[start : len(new) - end])
    changes: list[tuple[int, int, int, int]] = []
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag == "equal":
            continue
        # Changes with only a space between them read as one.
        is_joined = changes and "".join(old[changes[-1][1] : start + a]).isspace()
        old_start, _, new_start, _ = changes.pop() if is_joined else (start + a, 0, start + c, 0)
        changes.append((old_start, start + b, new_start, start + d))
    return changes if len(changes) <= _MOST_CHANGES else whole


def _common_start(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))


def _excerpt(words: list[str], changes: list[tuple[int, int]], context: int) -> Excerpt:
    pieces: Excerpt = []
    done = 0
    for start, end in changes:
        pieces += _ends("text", "".join(words[done:start]), context if done else 0, context)
        pieces += _ends("mark", "".join(words[start:end]), _CHANGE_END, _CHANGE_END)
        done = end
    return pieces + _ends("text", "".join(words[done:]), context, 0)


def _ends(kind: Literal["text", "mark"], text: str, head: int, tail: int) -> Excerpt:
    """About the first `head` and the last `tail` characters, unless a cut would save little."""
    pieces: Excerpt = [(kind, text)]
    if len(text) - head - tail > _CONTEXT:
        start, end = text[:head], text[len(text) - tail :]
        start, end = start.rstrip(ascii_letters) or start, end.lstrip(ascii_letters) or end
        pieces = [
            (kind, start),
            ("cut", f"{len(text) - len(start) - len(end):,} characters cut"),
            (kind, end),
        ]
    return [piece for piece in pieces if piece[1]]
