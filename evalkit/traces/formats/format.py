"""What a trace format has to provide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from evalkit.core.trace import Trace

# The records of a file, by its path from the folder of the one being read. Empty if there is no such file.
LoadBeside = Callable[[str], list[Any]]


@dataclass(frozen=True)
class Format:
    name: str
    # Whether a record (a line, an item of the file's array, or the whole file) is in this format.
    holds: Callable[[Any], bool]
    # The record's pieces, such as spans. It may index freely: a wrong shape is reported with file and line.
    read: Callable[[Any], Iterable[Any]]
    # The traces that a file's pieces make. None: the pieces are traces already.
    join: Callable[[list[Any]], list[Trace]] | None = None
    # The record with what it keeps in other files, such as a sub-agent's steps, as one or more records.
    expand: Callable[[Any, LoadBeside], list[Any]] = lambda record, load: [record]
    # A file is one program's log of events. Lines that no format is sure of are taken for more of them.
    is_event_log: bool = False


def has(record: Any, *keys: str) -> bool:
    """Whether the record is an object with any of these keys."""
    return isinstance(record, dict) and not record.keys().isdisjoint(keys)


def has_all(record: Any, *keys: str) -> bool:
    return isinstance(record, dict) and all(key in record for key in keys)
