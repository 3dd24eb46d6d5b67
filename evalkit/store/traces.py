"""Traces on disk. Each distinct prompt and tool list is stored once, and traces cite it by number."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from evalkit.core.masked import read_stored_trace
from evalkit.core.trace import Trace
from evalkit.secrets import Redactor
from evalkit.store.layout import SHARED, TRACES
from evalkit.store.records import (
    Record,
    drop_null_scores,
    encode,
    read_lines,
    read_record,
    reading,
    to_record,
)
from evalkit.text.jsontext import fix_surrogates

# An agent that puts the case's data in its prompt has as many prompts as cases.
SNAPSHOT_PROMPTS = 20


class SharedValues:
    """The file of prompts and tool lists. Only offsets and hashes are held in memory."""

    def __init__(self, folder: Path, *, appended: bool) -> None:
        self._path = folder / SHARED
        self._offsets: list[int] = []
        self._numbers: dict[bytes, int] = {}
        # Most traces cite the same few.
        self._read = lru_cache(maxsize=4)(partial(read_record, self._path))
        for _, offset, line in read_lines(self._path, appended=appended):
            self._numbers[hash_line(line.rstrip())] = len(self._offsets)
            self._offsets.append(offset)

    def __getitem__(self, number: int) -> Any:
        with reading(self._path, number + 1):
            return self._read(self._offsets[number])

    def number_of(self, line: str, append: Callable[[str], int]) -> int:
        """The line's number. A new line is first written by `append`, which returns its offset."""
        key = hash_line(line.encode())
        if key not in self._numbers:
            self._offsets.append(append(line))
            self._numbers[key] = len(self._offsets) - 1
        return self._numbers[key]

    def ranks(self) -> dict[int, bytes]:
        """A sort key for each number that does not depend on which trial finished first."""
        return {number: key for key, number in self._numbers.items()}


def pack_trace(trace: Trace, cite: Callable[[str], int], redactor: Redactor) -> Record:
    """The trace with numbers in place of its prompts and tools. `cite` gives the number of a line of JSON."""

    def number_of(value: Any) -> int:
        return cite(redactor.mask_json(encode(value)))

    record = to_record(trace, exclude={"case", "trial", "tools"})
    for message in messages_in(record["messages"]):
        if message["role"] == "system" and "content" in message:
            message["content"] = number_of(message["content"])
    if trace.tools is not None:
        record["tools"] = number_of(trace.tools)
    return record


def read_trace(folder: Path, offset: int, shared: SharedValues, **fields: Any) -> Trace:
    with reading(folder / TRACES):
        record = read_record(folder / TRACES, offset)
        if record["case"] != fields["case"]:
            raise ValueError("it changed while it was being read")
        return unpack_trace(record, shared.__getitem__, **fields)


def unpack_trace(record: Record, cited: Callable[[int], Any], **fields: Any) -> Trace:
    for message in messages_in(record["messages"]):
        if isinstance(message.get("content"), int):
            message["content"] = cited(message["content"])
    if "tools" in record:
        record["tools"] = cited(record["tools"])
    for kept in record.get("kept", ()):
        drop_null_scores(kept)
    return read_stored_trace(record | fields)


def messages_in(messages: Iterable[Record]) -> Iterator[Record]:
    """The messages, and those of each step's own request."""
    for message in messages:
        yield message
        if "request" in message:
            yield from messages_in(message["request"])


class TraceCounts:
    """Counts the models, prompts and tool lists in packed traces."""

    def __init__(self) -> None:
        self._models: Counter[str] = Counter()
        self._prompts: Counter[tuple[int, ...]] = Counter()
        self._tool_lists: Counter[int] = Counter()

    def count(self, record: Record) -> None:
        messages = record["messages"]
        for model in {part["model"] for part in (record, *messages) if "model" in part}:
            self._models[model] += 1
        conversations = [messages, *(message["request"] for message in messages if "request" in message)]
        for prompt in set(filter(None, map(_prompt_numbers, conversations))):
            self._prompts[prompt] += 1
        if "tools" in record:
            self._tool_lists[record["tools"]] += 1

    def snapshot_fields(self, shared: SharedValues) -> dict[str, Any]:
        rank = shared.ranks()
        prompts = sorted(self._prompts, key=lambda p: (-self._prompts[p], [rank[number] for number in p]))
        tool_lists = sorted(self._tool_lists, key=lambda number: (-self._tool_lists[number], rank[number]))
        tools = {encode(tool): tool for number in tool_lists for tool in shared[number]}
        models = sorted(self._models, key=lambda model: (-self._models[model], model))
        return {
            "models_seen": tuple(fix_surrogates(models)),
            "prompts": tuple("\n\n".join(shared[n] for n in prompt) for prompt in prompts[:SNAPSHOT_PROMPTS]),
            "tools": tuple(tools.values()),
        }


def _prompt_numbers(messages: Iterable[Record]) -> tuple[int, ...]:
    """The numbers of the system messages, without those that came with the case."""
    return tuple(
        message["content"]
        for message in messages
        if message["role"] == "system" and "content" in message and not message.get("given")
    )


def hash_line(line: bytes) -> bytes:
    """Identifies a shared value, and orders those that are used equally often."""
    return hashlib.sha256(line).digest()
