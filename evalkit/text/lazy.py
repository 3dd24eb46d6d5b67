"""Regular expressions that are compiled at first use. A process needs few of them, and must start fast."""

import re
from typing import Any, cast


def lazy_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    return cast("re.Pattern[str]", _LazyRegex(pattern, flags))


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
