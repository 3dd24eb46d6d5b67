"""Text split into plain, marked and cut pieces.

Offsets are code points in Python and UTF-16 units in a browser, so the splitting is done here.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

Passage = list[tuple[Literal["text", "mark", "cut"], str]]
Span = tuple[int, int]

_AROUND_A_MARK = 80
_MOST_MARKS = 50


def passage(text: str, limit: int | None = None, marks: Sequence[Span] = ()) -> Passage:
    """Past about `limit` characters, keep the start, the end, and the words around each mark."""
    size = len(text)
    if not marks and (limit is None or size <= limit):
        return [("text", text)] if text else []
    marks = sorted({(start, min(end, size)) for start, end in marks if 0 <= start < min(end, size)})[
        :_MOST_MARKS
    ]
    kept = [(0, size)]
    if limit is not None and size > limit + _AROUND_A_MARK:
        kept = [(0, limit * 3 // 4), (size - limit // 4, size)]
        kept += [
            (max(start - _AROUND_A_MARK, 0), min(end + _AROUND_A_MARK, start + limit, size))
            for start, end in marks
        ]
    pieces: Passage = []
    for start, end in pairwise(sorted({edge for span in (*kept, *marks) for edge in span})):
        if not _within(start, kept):
            pieces.append(("cut", f"{end - start:,} characters cut"))
        else:
            pieces.append(("mark" if _within(start, marks) else "text", text[start:end]))
    return pieces


def call_passage(call: str, path: str | None, limit: int | None = None) -> Passage:
    """A call spelled `name(key=value, …)`, with the argument marked in which `path` lies."""
    key = re.split(r"[.\[]", path or "")[0]
    argument = key and re.search(
        rf"(?:(?<=\()|(?<=, )){re.escape(key)}=.*?(?=, [\w$-]+=|\)$)", call, re.DOTALL
    )
    return passage(call, limit, [argument.span()] if argument else [])


def _within(offset: int, spans: list[Span]) -> bool:
    return any(start <= offset < end for start, end in spans)
