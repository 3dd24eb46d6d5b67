"""JSON values as matchers compare them and messages spell them."""

import json
import unicodedata
from collections.abc import Iterable
from typing import Any, Final, Self, TypeGuard

Path = tuple[str | int, ...]

# Stands for the value of a key that is not there, which is not the same as null.
ABSENT: Final = object()


class JsonText(str):
    """Text that spells a JSON object or list. Matchers for text read the text, and the others the value."""

    value: Any

    def __new__(cls, text: str, value: Any) -> Self:
        self = super().__new__(cls, text)
        self.value = value
        return self


def as_data(value: Any) -> Any:
    return value.value if isinstance(value, JsonText) else value


def is_number(value: Any) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def same_json(left: Any, right: Any) -> bool:
    """Python's equality, but `true` is not `1` at any depth."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(same_json(item, right[key]) for key, item in left.items())
    if isinstance(left, list):
        return all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def folded(text: str) -> str:
    """Without differences of case, character width and runs of space."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def type_name(value: Any) -> str:
    if is_number(value):
        return "number"
    names = {bool: "boolean", str: "text", list: "list", dict: "object"}
    return next((name for kind, name in names.items() if isinstance(value, kind)), "null")


def spell(value: Any, limit: int = 160) -> str:
    if value is ABSENT:
        return "nothing"
    return clip(json.dumps(as_data(value), ensure_ascii=False, default=repr), limit)


def clip(text: str, limit: int = 160) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def spell_path(path: Iterable[str | int]) -> str:
    """Such as `lines[0].sku`; empty for the value itself."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def at_path(path: Iterable[str | int], text: str) -> str:
    place = spell_path(path)
    return f"{place}: {text}" if place else text
