"""Reads the records of a JSON or JSON Lines file, each with its line number."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalkit.errors import UsageError
from evalkit.files.disk import display_path, read_lines
from evalkit.text.jsontext import BadJson, parse_json, parse_json_at
from evalkit.text.regexes import lazy_regex

_SPACE = lazy_regex(r"[ \t\n]*")


def read_json_records(path: Path, *, nan_as_null: bool = False) -> Iterator[tuple[int, Any]]:
    """Each value of JSON Lines, or item of one JSON array, or one JSON document, with its line number.

    A broken line does not hide the others: the good ones are yielded, and then all the problems raised.
    """
    lines = enumerate(read_lines(path), 1)
    filled = (entry for entry in lines if not entry[1].isspace())
    head = list(islice(filled, 2))
    if _is_json_lines([line for _, line in head]):
        yield from _line_records(path, chain(head, filled), nan_as_null)
    elif head:
        # Blank lines are put back so that line numbers hold.
        text = ""
        for number, line in head:
            text += "\n" * (number - 1 - text.count("\n")) + line
        yield from _document_records(path, text + "".join(line for _, line in lines), nan_as_null)


def _is_json_lines(head: list[str]) -> bool:
    """Judge by the first two lines, since people use the extensions loosely."""
    if len(head) < 2:
        return False
    first, second = head[0].strip(), head[1]
    if first.startswith("["):
        return first.endswith("]")
    return first.endswith("}") or (second.startswith("{") and not first.endswith(("{", "[", ":")))


def _line_records(
    path: Path, lines: Iterator[tuple[int, str]], nan_as_null: bool
) -> Iterator[tuple[int, Any]]:
    problems: list[str] = []
    try:
        for number, line in lines:
            try:
                # Files that were joined end to end keep their byte-order marks.
                yield number, parse_json(line.removeprefix("\ufeff").rstrip(), nan_as_null=nan_as_null)
            except BadJson as error:
                problems.append(f"{display_path(path)}:{number}: {error}")
    except UsageError as error:
        problems += error.problems
    if problems:
        raise UsageError(*problems)


def _document_records(path: Path, text: str, nan_as_null: bool) -> Iterator[tuple[int, Any]]:
    line, counted = 1, 0
    try:
        for start, value in _document_values(text.rstrip(), nan_as_null):
            line, counted = line + text.count("\n", counted, start), start
            yield line, value
    except BadJson as error:
        line += text.count("\n", counted, error.position)
        raise UsageError(f"{display_path(path)}:{line}: {error}") from None


def _document_values(text: str, nan_as_null: bool) -> Iterator[tuple[int, Any]]:
    """The items of an array, or values one after another as jq prints them, each with its offset."""
    at = _after_space(text, 0)
    if not text.startswith("[", at):
        while at < len(text):
            value, end = parse_json_at(text, at, nan_as_null=nan_as_null)
            yield at, value
            at = _after_space(text, end)
        return
    at = _after_space(text, at + 1)
    more = not text.startswith("]", at)
    while more:
        value, end = parse_json_at(text, at, nan_as_null=nan_as_null)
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
