"""Formats texts, paths, counts, shares and lists for messages."""

from collections.abc import Iterable, Sequence


def clip(text: str, limit: int = 160) -> str:
    """At most `limit` characters, with any cut marked."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def format_path(path: Iterable[str | int]) -> str:
    """A path into a JSON value, such as `lines[0].sku`. Empty for the value itself."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def shorten(text: str, limit: int = 120) -> str:
    """One line of at most `limit` characters, with any cut marked."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit and len(text) <= limit * 8 else line[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """Never rounds to 100% or 0%: one failure in 10,000 must stay visible."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def figure(number: float) -> str:
    """A number of any size, to four figures or else whole."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number + 0:.4g}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    listed = ", ".join(names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"
