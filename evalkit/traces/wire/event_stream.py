"""Server-sent events."""

import re
from collections.abc import Iterator

# Not `splitlines`, which also cuts at separators that JSON strings may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")


def read_events(stream: str) -> Iterator[tuple[str, str]]:
    """Each event's name and data. Spaces are kept, since the data may be a piece of a sentence."""
    name, data = "", list[str]()
    for line in (*_LINE_END.split(stream), ""):
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "error":
            # llama.cpp sends an error as a field of its own.
            data.append(f'{{"error": {value}}}')
        elif field == "event":
            name = value.strip()
        elif not line:
            if data and data[0].strip() != "[DONE]":
                yield name, "\n".join(data)
            name, data = "", []
