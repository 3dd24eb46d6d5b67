"""Turns pydantic's errors into sentences that say what is wrong, where, and how to fix it."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalkit.text.words import clip, format_path, shorten

Location = tuple[int | str, ...]

# Pydantic names Python's types, and the reader wrote JSON, YAML or TOML.
_WANTED = {
    "tuple_type": "a list",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
    "dataclass_type": "an object",
    "string_type": "text",
    "path_type": "a path",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "date_from_datetime_inexact": "a date such as 2026-03-14",
    "date_from_datetime_parsing": "a date such as 2026-03-14",
}


def describe_errors(
    error: ValidationError, model_class: type[BaseModel], where: str | Callable[[Location], str]
) -> list[str]:
    """One `where: path: cause` for each fault. `where` may depend on the fault's location."""
    problems = []
    for fault in error.errors(include_url=False):
        place = where if isinstance(where, str) else where(fault["loc"])
        location, cause = _describe(fault, model_class)
        problems.append(": ".join(filter(None, (place, format_path(location), cause))))
    return problems


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message about an unknown name, or nothing if no name is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded)
    # difflib holds `modle` nearer to `mode` than to `model`, but swapped letters are the commoner slip.
    nearest.sort(key=lambda candidate: sorted(candidate) != sorted(name.casefold()))
    return f"; did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def _describe(fault: ErrorDetails, model_class: type[BaseModel]) -> tuple[Location, str]:
    kind, location = fault["type"], fault["loc"]
    if kind == "extra_forbidden":
        key = str(location[-1])
        return location[:-1], f"unknown key {key!r}{_advice(key, _model_at(model_class, location[:-1]))}"
    if kind == "missing" and isinstance(location[-1], str):
        return location[:-1], f"{location[-1]!r} is required"
    if kind == "value_error":
        return location, clip(fault["msg"].removeprefix("Value error, "), 2_000)
    if kind in ("string_too_short", "too_short") and not fault["input"]:
        return location, "must not be empty"
    cause = f"must be {_WANTED[kind]}" if kind in _WANTED else fault["msg"].replace("Input should", "must")
    return location, f"{cause}, not {_describe_value(fault['input'])}"


def _advice(key: str, model: type[BaseModel]) -> str:
    homes = [
        name
        for name, field in model.model_fields.items()
        if any(key in inner.model_fields for inner in _models_in(field.annotation))
    ]
    if len(homes) == 1:
        return f"; it belongs inside {homes[0]!r}"
    return did_you_mean(key, model.model_fields) or f"; the keys are {', '.join(model.model_fields)}"


def _model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    for part in location:
        # Any other part is an index, or a key that the user chose.
        if isinstance(part, str) and part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation), model)
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _describe_value(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {shorten(value, 40)!r}"
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list | tuple):
        return "a list"
    return "null" if value is None else shorten(str(value).lower(), 40)
