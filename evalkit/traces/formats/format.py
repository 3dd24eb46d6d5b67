"""What a trace format has to provide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from evalkit.core.trace import Trace


@dataclass(frozen=True)
class Format:
    name: str
    # Whether a record (a line, an item of the file's array, or the whole file) is in this format.
    holds: Callable[[Any], bool]
    # The record's pieces, such as spans. It may index freely: a wrong shape is reported with file and line.
    read: Callable[[Any], Iterable[Any]]
    # The traces that a file's pieces make. None: the pieces are traces already.
    join: Callable[[list[Any]], list[Trace]] | None = None


def has(record: Any, *keys: str) -> bool:
    """Whether the record is an object with any of these keys."""
    return isinstance(record, dict) and not record.keys().isdisjoint(keys)
