"""Reads files of traces, and finds out the format of each record."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import display_path
from evalkit.text.words import plural, shorten
from evalkit.traces.formats import (
    atif,
    claude_code,
    codex,
    exchanges,
    inspect_ai,
    jaeger,
    langfuse,
    langsmith,
    logs,
    openhands,
    otel,
    rows,
    sharegpt,
    swe_agent,
    vercel,
)
from evalkit.traces.formats.files import find_logs, read_records
from evalkit.traces.formats.format import Format
from evalkit.traces.shapes import ShapeError, catch_shape_errors

# A new format is a file here and a line below. The first that holds a record reads it.
FORMATS = (
    vercel.VERCEL,
    exchanges.EXCHANGES,
    inspect_ai.INSPECT,
    swe_agent.MINI_SWE_AGENT,
    sharegpt.SHAREGPT,
    logs.RECORDED,
    openhands.RUNS,
    openhands.EVENTS,
    swe_agent.SWE_AGENT,
    logs.MESSAGE_LISTS,
    atif.ATIF,
    otel.OTLP,
    jaeger.JAEGER,
    langsmith.LANGSMITH,
    langfuse.LANGFUSE,
    otel.SPAN_DUMPS,
    claude_code.CLAUDE_CODE,
    codex.CODEX,
    logs.LOOSE_MESSAGES,
    rows.ROWS,
)
# In a log of events, a line that only these would hold is one more event.
_UNSURE = (None, logs.LOOSE_MESSAGES, rows.ROWS)

_MOST_PROBLEMS = 20


def read_traces(path: Path | str) -> list[Trace]:
    """The traces in a file, or in all the logs under a folder. Raises UsageError with every problem."""
    return [trace for _, trace in stream_traces(path)]


def stream_traces(path: Path | str) -> Iterator[tuple[str, Trace]]:
    """Each trace as soon as it is whole, after its place, such as `log.jsonl, trace 3`.

    A broken record does not hide the others: they are yielded, and then all the problems raised.
    """
    problems: list[str] = []
    read: set[str] = set()
    found = False
    for file in (file for file in find_logs(Path(path)) if os.path.realpath(file) not in read):
        reader, name, number = _FileReader(file), display_path(file), 0
        for number, trace in enumerate(reader.traces(), 1):
            yield f"{name}, trace {number}", trace
        found |= bool(number)
        read |= reader.files_read - {os.path.realpath(file)}
        # Programs start a log of events before anything is asked of them.
        if not (number or reader.problems or reader.event_log):
            why = "no span in it is a model call or a tool call" if reader.pieces else "it is empty"
            problems.append(f"{name}: holds no agent run: {why}")
        problems += reader.problems[:_MOST_PROBLEMS]
        if unlisted := len(reader.problems[_MOST_PROBLEMS:]):
            problems.append(f"{name}: and {plural(unlisted, 'more problem')}")
    if problems or not found:
        raise UsageError(
            *problems or [f"{display_path(Path(path))}: holds no agent run: nothing was said in it"]
        )


class _FileReader:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.problems: list[str] = []
        self.files_read = {os.path.realpath(file)}
        self.event_log: Format | None = None
        # Formats that are joined in the same way go together: the spans of one run may come in several.
        self.pieces: dict[Callable[[list[Any]], list[Trace]], list[Any]] = defaultdict(list)

    def traces(self) -> Iterator[Trace]:
        for place, record, format in self._records():
            with self._reporting(place, f" (read as {format.name})"):
                read = [
                    piece for each in format.expand(record, self._load_beside) for piece in format.read(each)
                ]
                if not format.join:
                    yield from read
                elif read:
                    self.pieces[format.join] += read
        for join, read in () if self.problems else self.pieces.items():
            with self._reporting(display_path(self.file)):
                yield from join(read)

    def _records(self) -> Iterator[tuple[str, Any, Format]]:
        with collect_problems(self.problems):
            for place, value in read_records(self.file):
                whole = not isinstance(value, list) or not value or _format_of(value)
                for record in [value] if whole else value:
                    format = _format_of(record)
                    if format and format.is_event_log:
                        self.event_log = format
                    elif self.event_log and format in _UNSURE and isinstance(record, dict):
                        format = self.event_log
                    if format:
                        yield place, record, format
                    else:
                        self.problems.append(f"{place}: {_unknown(record)}")

    def _load_beside(self, name: str) -> list[Any]:
        """A log may name any path, so only files under its own folder are read, and each only once."""
        real = os.path.realpath(file := self.file.parent / name)
        is_inside = Path(real).is_relative_to(os.path.realpath(self.file.parent))
        if real in self.files_read or not (is_inside and os.path.isfile(real)):  # noqa: PTH113 - never raises
            return []
        self.files_read.add(real)
        return [record for _, record in read_records(file)]

    @contextmanager
    def _reporting(self, place: str, remark: str = "") -> Iterator[None]:
        try:
            with collect_problems(self.problems), catch_shape_errors():
                yield
        except ShapeError as error:
            self.problems.append(f"{place}: {error}{remark}")


def _format_of(record: Any) -> Format | None:
    return next((format for format in FORMATS if format.holds(record)), None)


def _unknown(record: Any) -> str:
    keys = (
        f"has the keys {shorten(', '.join(record), 80)}"
        if isinstance(record, dict) and record
        else "has no keys"
    )
    tried = ", ".join(dict.fromkeys(format.name for format in FORMATS))
    return f'not a trace in a known format: it {keys}, and a recorded trace needs "messages". Tried: {tried}'
