"""Reads files of traces, and finds out the format of each record."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalkit.core.trace import Trace
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import display_path
from evalkit.files.json_records import read_json_records
from evalkit.text.words import plural, shorten
from evalkit.traces.formats import exchanges, jaeger, langfuse, logs, otel
from evalkit.traces.formats.format import Format
from evalkit.traces.shapes import ShapeError, catch_shape_errors

# A new format is a file here and a line below. The first that holds a record reads it.
FORMATS = (
    exchanges.EXCHANGES,
    logs.RECORDED,
    logs.MESSAGE_LISTS,
    otel.OTLP,
    jaeger.JAEGER,
    langfuse.LANGFUSE,
    otel.SPAN_DUMPS,
    logs.LOOSE_MESSAGES,
)


_SUFFIXES = (".json", ".jsonl", ".ndjson")
_MOST_PROBLEMS = 20


def read_traces(path: Path | str) -> list[Trace]:
    """The traces in a file, or in all the logs under a folder. Raises UsageError with every problem."""
    return [trace for _, trace in stream_traces(path)]


def stream_traces(path: Path | str) -> Iterator[tuple[str, Trace]]:
    """Each trace as soon as it is whole, after its place, such as `log.jsonl, trace 3`.

    A broken record does not hide the others: they are yielded, and then all the problems raised.
    """
    problems: list[str] = []
    for file in _files(Path(path)):
        reading, name = _FileReader(file), display_path(file)
        for number, trace in enumerate(reading.traces(), 1):
            yield f"{name}, trace {number}", trace
        problems += reading.problems[:_MOST_PROBLEMS]
        if unlisted := len(reading.problems[_MOST_PROBLEMS:]):
            problems.append(f"{name}: and {plural(unlisted, 'more problem')}")
    if problems:
        raise UsageError(*problems)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file())
    if files := sorted(
        f for f in found if not any(part.startswith(".") for part in f.relative_to(path).parts)
    ):
        return files
    raise UsageError(f"{display_path(path)}: holds no file of traces ({', '.join(_SUFFIXES)})")


class _FileReader:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.problems: list[str] = []

    def traces(self) -> Iterator[Trace]:
        # Formats that are joined in the same way go together: the spans of one run may come in several.
        pieces: dict[Callable[[list[Any]], list[Trace]], list[Any]] = defaultdict(list)
        found = False
        for line, record, format in self._records():
            with self._reporting(f":{line}", f" (read as {format.name})"):
                read = list(format.read(record))
                if format.join:
                    pieces[format.join] += read
                    continue
                found |= bool(read)
                yield from read
        for join, read in () if self.problems else pieces.items():
            with self._reporting():
                joined = join(read)
                found |= bool(joined)
                yield from joined
        if not (found or self.problems):
            why = "no span in it is a model call or a tool call" if any(pieces.values()) else "it is empty"
            self.problems.append(f"{display_path(self.file)}: holds no agent run: {why}")

    @contextmanager
    def _reporting(self, line: str = "", remark: str = "") -> Iterator[None]:
        try:
            with catch_shape_errors():
                yield
        except ShapeError as error:
            self.problems.append(f"{display_path(self.file)}{line}: {error}{remark}")

    def _records(self) -> Iterator[tuple[int, Any, Format]]:
        with collect_problems(self.problems):
            for line, value in read_json_records(self.file):
                whole = not isinstance(value, list) or not value or _format_of(value)
                for record in [value] if whole else value:
                    if format := _format_of(record):
                        yield line, record, format
                    else:
                        self.problems.append(f"{display_path(self.file)}:{line}: {_unknown(record)}")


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
