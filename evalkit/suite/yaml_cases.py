"""Reads cases from YAML. A bare word is a number, a boolean or null only where JSON would read it so."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.errors import UsageError
from evalkit.files.disk import display_path, read_text
from evalkit.text.jsontext import MAX_NESTING, TOO_DEEP, BadJson, is_too_deep, parse_json
from evalkit.text.regexes import lazy_regex

# Is given the items of a list, and the line of each.
MakeList = Callable[[list[Any], list[int]], list[Any]]

_NUMBER = lazy_regex(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]+)?")
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_TEXT_TAG = "tag:yaml.org,2002:str"

MAX_VALUES_OF_A_CASE = 1_000_000
MAX_VALUES_OF_A_SUITE = 30_000_000
# A longer suite may stand for more, so that each of many cases can share a large anchor.
VALUES_A_CHARACTER = 50
_CHARACTERS_A_VALUE = 32


@dataclass
class AliasBudget:
    """How much all the YAML aliases of a suite may expand to. Nested aliases can exhaust memory."""

    # Of the YAML read so far.
    characters: int = 0
    spent: int = 0

    @property
    def limit(self) -> int:
        return min(MAX_VALUES_OF_A_CASE + VALUES_A_CHARACTER * self.characters, MAX_VALUES_OF_A_SUITE)


def read_yaml_records(
    path: Path, aliases: AliasBudget, make_list: MakeList = lambda items, _: items
) -> Iterator[tuple[int, Any]]:
    """Each document is a list of cases, or one case."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    text = read_text(path)
    aliases.characters += len(text)
    reader = _Reader(YAML(typ="base", pure=True).parse(text), aliases, make_list)
    # An alias costs nothing until its case is used, so none is yielded before all are counted.
    records: list[tuple[int, Any]] = []
    try:
        records.extend(reader.records())
    except MarkedYAMLError as error:
        cause = f"not valid YAML: {error.problem}; indent with spaces, and quote text that holds : or #"
        reader.problems.append((error.problem_mark.line + 1, cause))
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        reader.problems.append((line, 'not valid YAML: a control character; escape it in "double quotes"'))
    except (AssertionError, ValueError, OverflowError) as error:
        # How the parser meets an unknown %YAML version, and an escape that is no character.
        reader.problems.append((reader.line, f"not valid YAML: {error}"))
    except _LimitExceeded as error:
        reader.problems.append((reader.line, str(error)))
        records.clear()
    if records:
        aliases.spent += reader.aliased_values
    for line, record in records:
        if isinstance(record, dict) and is_too_deep(record):
            reader.problems.append((line, TOO_DEEP))
        else:
            yield line, record
    if reader.problems:
        raise UsageError(*(f"{display_path(path)}:{line}: {cause}" for line, cause in reader.problems))


class _LimitExceeded(Exception):
    pass


class _Reader:
    """Builds values from the parser's events, since YAML's own typing is what turns `007` into 7."""

    def __init__(self, events: Iterator[Any], aliases: AliasBudget, make_list: MakeList) -> None:
        self.problems: list[tuple[int, str]] = []
        self.line = 1
        self.aliased_values = 0
        self._events = events
        self._aliases = aliases
        self._make_list = make_list
        # Each anchor's value, and how many values it holds.
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def records(self) -> Iterator[tuple[int, Any]]:
        # Only the start and end of a list of cases, of a document and of the stream are passed over.
        in_list = False
        for event in self._events:
            kind = _kind(event)
            if kind == "SequenceEnd" or (kind == "SequenceStart" and not in_list):
                in_list = not in_list
            elif not kind.startswith(("Stream", "Document")):
                self._values, known = 0, len(self.problems)
                record = self._value(event, depth=0)
                if record is not None and len(self.problems) == known:
                    yield event.start_mark.line + 1, record

    def _value(self, event: Any, depth: int, *, as_text: bool = False) -> Any:
        self.line = event.start_mark.line + 1
        if _kind(event) == "Alias":
            return self._expand_alias(event.anchor)
        if event.tag not in (None, _TEXT_TAG):
            self.problems.append((self.line, f"the tag {event.tag} has no meaning in a case; remove it"))
        before = self._values
        self._values += _count_values(event.value) if _kind(event) == "Scalar" else 1
        if _kind(event) == "Scalar":
            value = event.value if as_text or event.style or event.tag else self._bare(event.value)
        elif depth >= MAX_NESTING:
            raise _LimitExceeded(TOO_DEEP)
        elif _kind(event) == "SequenceStart":
            value = self._sequence(depth)
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _sequence(self, depth: int) -> list[Any]:
        items, lines = [], []
        for event in self._until("SequenceEnd"):
            lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth + 1))
        return self._make_list(items, lines)

    def _mapping(self, depth: int) -> dict[str, Any]:
        merged: list[dict[str, Any]] = []
        own: dict[str, Any] = {}
        for event in self._until("MappingEnd"):
            key, line = self._value(event, depth + 1, as_text=True), self.line
            value = self._value(next(self._events), depth + 1, as_text=depth == 0 and key == "id")
            bases = value if isinstance(value, list) else [value]
            if not isinstance(key, str):
                self.problems.append((line, "a key must be text; quote a value that begins with { or ["))
            elif key in own:
                self.problems.append((line, f"duplicate key {key!r} in one object; keep one"))
            elif key == "<<" and all(isinstance(base, dict) for base in bases):
                merged += bases
            else:
                own[key] = value
        return {key: value for base in (*reversed(merged), own) for key, value in base.items()}

    def _expand_alias(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            self.problems.append(
                (self.line, f"*{anchor} names no earlier anchor; quote text that begins with *")
            )
            return None
        value, size = self._anchors[anchor]
        self._values += size
        self.aliased_values += size
        if self._values > MAX_VALUES_OF_A_CASE:
            raise _LimitExceeded(
                f"aliases make this case larger than the limit of {MAX_VALUES_OF_A_CASE:,} values"
            )
        if self._aliases.spent + self.aliased_values > self._aliases.limit:
            raise _LimitExceeded(
                f"aliases make the suite larger than its limit of {self._aliases.limit:,} values; "
                "move the large data that cases share into the fixture or the agent"
            )
        return value

    def _bare(self, word: str) -> Any:
        if not _NUMBER.fullmatch(word):
            return _WORDS.get(word, word)
        try:
            return parse_json(word)
        except BadJson as error:
            self.problems.append((self.line, str(error)))
            return None

    def _until(self, end: str) -> Iterator[Any]:
        while _kind(event := next(self._events)) != end:
            yield event


def _count_values(text: str) -> int:
    """A long text counts as many values."""
    return 1 + len(text) // _CHARACTERS_A_VALUE


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")
