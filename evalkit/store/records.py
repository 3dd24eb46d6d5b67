"""Converts typed values to and from JSON records, masks those, and keeps them as lines in files."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import pydantic_core
from pydantic import TypeAdapter, ValidationError

from evalkit.core.masked import MaskedTrace
from evalkit.core.result import Result
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.secrets import Redactor
from evalkit.text.jsontext import fix_surrogates, parse_json, to_json

Record = dict[str, Any]
T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter[Any])


def to_record(value: Any, exclude: set[str] | None = None) -> Record:
    """A model or dataclass as a dict, without its defaults."""
    record: Record = _adapter(type(value)).dump_python(value, exclude_defaults=True, exclude=exclude)
    return record


def from_record(kind: type[T], record: Any) -> T:
    value: T = _adapter(kind).validate_python(record)
    return value


def encode(value: Any) -> str:
    """One line of JSON. Agents hand over anything, so what JSON cannot hold becomes null or its text."""
    return _encode(value, "null").decode()


def decode(line: str | bytes) -> Any:
    try:
        return pydantic_core.from_json(line)
    except ValueError:
        # It reads lone surrogates and deeper nesting, and its errors are the ones that users are shown.
        return json.loads(line)


def dump_trial(result: Result | None, trace: Trace) -> bytes:
    """A trial as JSON, to send to another process.

    NaN and infinity are kept. As on disk, a lone surrogate becomes U+FFFD and a foreign object its text.
    """
    return _encode(
        [result and to_record(result), to_record(trace), isinstance(trace, MaskedTrace)], "constants"
    )


def load_trial(data: bytes) -> tuple[Result | None, Trace]:
    result, trace, is_masked = decode(data)
    return result and from_record(Result, result), (MaskedTrace if is_masked else Trace).model_validate(trace)


def drop_null_scores(record: Record) -> Record:
    """A score of NaN or infinity is stored as null, which a `Check` refuses. `record` has `checks`."""
    for check in record.get("checks", ()):
        if "scores" in check:
            check["scores"] = {name: score for name, score in check["scores"].items() if score is not None}
    return record


def mask_line(record: Record, redactor: Redactor, keep: tuple[str, ...] = ()) -> tuple[str, bool]:
    """Return the record as a masked line, and whether it held a secret. The keys in `keep` are not masked."""
    line = encode(record)
    # Scanned as it will be read, since an object's text may hold a secret.
    rest = decode(line)
    kept = {key: rest.pop(key) for key in list(rest) if key in keep}
    safe = redactor.mask(rest)
    return (line, False) if safe is rest or safe == rest else (encode(kept | safe), True)


def mask_record(record: Record, redactor: Redactor, keep: tuple[str, ...] = ()) -> Record:
    safe: Record = decode(mask_line(record, redactor, keep)[0])
    return safe


@contextmanager
def reading(path: Path, line: int | None = None) -> Iterator[None]:
    """Turn any error that a damaged file causes into a UsageError that names the file."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(
            f"{display_path(path)}{f':{line}' if line else ''}: {_describe_damage(error)}"
        ) from None


def read_lines(path: Path, *, appended: bool = False) -> Iterator[tuple[int, int, bytes]]:
    """Each line with its number and offset. In a file that is `appended` to, a torn last line is left out."""
    offset = 0
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip() and (line.endswith(b"\n") or not appended):
                yield number, offset, line
            offset += len(line)


def read_record(path: Path, offset: int) -> Any:
    with path.open("rb") as file:
        file.seek(offset)
        return decode(file.readline())


class Appender:
    """Appends whole lines, unbuffered, so that a kill loses none."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._size = max((at + len(line) for _, at, line in read_lines(path, appended=True)), default=0)
        self._file.truncate(self._size)

    def append(self, line: str) -> int:
        """Return the line's offset. If the disk fills, no part of the line stays."""
        data = (line + "\n").encode()
        start, written = self._size, 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
            self._size += written
        except BaseException:
            self._size = self._file.truncate(start)
            raise
        return start

    def close(self) -> None:
        self._file.close()


def _encode(value: Any, nan_as: Literal["null", "constants"]) -> bytes:
    try:
        return pydantic_core.to_json(value, inf_nan_mode=nan_as, serialize_unknown=True)
    except ValueError:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)
        line: str = fix_surrogates(text)
        return line.encode()


def _describe_damage(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"cannot be read: {error.strerror}"
    if isinstance(error, json.JSONDecodeError) and "<<<<<<< " in error.doc:
        return "holds an unresolved merge conflict; take either side, and write it again"
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    else:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    return f"is damaged ({cause}); restore it, or write it again"


def compress(record: Any) -> bytes:
    """For holding thousands of traces in memory."""
    return zlib.compress(to_json(record).encode(), 1)


def decompress(packed: bytes) -> Any:
    return parse_json(zlib.decompress(packed).decode())
