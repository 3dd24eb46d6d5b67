"""Writes JSON text with Chinese left readable, and parses it strictly."""

import hashlib
import json
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator


def well_formed(value: Any) -> Any:
    """Replace lone surrogates, which JSON can spell and UTF-8 cannot, at any depth."""
    if isinstance(value, str):
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [well_formed(item) for item in value]
    return value


Text = Annotated[str, BeforeValidator(well_formed)]
Json = Annotated[Any, BeforeValidator(well_formed)]


def to_json(value: Any, *, indent: int | None = None, sort_keys: bool = False) -> str:
    text: str = well_formed(_encoder(indent, sort_keys).encode(value))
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
