"""Reads files as people save them, and writes them whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalkit.core.errors import UsageError
from evalkit.core.strictjson import BadJson, parse_json, parse_json_at

MAX_LINE_CHARACTERS = 32_000_000

_NOT_TEXT = re.compile("[\0\ufffd]")
_SPACE = re.compile(r"[ \t\n]*")


def shown(path: Path) -> str:
    """A path as messages give it: relative to the current folder, if it lies inside."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, without any byte-order mark, and with every kind of line end as LF."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                    raise UsageError(
                        f"{shown(path)}:{number}: the line is longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters; put each record on a line of its own"
                    )
                if "\0" in line:
                    raise _not_utf8(path, number)
                yield line
    except UnicodeDecodeError:
        with path.open(encoding="utf-8", errors="replace") as file:
            number = next((number for number, line in enumerate(file, 1) if _NOT_TEXT.search(line)), 1)
        raise _not_utf8(path, number) from None
    except FileNotFoundError:
        raise UsageError(f"{shown(path)}: does not exist") from None
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_json_records(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value of JSON Lines, or item of one JSON array, or one JSON document, with its line number.

    A broken line does not hide the others: the good ones are yielded, and then all the problems raised.
    """
    lines = enumerate(read_lines(path), 1)
    filled = (entry for entry in lines if not entry[1].isspace())
    head = list(islice(filled, 2))
    if _is_json_lines([line for _, line in head]):
        yield from _line_records(path, chain(head, filled))
    elif head:
        # Blank lines are put back so that line numbers hold.
        text = ""
        for number, line in head:
            text += "\n" * (number - 1 - text.count("\n")) + line
        yield from _document_records(path, text + "".join(line for _, line in lines))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message that names it."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be written: {error.strerror}") from None


def write_atomically(path: Path, text: str) -> None:
    """Write UTF-8 with line ends as given. If this fails or is killed, the file is as it was."""
    if path.is_char_device() or path.is_fifo():
        # Such as /dev/stdout, which must be written to and not replaced.
        path.write_text(text, encoding="utf-8", newline="")
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _not_utf8(path: Path, line: int) -> UsageError:
    cure = 'in Excel, save it as "CSV UTF-8"' if path.suffix.lower() == ".csv" else "save it as UTF-8"
    return UsageError(f"{shown(path)}:{line}: the file is not UTF-8 text; {cure}")


def _is_json_lines(head: list[str]) -> bool:
    """Told by the first two lines and not by the extension, which people use loosely."""
    if len(head) < 2:
        return False
    first, second = head[0].strip(), head[1]
    if first.startswith("["):
        return first.endswith("]")
    return first.endswith("}") or (second.startswith("{") and not first.endswith(("{", "[", ":")))


def _line_records(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    problems: list[str] = []
    try:
        for number, line in lines:
            try:
                # Files that were joined end to end keep their byte-order marks.
                yield number, parse_json(line.removeprefix("\ufeff").rstrip())
            except BadJson as error:
                problems.append(f"{shown(path)}:{number}: {error}")
    except UsageError as error:
        problems += error.problems
    if problems:
        raise UsageError(*problems)


def _document_records(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    line, counted = 1, 0
    try:
        for start, value in _document_values(text.rstrip()):
            line, counted = line + text.count("\n", counted, start), start
            yield line, value
    except BadJson as error:
        line += text.count("\n", counted, error.position)
        raise UsageError(f"{shown(path)}:{line}: {error}") from None


def _document_values(text: str) -> Iterator[tuple[int, Any]]:
    """The items of an array, or values one after another as jq prints them, each with its offset."""
    at = _after_space(text, 0)
    if not text.startswith("[", at):
        while at < len(text):
            value, end = parse_json_at(text, at)
            yield at, value
            at = _after_space(text, end)
        return
    at = _after_space(text, at + 1)
    more = not text.startswith("]", at)
    while more:
        value, end = parse_json_at(text, at)
        yield at, value
        at = _after_space(text, end)
        if more := text.startswith(",", at):
            at = _after_space(text, at + 1)
    if not text.startswith("]", at):
        raise BadJson("not valid JSON: a comma or the array's closing ] is missing", at)
    if at + 1 < len(text):
        raise BadJson("not valid JSON: more follows the array's closing ]", _after_space(text, at + 1))


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start
