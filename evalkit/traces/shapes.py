"""Helpers for reading JSON whose shape is not guaranteed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import ValidationError

from evalkit.errors import Undecided
from evalkit.text.jsontext import TOO_DEEP, as_text
from evalkit.text.words import shorten


def dig(value: Any, *keys: str) -> Any:
    """The value at a path of keys, or None."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(mapping: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first of these spellings that is present and not null."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def decode_json(value: Any) -> Any:
    """Parse a string that holds a JSON object or list. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def unquote(value: Any) -> Any:
    """Parse a JSON string, for exporters that write even text as JSON."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value


def object_list(value: Any, what: str) -> list[dict[str, Any]]:
    """The value as a list of objects. None is an empty list, and anything else raises ValueError."""
    if value is None:
        return []
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{what} must be a list of objects, not {shorten(as_text(value), 60)}")
    return list(value)


class BadReply(Undecided):
    """A model's reply that is broken, was cut off in transit, or reports an error."""


class ShapeError(ValueError):
    """The JSON is not laid out as its format says."""


@contextmanager
def catch_shape_errors() -> Iterator[None]:
    """Turn the errors that a value of the wrong shape causes into one kind, so readers can index freely."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise ShapeError(f"{place}: {problem['msg']}".removeprefix(": ")) from error
    except KeyError as error:
        raise ShapeError(f"{error} is missing") from error
    except ValueError as error:
        raise ShapeError(str(error)) from error
    except RecursionError:
        raise ShapeError(TOO_DEEP) from None
    except (TypeError, AttributeError, IndexError, ArithmeticError) as error:
        raise ShapeError(f"a value has the wrong type ({error})") from error
