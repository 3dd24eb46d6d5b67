"""Regular expressions that cost little: compiled at first use, and quick on texts that do not match."""

import re
from collections.abc import Iterable
from typing import Any, cast

# The characters of English and JSON, from the less common to the most. All others are rarer.
_COMMON = '-_.:,vbywgpf"mucdlhrsnioate '


def lazy_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, but put off until first use, since a process needs few of the many patterns."""
    return cast("re.Pattern[str]", _LazyRegex(pattern, flags))


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    """A pattern whose `search` tells whether a text contains any of the words.

    Each word is tried only at its rarest character, which is several times faster than `a|b|c`.
    """
    endings: dict[str, list[str]] = {}
    for word in words:
        _, rarest, rest = word.partition(min(word, key=_COMMON.find))
        endings.setdefault(rarest, []).append(f"{re.escape(rest)}(?<={re.escape(word)})")
    return lazy_regex("|".join(f"{re.escape(first)}(?:{'|'.join(each)})" for first, each in endings.items()))


class _LazyRegex:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        # Once it is set, Python finds the attribute without coming here.
        setattr(self, name, attribute := getattr(re.compile(self.pattern, self._flags), name))
        return attribute
