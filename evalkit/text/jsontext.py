"""Writes JSON text with Chinese left readable, and parses it strictly."""

import hashlib
import json
import math
import sys
from collections import Counter
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator


def fix_surrogates(value: Any) -> Any:
    """Replace lone surrogates, which JSON can spell and UTF-8 cannot, at any depth."""
    if isinstance(value, str):
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if isinstance(value, dict):
        return {fix_surrogates(key): fix_surrogates(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [fix_surrogates(item) for item in value]
    return value


Text = Annotated[str, BeforeValidator(fix_surrogates)]
Json = Annotated[Any, BeforeValidator(fix_surrogates)]


def to_json(value: Any, *, indent: int | None = None, sort_keys: bool = False) -> str:
    text: str = fix_surrogates(_encoder(indent, sort_keys).encode(value))
    return text


@cache
def _encoder(indent: int | None, sort_keys: bool) -> json.JSONEncoder:
    """Cached, since making an encoder costs more than encoding a short value."""
    return json.JSONEncoder(ensure_ascii=False, indent=indent, sort_keys=sort_keys)


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else to_json(value)


def digest(value: Any) -> str:
    """A short hash of a JSON value, whatever its key order. Files store these, so it must not change."""
    return hashlib.sha256(to_json(value, sort_keys=True).encode()).hexdigest()[:16]


MAX_NESTING = 100
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels; flatten it"


class BadJson(ValueError):
    def __init__(self, cause: str, position: int) -> None:
        super().__init__(cause)
        self.position = position


def parse_json(text: str, *, nan_as_null: bool = False) -> Any:
    """Parse one value. A repeated key or a NaN is refused, since it could silently change a verdict."""
    value, end = parse_json_at(text, len(text) - len(text.lstrip()), nan_as_null=nan_as_null)
    if rest := text[end:].strip():
        advice = "remove the comma" if rest == "," else "give each value a line of its own"
        raise BadJson(f"not valid JSON: more follows the value at column {end + 1}; {advice}", end)
    return value


def parse_json_at(text: str, start: int, *, nan_as_null: bool = False) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends. `nan_as_null` is for logs."""
    try:
        value, end = (_LOG_DECODER if nan_as_null else _DECODER).raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise BadJson(_describe_json_error(error), error.pos) from None
    except RecursionError:
        raise BadJson(TOO_DEEP, start) from None
    except ValueError as error:
        raise BadJson(str(error).partition("; use sys.")[0], start) from None
    if text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING and is_too_deep(value):
        raise BadJson(TOO_DEEP, start)
    return value, end


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            item
            for each in level
            for item in (each.values() if isinstance(each, dict) else each)
            if isinstance(item, (dict, list))
        ]
        if not level:
            return False
    return True


def _describe_json_error(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 8]
    advice = ""
    if not rest:
        advice = "; it ends too soon, so a closing bracket is missing"
    elif rest[0] in "'“”‘’":
        advice = '; use straight double quotes (")'
    elif rest[0] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        advice = "; remove the comma before it"
    elif rest.startswith(("#", "//", "/*")):
        advice = "; JSON has no comments"
    elif rest.startswith(("True", "False", "None")):
        advice = "; write true, false or null"
    elif "escape" in error.msg:
        advice = "; write a backslash as \\\\"
    return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}{advice}"


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Interned, since every line of a large suite repeats the same few keys.
    value = {sys.intern(key): item for key, item in pairs}
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key {key!r} in one object; keep one")
    return value


def _parse_finite(spelling: str) -> float:
    if not math.isfinite(number := float(spelling)):
        raise ValueError(f"{spelling[:20]} is not a JSON number; write a finite number, null, or text")
    return number


_DECODER = json.JSONDecoder(
    object_pairs_hook=_make_object, parse_float=_parse_finite, parse_constant=_parse_finite
)
_LOG_DECODER = json.JSONDecoder(
    object_pairs_hook=_make_object, parse_float=_parse_finite, parse_constant=lambda _: None
)
