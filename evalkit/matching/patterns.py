"""Runs users' regular expressions within limits of time and memory."""

import re
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING

from evalkit.errors import LimitExceeded, MatchError
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import clip

if TYPE_CHECKING:
    import regex


class TimeLimit:
    """The time allowed for one value. After three overruns it is cut, or every case would wait in full."""

    def __init__(self, seconds: float, reduced_seconds: float) -> None:
        self.seconds, self.reduced_seconds = seconds, reduced_seconds
        self._overruns: Counter[str] = Counter()

    def seconds_for(self, source: str) -> float:
        return self.seconds if self._overruns[source] < 3 else self.reduced_seconds

    def note_overrun(self, source: str) -> None:
        self._overruns[source] += 1


TIME_LIMIT = TimeLimit(seconds=1, reduced_seconds=0.05)
# `regex` compiles `x{n}` to n copies of `x`, at about 300 bytes each, and no timeout covers that.
MAX_COPIES = 100_000
_MOST_COPIES_CACHED = 1_000

_ESCAPE_OR_SET = r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*+\]?"
_TOKEN = lazy_regex(rf"{_ESCAPE_OR_SET}|\(\?#[^)]*\)?|\{{(?P<least>[0-9]+)(?:,[0-9]*)?\}}|.", re.DOTALL)
_VERBOSE_FLAG = lazy_regex(r"\(\?\w*x")
_VERBOSE_FILLER = lazy_regex(rf"({_ESCAPE_OR_SET})|\(\?#[^)]*\)?|#[^\n]*|\s", re.DOTALL)


def has_match(pattern: str, text: str) -> bool:
    """Whether the pattern is found. Uses `regex`, since `re` cannot be interrupted."""
    compiled, seconds = compile_pattern(pattern), TIME_LIMIT.seconds_for(pattern)
    try:
        return compiled.search(text, timeout=seconds) is not None
    except (TimeoutError, MemoryError) as error:
        TIME_LIMIT.note_overrun(pattern)
        overrun = f"for over {seconds:g} s" if isinstance(error, TimeoutError) else "out of memory"
        raise LimitExceeded(
            f"the pattern {clip(repr(pattern))} ran {overrun} on {len(text):,} characters; "
            "rewrite it without nested or overlapping repeats"
        ) from None


def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    """Raises `MatchError` for a pattern that cannot be run on any text."""
    copies = _count_copies(pattern)
    if copies > MAX_COPIES:
        raise LimitExceeded(
            f"the repeats of the pattern {clip(repr(pattern))} multiply to more than the limit of "
            f"{MAX_COPIES:,}; lower the counts, or nest fewer repeats"
        )
    return _compile_cached(pattern) if copies <= _MOST_COPIES_CACHED else _compile(pattern)


def _compile(pattern: str) -> "regex.Pattern[str]":
    import regex

    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, ValueError, RecursionError) as error:
        raise MatchError(f"the pattern {clip(repr(pattern))} is not a regular expression: {error}") from None


_compile_cached = lru_cache(maxsize=512)(_compile)


@lru_cache(maxsize=4096)
def _count_copies(pattern: str) -> int:
    """How many items are added by writing out the least count of each repeat. Stops once past the limit."""
    if _VERBOSE_FLAG.search(pattern):
        pattern = _VERBOSE_FILLER.sub(r"\1", pattern)
    group_starts: list[int] = []
    size = last_size = copies = 0
    for token in _TOKEN.finditer(pattern):
        if token["least"] or token[0] == "+":
            added = last_size * int((token["least"] or "1").lstrip("0")[:12] or 0)
            size, copies, last_size = size + added, copies + added, 0
            if copies > MAX_COPIES:
                break
        elif token[0] == "(":
            group_starts.append(size)
        elif token[0] == ")" and group_starts:
            last_size = size - group_starts.pop()
        elif not token[0].startswith("(?#"):
            size, last_size = size + 1, 1
    return copies
