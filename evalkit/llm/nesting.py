"""Tells JSON that is nested too deep to be read, without reading it."""

import re
from itertools import accumulate

from evalkit.core.strictjson import MAX_NESTING

TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"

_NO_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[^"\[\]{}]+')


def is_nested_too_deep(text: str, allowance: int = 0) -> bool:
    """`text` is JSON, or a stream of events that are."""
    limit = MAX_NESTING + allowance
    if text.count("[") + text.count("{") <= limit:
        return False
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _NO_BRACKET.sub("", text))
    return any(depth > limit for depth in depths)
