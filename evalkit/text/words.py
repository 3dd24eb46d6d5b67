"""Formats texts, paths, counts, shares and lists for messages."""

from collections.abc import Iterable


def clip(text: str, limit: int = 160) -> str:
    """At most `limit` characters, with any cut marked."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def format_path(path: Iterable[str | int]) -> str:
    """A path into a JSON value, such as `lines[0].sku`. Empty for the value itself."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
